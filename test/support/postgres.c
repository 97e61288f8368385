// SPDX-License-Identifier: MIT
/* Runs PostgreSQL servers for the tests, and talks to them through libpq. */
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <libpq-fe.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/support/engine.h"

#define ADMIN "admin"
#define ADMIN_PASSWORD "admin-secret"

/* From TIDEMARK_TEST_POSTGRES_BIN, or else the newest that Debian's packages have installed. */
static char *program(const char *name)
{
    const char *folder = g_getenv("TIDEMARK_TEST_POSTGRES_BIN");
    const char *newest = "";
    glob_t found = {0};

    if (folder && *folder)
        return g_build_filename(folder, name, NULL);
    glob("/usr/lib/postgresql/*/bin/postgres", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strverscmp(found.gl_pathv[i], newest) > 0)
            newest = found.gl_pathv[i];

    g_autofree char *debian = g_path_get_dirname(newest);

    globfree(&found);
    return g_build_filename(debian, name, NULL);
}

/* PostgreSQL refuses to run as root. NULL if we are not. */
static const struct passwd *ordinary_user(void)
{
    return geteuid() == 0 ? getpwnam("nobody") : NULL;
}

/* Starts one of the server's programs in its folder, with the output going to its log. */
static pid_t spawn(const struct server *server, const char *name, const char *arguments)
{
    g_autofree char *path = program(name);
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *line = g_strconcat(quoted, " ", arguments, NULL);
    const struct passwd *user = ordinary_user();
    g_auto(GStrv) argv = NULL;

    if (!g_shell_parse_argv(line, NULL, &argv, NULL))
        return -1;

    const pid_t pid = fork();

    if (pid != 0)
        return pid;
    if (chdir(server->folder) != 0 ||
        (user && (chown(".", user->pw_uid, user->pw_gid) != 0 || setgroups(0, NULL) != 0 ||
                  setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0)))
        _exit(126);

    const int log = open("log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execv(argv[0], argv);
    perror(argv[0]);
    _exit(127);
}

static bool report(const struct server *server)
{
    g_autofree char *path = g_build_filename(server->folder, "log", NULL);
    g_autofree char *log = NULL;

    g_file_get_contents(path, &log, NULL, NULL);
    fprintf(stderr, "PostgreSQL did not start in %s:\n%s\n", server->folder, log ? log : "");
    return false;
}

static bool make_data(const struct server *server)
{
    g_autofree char *data = g_build_filename(server->folder, "data", NULL);
    g_autofree char *password = g_build_filename(server->folder, "password", NULL);
    const struct passwd *user = ordinary_user();
    int status = 0;

    if (g_file_test(data, G_FILE_TEST_IS_DIR))
        return true;
    if (!g_file_set_contents_full(password, ADMIN_PASSWORD, -1, 0, 0600, NULL) ||
        (user && chown(password, user->pw_uid, user->pw_gid) != 0))
        return false;

    const pid_t pid = spawn(server, "initdb",
                            "-D data -U " ADMIN " --pwfile=password -A scram-sha-256 -E UTF8 "
                            "--locale=C --no-sync");

    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static char *address(int port, const char *database, const char *user, const char *password)
{
    g_autofree char *name = g_uri_escape_string(user ? user : ADMIN, NULL, FALSE);
    g_autofree char *secret =
        g_uri_escape_string(user ? (password ? password : "") : ADMIN_PASSWORD, NULL, FALSE);

    return g_strdup_printf("postgresql://%s%s%s@127.0.0.1:%d/%s", name, *secret ? ":" : "", secret,
                           port, database);
}

static void stop(struct server *server)
{
    if (server->pid > 0 && kill(server->pid, SIGQUIT) == 0)
        waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

static bool start(struct server *server)
{
    g_autofree char *target = address(server->port, "postgres", NULL, NULL);
    g_autofree char *arguments = g_strdup_printf(
        "-D data -p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off "
        "-c full_page_writes=off -c shared_buffers=64MB -c max_connections=200 "
        "-c max_prepared_transactions=20 -c timezone=UTC -c dynamic_shared_memory_type=mmap %s",
        server->port, server->arguments ? server->arguments : "");
    const int64_t deadline = g_get_monotonic_time() + 60 * G_TIME_SPAN_SECOND;

    if (!make_data(server))
        return report(server);
    server->pid = spawn(server, "postgres", arguments);
    while (server->pid > 0 && g_get_monotonic_time() < deadline) {
        if (PQping(target) == PQPING_OK)
            return true;
        if (waitpid(server->pid, NULL, WNOHANG) != 0)
            server->pid = 0;
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
    }
    stop(server);
    return report(server);
}

static char *url(const struct db *db, int port, const char *user, const char *password)
{
    return address(port, db->name, user, password);
}

static void ignore_notice(void *data G_GNUC_UNUSED, const char *message G_GNUC_UNUSED)
{
}

static PGconn *connect_to(int port, const char *database)
{
    g_autofree char *target = address(port, database, NULL, NULL);
    const char *const keywords[] = {"dbname", "client_encoding", "options", NULL};
    const char *const values[] = {target, "UTF8", "-c timezone=UTC -c datestyle=ISO", NULL};
    PGconn *link = PQconnectdbParams(keywords, values, true);

    PQsetNoticeProcessor(link, ignore_notice, NULL);
    return link;
}

static void append_rows(GString *out, const PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++)
        for (int field = 0; field < PQnfields(result); field++)
            g_string_append_printf(
                out, "%s%s", field > 0 ? "|" : (row > 0 ? "\n" : ""),
                PQgetisnull(result, row, field) ? "NULL" : PQgetvalue(result, row, field));
}

static bool ask(PGconn *link, const char *sql, GString *out)
{
    PGresult *result = PQstatus(link) == CONNECTION_OK ? PQexec(link, sql) : NULL;
    const ExecStatusType state = PQresultStatus(result);
    const bool worked =
        state == PGRES_COMMAND_OK || state == PGRES_TUPLES_OK || state == PGRES_EMPTY_QUERY;

    if (worked)
        append_rows(out, result);
    else
        g_string_append(out, PQerrorMessage(link));
    PQclear(result);
    return worked;
}

static bool administer(const struct db *db, const char *pattern, GString *out)
{
    g_autofree char *sql = g_strdup_printf(pattern, db->name);
    PGconn *link = connect_to(db->port, "postgres");
    const bool worked = ask(link, sql, out);

    PQfinish(link);
    return worked;
}

static void create(const struct db *db)
{
    g_autoptr(GString) out = g_string_new(NULL);

    ck_assert_msg(administer(db, "CREATE DATABASE \"%s\"", out), "%s", out->str);
}

/* The test may have stopped the server. */
static void drop(const struct db *db)
{
    g_autoptr(GString) out = g_string_new(NULL);

    administer(db, "DROP DATABASE \"%s\" WITH (FORCE)", out);
}

static void disconnect(struct db *db)
{
    PQfinish(g_steal_pointer(&db->client));
}

static bool query(struct db *db, const char *sql, GString *out)
{
    /* A server that went away has left a last message, and after it the end of the stream. */
    for (int reads = 0; reads < 2 && db->client; reads++)
        if (!PQconsumeInput(db->client))
            disconnect(db);
    if (!db->client)
        db->client = connect_to(db->port, db->name);
    return ask(db->client, sql, out);
}

const struct test_engine test_postgres = {
    .name = "postgres",
    .timestamp_type = "timestamp(6)",
    .now = "(now() AT TIME ZONE 'UTC')",
    .series = "generate_series(1, %d) AS series(g)",
    .start = start,
    .stop = stop,
    .url = url,
    .create = create,
    .drop = drop,
    .query = query,
    .disconnect = disconnect,
};
