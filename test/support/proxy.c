// SPDX-License-Identifier: MIT
/* A TCP relay on loopback that breaks its links on request. Each direction has a thread. */
#include "test/support/internal.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* Below the ports that the kernel gives to clients, which could take one whose server is down. */
#define FIRST_PORT 12000
#define PORT_COUNT 20000

#define CHUNK_BYTES 65536
#define TEXT_BYTES 256

struct link {
    struct proxy *proxy;
    int client, server;
    pthread_t threads[2];
    int running;
    bool cut;
    bool lose_reply;
};

struct proxy {
    int listener, port, server_port;
    pthread_t acceptor;
    pthread_mutex_t lock; /* Guards the rest, and the links' last three fields. */
    pthread_cond_t changed;
    GPtrArray *links;
    enum proxy_mode mode;
    bool counting;
    size_t bytes_left;
    char text[TEXT_BYTES];
    unsigned skip, cuts;
    const char *const *garbled;
};

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int listen_on(int port)
{
    const struct sockaddr_in address = loopback(port);
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, 128) == 0)
        return listener;
    close(listener);
    return -1;
}

/* A file in the run's folder keeps two tests from choosing one port. */
int free_port(void)
{
    for (int tries = 0; tries < PORT_COUNT; tries++) {
        const int port = FIRST_PORT + g_random_int_range(0, PORT_COUNT);
        g_autofree char *path = g_strdup_printf("%s/port%d", keeper_folder(), port);
        const int claim = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        if (claim >= 0 && close(claim) == 0) {
            const int listener = listen_on(port);

            if (listener >= 0 && close(listener) == 0)
                return port;
        }
    }
    g_error("no loopback port is free");
}

/* With the lock held. */
static void cut(struct link *link)
{
    link->cut = true;
    shutdown(link->client, SHUT_RDWR);
    shutdown(link->server, SHUT_RDWR);
    pthread_cond_broadcast(&link->proxy->changed);
}

/* Takes the lock, once the link may pass something. */
static void lock_when_audible(struct link *link)
{
    pthread_mutex_lock(&link->proxy->lock);
    while (link->proxy->mode == PROXY_SILENT && !link->cut)
        pthread_cond_wait(&link->proxy->changed, &link->proxy->lock);
}

static void *finish(struct link *link, bool counted)
{
    lock_when_audible(link);
    link->proxy->cuts += counted;
    link->running--;
    cut(link);
    pthread_mutex_unlock(&link->proxy->lock);
    return NULL;
}

