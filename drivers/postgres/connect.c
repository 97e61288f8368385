// SPDX-License-Identifier: MIT
/* Reads URLs, and opens, interrupts and closes connections. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "drivers/postgres/postgres.h"
#include "drivers/registry.h"

enum {
    OLDEST_VERSION = 120000
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PQconninfoOption, PQconninfoFree)

/* The URL may override these. A peer that falls silent is given up after about a minute. */
static const char *const defaults[][2] = {
    {"connect_timeout", "10"}, {"keepalives_idle", "30"},     {"keepalives_interval", "10"},
    {"keepalives_count", "3"}, {"tcp_user_timeout", "60000"},
};

static const char *const file_options[] = {"passfile", "sslcert",   "sslkey", "sslrootcert",
                                           "sslcrl",   "sslcrldir", NULL};

/* NULL if it is absent or empty. */
static const char *option(const PQconninfoOption *options, const char *keyword)
{
    for (; options && options->keyword; options++)
        if (g_str_equal(options->keyword, keyword))
            return options->val && *options->val ? options->val : NULL;
    return NULL;
}

/* A bare "/" or "@" in a password moves part of it to where messages would show it. */
static bool is_misread(const char *url, const PQconninfoOption *options)
{
    const char *port = option(options, "port");

    return g_regex_match_simple("^\\w+://[^/@]*[/@][^?]*@", url, G_REGEX_RAW, 0) ||
           (port && port[strspn(port, "0123456789,")] != '\0');
}

static PQconninfoOption *parse(const char *url, struct tm_error *error)
{
    char *why = NULL;
    g_autoptr(PQconninfoOption) options = PQconninfoParse(url, &why);

    if (options && !is_misread(url, options))
        return g_steal_pointer(&options);
    /* libpq's other messages quote the URL. */
    if (why && g_str_has_prefix(why, "invalid URI query parameter") && !is_misread(url, NULL)) {
        tm_fail(error, TM_FAILED, "%s", g_strchomp(why));
        tm_hint(error, "the options are those of libpq, such as sslmode and sslrootcert");
    } else {
        tm_fail(error, TM_FAILED,
                "the URL is not of the form postgresql://user:password@host:port/database");
        tm_hint(error, "in a password write @ as %%40, / as %%2F, ? as %%3F and %% as %%25, or use "
                       "password_file");
    }
    PQfreemem(why);
    return NULL;
}

static const char *first_of(const char *a, const char *b, const char *c)
{
    return a ? a : b ? b : c;
}

enum tm_status pg_identify(const struct tm_endpoint *endpoint, char **identity,
                           struct tm_error *error)
{
    g_autoptr(PQconninfoOption) given = parse(endpoint->url, error);

    if (!given)
        return TM_FAILED;

    g_autoptr(PQconninfoOption) usual = PQconndefaults();
    const char *service = option(given, "service");
    const char *host = first_of(option(given, "host"), option(given, "hostaddr"),
                                first_of(option(usual, "host"), option(usual, "hostaddr"), ""));
    const char *user = first_of(option(given, "user"), option(usual, "user"), "");
    g_autofree char *lower = *host == '/' ? g_strdup(host) : g_ascii_strdown(host, -1);

    *identity = g_strdup_printf(
        "postgresql://%s:%s/%s%s%s", g_str_equal(lower, "127.0.0.1") ? "localhost" : lower,
        first_of(option(given, "port"), option(usual, "port"), "5432"),
        first_of(option(given, "dbname"), option(usual, "dbname"), service ? "" : user),
        service ? "?service=" : "", service ? service : "");
    return TM_OK;
}

static char *resolve(const PQconninfoOption *given, const char *folder)
{
    const bool relative = g_strv_contains(file_options, given->keyword) && *given->val &&
                          !g_path_is_absolute(given->val) && !g_str_equal(given->val, "system");

    return relative && folder ? g_build_filename(folder, given->val, NULL) : g_strdup(given->val);
}

static void set(GPtrArray *keywords, GPtrArray *values, const char *keyword, const char *value)
{
    g_ptr_array_add(keywords, (char *)keyword);
    g_ptr_array_add(values, g_strdup(value));
}

