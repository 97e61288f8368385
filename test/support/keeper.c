// SPDX-License-Identifier: MIT
/* The process that owns a run's temporary folder and shared servers. It starts a server when a test
 * first asks for it, and clears everything away when the run ends, or is killed. */
#include "test/support/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOLDER_VARIABLE "TIDEMARK_TEST_KEEPER"

static pid_t keeper;
static int lifeline = -1;

const char *keeper_folder(void)
{
    return g_getenv(FOLDER_VARIABLE);
}

static struct sockaddr_un keeper_address(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_snprintf(address.sun_path, sizeof address.sun_path, "%s/keeper", keeper_folder());
    return address;
}

static void start_shared(struct server *server, enum engine engine)
{
    *server = (struct server){
        .engine = engine,
        .folder = g_build_filename(keeper_folder(), test_engines[engine]->name, NULL),
        .arguments = g_strdup(""),
        .port = free_port(),
    };
    if (g_mkdir_with_parents(server->folder, 0755) != 0 || !test_engines[engine]->start(server))
        server->port = 0;
}

/* A request is an engine; the answer is its server, with no port if it would not start. */
static void answer(int client, struct server *servers)
{
    enum engine engine;

    if (recv(client, &engine, sizeof engine, MSG_WAITALL) == sizeof engine && engine < ENGINES) {
        if (!servers[engine].folder)
            start_shared(&servers[engine], engine);
        send(client, &servers[engine], sizeof *servers, MSG_NOSIGNAL);
    }
    close(client);
}

static _Noreturn void keep(int listener, int run)
{
    struct pollfd watched[] = {{.fd = run, .events = POLLIN}, {.fd = listener, .events = POLLIN}};
    struct server servers[ENGINES] = {0};

    setsid();
    while (TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0 && !watched[0].revents)
        answer(accept4(listener, NULL, NULL, SOCK_CLOEXEC), servers);
    for (int engine = 0; engine < ENGINES; engine++)
        if (servers[engine].pid > 0)
            test_engines[engine]->stop(&servers[engine]);
    remove_tree(keeper_folder());
    _exit(0);
}

static void need(bool done, const char *what)
{
    if (!done) {
        fprintf(stderr, "cannot %s: %s\n", what, g_strerror(errno));
        exit(2);
    }
}

void keeper_start(const char *parent)
{
    g_autofree char *folder = g_build_filename(parent, "tidemark-XXXXXX", NULL);
    int ends[2];

    if (keeper_folder())
        return;
    need(g_mkdtemp_full(folder, 0755), "make a temporary folder");
    g_setenv(FOLDER_VARIABLE, folder, TRUE);

    const struct sockaddr_un address = keeper_address();
    const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    need(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
             listen(listener, 64) == 0,
         "listen in the temporary folder");
    /* Test programs inherit the writing end, so that the keeper outlasts them all. */
    need(pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0, "make a pipe");
    keeper = fork();
    need(keeper >= 0, "fork");
    if (keeper == 0) {
        close(ends[1]);
        keep(listener, ends[0]);
    }
    close(listener);
    close(ends[0]);
    lifeline = ends[1];
}

void keeper_stop(void)
{
    if (keeper > 0 && write(lifeline, "", 1) == 1)
        TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));
}

bool keeper_server(struct server *server)
{
    const struct sockaddr_un address = keeper_address();
    const int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct server shared = {0};

    if (connect(link, (const struct sockaddr *)&address, sizeof address) == 0 &&
        send(link, &server->engine, sizeof server->engine, MSG_NOSIGNAL) > 0)
        TEMP_FAILURE_RETRY(recv(link, &shared, sizeof shared, MSG_WAITALL));
    close(link);
    server->port = shared.port;
    server->pid = shared.pid;
    return shared.port != 0;
}
