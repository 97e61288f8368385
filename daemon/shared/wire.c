// SPDX-License-Identifier: MIT
/* Opens the control socket, and frames messages on it. */
#include "daemon/shared/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/buffer.h"

#define READ_BYTES 65536

static bool bind_and_listen(int fd, const struct sockaddr_un *address)
{
    unlink(address->sun_path);
    return bind(fd, (const struct sockaddr *)address, sizeof *address) == 0 &&
           chmod(address->sun_path, 0600) == 0 && listen(fd, 64) == 0;
}

/* The folder is named by its descriptor, since a socket's path has room for only 107 bytes. */
static int open_socket(const char *state_dir, bool server)
{
    const int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (folder < 0)
        return -1;
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" WIRE_SOCKET, folder);

    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (server ? SOCK_NONBLOCK : 0), 0);
    const bool ready =
        fd >= 0 && (server ? bind_and_listen(fd, &address)
                           : connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    const int cause = errno;

    close(folder);
    if (!ready && fd >= 0)
        close(fd);
    errno = cause;
    return ready ? fd : -1;
}

int wire_connect(const char *state_dir)
{
    return open_socket(state_dir, false);
}

int wire_listen(const char *state_dir)
{
    return open_socket(state_dir, true);
}

bool wire_send(int fd, const json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);

    if (!text)
        return false;

    size_t left = strlen(text) + 1;

    text[left - 1] = '\n';
    for (const char *at = text; left > 0;) {
        const ssize_t sent = send(fd, at, left, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return false;
        at += MAX(sent, 0);
        left -= (size_t)MAX(sent, 0);
    }
    return true;
}

json_t *wire_receive(int fd, GString *buffer, size_t max_bytes, int64_t deadline_us)
{
    const char *end;

    for (size_t searched = 0;
         !(end = memchr(buffer->str + searched, '\n', buffer->len - searched));) {
        const int64_t left_ms = (deadline_us - g_get_monotonic_time()) / 1000;

        searched = buffer->len;
        if (buffer->len > max_bytes || left_ms <= 0)
            return NULL;
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)MIN(left_ms, INT_MAX)) <= 0)
            continue;

        const ssize_t got = read(fd, tm_reserve(buffer, READ_BYTES), READ_BYTES);

        if (got <= 0)
            return NULL;
        buffer->len += (size_t)got;
    }

    json_t *message = json_loadb(buffer->str, (size_t)(end - buffer->str), 0, NULL);

    g_string_erase(buffer, 0, end + 1 - buffer->str);
    return message;
}