/* Of two values for a keyword, libpq takes the later. */
static PGconn *dial(const struct tm_endpoint *endpoint, const PQconninfoOption *given,
                    enum tm_role role, const char *encoding)
{
    g_autoptr(GPtrArray) keywords = g_ptr_array_new();
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        set(keywords, values, defaults[i][0], defaults[i][1]);
    set(keywords, values, "application_name", role == TM_SOURCE ? PG_SOURCE_NAME : "tidemark");
    for (; given->keyword; given++) {
        g_autofree char *value = given->val ? resolve(given, endpoint->folder) : NULL;

        set(keywords, values, given->keyword, value);
    }
    set(keywords, values, "password", endpoint->password);
    set(keywords, values, "client_encoding", encoding);
    set(keywords, values, NULL, NULL);
    return PQconnectdbParams((const char *const *)keywords->pdata,
                             (const char *const *)values->pdata, false);
}

static void ignore_notice(void *data G_GNUC_UNUSED, const char *message G_GNUC_UNUSED)
{
}

static enum tm_status establish(struct pg_conn *conn, const struct tm_endpoint *endpoint,
                                struct tm_error *error)
{
    g_autoptr(PQconninfoOption) given = parse(endpoint->url, error);

    if (!given)
        return TM_FAILED;
    conn->link = dial(endpoint, given, conn->role, "UTF8");
    conn->raw_bytes = g_strcmp0(PQparameterStatus(conn->link, "server_encoding"), "SQL_ASCII") == 0;
    if (conn->raw_bytes) {
        /* Asked for UTF-8, such a database fails a whole read for one value that is not. */
        PQfinish(conn->link);
        conn->link = dial(endpoint, given, conn->role, "SQL_ASCII");
    }
    if (PQstatus(conn->link) != CONNECTION_OK)
        return pg_fail_to_connect(conn->link, error);
    if (PQserverVersion(conn->link) < OLDEST_VERSION) {
        tm_fail(error, TM_FAILED, "the server is too old");
        return tm_hint(error, "upgrade it to PostgreSQL %d or later", OLDEST_VERSION / 10000);
    }
    PQsetNoticeProcessor(conn->link, ignore_notice, NULL);
    conn->cancel = PQgetCancel(conn->link);
    conn->socket = fcntl(PQsocket(conn->link), F_DUPFD_CLOEXEC, 0);
    if (conn->socket < 0)
        return tm_fail(error, TM_RETRY, "cannot keep the connection: %s", g_strerror(errno));
    return TM_OK;
}

enum tm_status pg_open(const struct tm_endpoint *endpoint, enum tm_role role, struct tm_conn **base,
                       struct tm_error *error)
{
    struct pg_conn *conn = g_new(struct pg_conn, 1);

    *conn = (struct pg_conn){.base = {&tm_postgres_driver, &pg_dialect},
                             .socket = -1,
                             .role = role,
                             .scratch = g_string_new(NULL)};

    const enum tm_status status = establish(conn, endpoint, error);

    if (status == TM_OK)
        *base = &conn->base;
    else
        pg_close(&conn->base);
    return status;
}

static void *send_cancel(void *cancel)
{
    char ignored[256];

    PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
    return NULL;
}

/* PQcancel() has no time limit, so a thread waits for it. That thread frees `cancel`. */
static void cancel_briefly(PGcancel *cancel)
{
    struct timespec deadline;
    pthread_t thread;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_create(&thread, NULL, send_cancel, cancel) != 0)
        PQfreeCancel(cancel);
    else if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        pthread_detach(thread);
}

void pg_close(struct tm_conn *base)
{
    struct pg_conn *conn = pg_conn_of(base);

    if (conn->cancel && (conn->interrupted || conn->read))
        cancel_briefly(conn->cancel);
    else
        PQfreeCancel(conn->cancel);
    PQfinish(conn->link);
    if (conn->socket >= 0)
        close(conn->socket);
    g_string_free(conn->scratch, TRUE);
    g_free(conn->receipt_step);
    g_free(conn);
}

void pg_interrupt(struct tm_conn *base)
{
    struct pg_conn *conn = pg_conn_of(base);

    conn->interrupted = true;
    shutdown(conn->socket, SHUT_RDWR);
}

bool pg_alive(struct tm_conn *base)
{
    const struct pg_conn *conn = pg_conn_of(base);
    struct pollfd hangup = {.fd = conn->socket, .events = POLLRDHUP};

    return PQstatus(conn->link) == CONNECTION_OK && poll(&hangup, 1, 0) <= 0;
}