static bool pass(int to, const char *bytes, size_t size)
{
    return TEMP_FAILURE_RETRY(send(to, bytes, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* The bytes before the chunk are the end of the last one, since the text may straddle the two. */
static void watch_request(struct link *link, const char *chunk, size_t size)
{
    struct proxy *proxy = link->proxy;
    const size_t length = strlen(proxy->text);

    if (length == 0 || !memmem(chunk - (length - 1), size + length - 1, proxy->text, length))
        return;
    if (proxy->skip-- == 0) {
        link->lose_reply = true;
        proxy->text[0] = '\0';
    }
}

static void garble(const struct proxy *proxy, char *chunk, size_t size)
{
    for (const char *const *text = proxy->garbled; text && *text; text++)
        for (char *at; (at = memmem(chunk, size, *text, strlen(*text)));)
            *at = '!';
}

static void *relay_requests(void *argument)
{
    struct link *link = argument;
    char window[TEXT_BYTES + CHUNK_BYTES] = {0};
    char *chunk = window + TEXT_BYTES;
    ssize_t size;

    while ((size = TEMP_FAILURE_RETRY(recv(link->client, chunk, CHUNK_BYTES, 0))) > 0) {
        lock_when_audible(link);
        watch_request(link, chunk, (size_t)size);
        garble(link->proxy, chunk, (size_t)size);
        pthread_mutex_unlock(&link->proxy->lock);
        if (!pass(link->server, chunk, (size_t)size))
            break;
        memmove(window, window + size, TEXT_BYTES);
    }
    return finish(link, false);
}

/* Lowers *size to what may pass, and says whether the link is to be cut after that. */
static bool watch_reply(struct link *link, size_t *size)
{
    struct proxy *proxy = link->proxy;

    if (link->lose_reply) {
        *size = 0;
        return true;
    }
    if (!proxy->counting)
        return false;
    *size = MIN(*size, proxy->bytes_left);
    proxy->bytes_left -= *size;
    proxy->counting = proxy->bytes_left > 0;
    return !proxy->counting;
}

static void *relay_replies(void *argument)
{
    struct link *link = argument;
    char chunk[CHUNK_BYTES];
    bool last = false;
    ssize_t got;

    while (!last && (got = TEMP_FAILURE_RETRY(recv(link->server, chunk, sizeof chunk, 0))) > 0) {
        size_t size = (size_t)got;

        lock_when_audible(link);
        last = watch_reply(link, &size);
        pthread_mutex_unlock(&link->proxy->lock);
        if (!pass(link->client, chunk, size))
            break;
    }
    return finish(link, last);
}

static void link_free(void *argument)
{
    struct link *link = argument;

    pthread_join(link->threads[0], NULL);
    pthread_join(link->threads[1], NULL);
    close(link->client);
    close(link->server);
    g_free(link);
}

/* With the lock held. */
static void link_add(struct proxy *proxy, int client)
{
    const struct sockaddr_in address = loopback(proxy->server_port);
    const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

    if (proxy->mode == PROXY_DOWN ||
        connect(server, (const struct sockaddr *)&address, sizeof address) != 0) {
        close(client);
        close(server);
        return;
    }
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

    struct link *link = g_new(struct link, 1);
    *link = (struct link){.proxy = proxy, .client = client, .server = server, .running = 2};
    pthread_create(&link->threads[0], NULL, relay_requests, link);
    pthread_create(&link->threads[1], NULL, relay_replies, link);
    g_ptr_array_add(proxy->links, link);
}

static void *accept_links(void *argument)
{
    struct proxy *proxy = argument;
    int client;

    while ((client = (int)TEMP_FAILURE_RETRY(accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC))) >=
           0) {
        pthread_mutex_lock(&proxy->lock);
        for (guint i = proxy->links->len; i-- > 0;)
            if (((struct link *)proxy->links->pdata[i])->running == 0)
                g_ptr_array_remove_index_fast(proxy->links, i);
        link_add(proxy, client);
        pthread_mutex_unlock(&proxy->lock);
    }
    return NULL;
}

static void proxy_free(void *argument)
{
    struct proxy *proxy = argument;

    shutdown(proxy->listener, SHUT_RDWR);
    pthread_join(proxy->acceptor, NULL);
    close(proxy->listener);
    proxy_cut(proxy);
    g_ptr_array_unref(proxy->links);
    g_free(proxy);
}

struct proxy *proxy_new(int server_port)
{
    struct proxy *proxy = g_new(struct proxy, 1);

    *proxy = (struct proxy){
        .port = free_port(),
        .server_port = server_port,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .links = g_ptr_array_new_with_free_func(link_free),
    };
    proxy->listener = listen_on(proxy->port);
    require(proxy->listener >= 0, "cannot listen on port %d", proxy->port);
    pthread_create(&proxy->acceptor, NULL, accept_links, proxy);
    return test_own(proxy, proxy_free);
}

int proxy_port(const struct proxy *proxy)
{
    return proxy->port;
}

void proxy_cut(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    for (guint i = 0; i < proxy->links->len; i++)
        cut(proxy->links->pdata[i]);
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_set(struct proxy *proxy, enum proxy_mode mode)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->mode = mode;
    for (guint i = 0; mode == PROXY_DOWN && i < proxy->links->len; i++)
        cut(proxy->links->pdata[i]);
    pthread_cond_broadcast(&proxy->changed);
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_cut_after(struct proxy *proxy, size_t bytes)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->counting = true;
    proxy->bytes_left = bytes;
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_garble(struct proxy *proxy, const char *const *texts)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->garbled = texts;
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_lose_reply(struct proxy *proxy, const char *text, unsigned skip)
{
    require(strlen(text) < TEXT_BYTES, "the text to watch for is too long");
    pthread_mutex_lock(&proxy->lock);
    g_strlcpy(proxy->text, text, sizeof proxy->text);
    proxy->skip = skip;
    pthread_mutex_unlock(&proxy->lock);
}

unsigned proxy_cuts(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    const unsigned cuts = proxy->cuts;
    pthread_mutex_unlock(&proxy->lock);
    return cuts;
}
