// SPDX-License-Identifier: MIT
/* Opens, sets up, interrupts and closes connections. What differs between MariaDB's client library
 * and Oracle's is here. */
#include <errmsg.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/mysql/load.h"
#include "drivers/mysql/operations.h"
#include "drivers/registry.h"

enum {
    CONNECT_TIMEOUT_S = 10,
    KILL_TIMEOUT_S = 1,
    LARGEST_PACKET = 1 << 30,
};

static const char system_certificates[] = "/etc/ssl/certs";

/* Undoes server-wide settings that would cut a result short, refuse a statement or end a session
 * that waits for the other database. Sorting must see the whole of any key. */
static const char common_setup[] = TM_MYSQL_SETTINGS
    ", autocommit = 1, completion_type = 0, sql_auto_is_null = 0, sql_safe_updates = 0, "
    "sql_big_selects = 1, sql_select_limit = 18446744073709551615, "
    "max_sort_length = GREATEST(CAST(@@max_sort_length AS SIGNED), 8192), "
    "wait_timeout = GREATEST(CAST(@@wait_timeout AS SIGNED), 600), "
    "net_read_timeout = GREATEST(CAST(@@net_read_timeout AS SIGNED), 600), "
    "net_write_timeout = GREATEST(CAST(@@net_write_timeout AS SIGNED), 3600); "
    "SELECT VERSION(), @@max_allowed_packet, @@local_infile, @@explicit_defaults_for_timestamp, "
    "@@log_bin AND @@binlog_format = 'STATEMENT', @@max_error_count; ";

enum {
    VERSION,
    MAX_PACKET,
    LOCAL_INFILE,
    EXPLICIT_TIMESTAMPS,
    LOGS_STATEMENTS,
    MAX_WARNINGS,
};

#ifdef LIBMARIADB
static void set_tls_mode(MYSQL *handle, enum tm_mysql_tls tls)
{
    /* Before 3.4 an authority's file is enough to have the chain checked. From then on, only the
     * whole check is to be had. */
    const my_bool verify =
        (my_bool)(tls >= (MARIADB_PACKAGE_VERSION_ID < 30400 ? TM_MYSQL_TLS_VERIFY_FULL
                                                             : TM_MYSQL_TLS_VERIFY_CA));
    const my_bool use = (my_bool)(tls != TM_MYSQL_TLS_DISABLE);

    mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &use);
    mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify);
}

static int socket_of(MYSQL *handle)
{
    return mysql_get_socket(handle);
}
#else
static void set_tls_mode(MYSQL *handle, enum tm_mysql_tls tls)
{
    static const unsigned modes[] = {SSL_MODE_DISABLED, SSL_MODE_PREFERRED, SSL_MODE_REQUIRED,
                                     SSL_MODE_VERIFY_CA, SSL_MODE_VERIFY_IDENTITY};
    const bool fetch_key = true; /* Without TLS, the password travels under the server's key. */

    mysql_options(handle, MYSQL_OPT_SSL_MODE, &modes[tls]);
    mysql_options(handle, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &fetch_key);
}

static int socket_of(MYSQL *handle)
{
    return handle->net.fd;
}
#endif

static void set_tls(MYSQL *handle, const struct tm_mysql_address *address, enum tm_mysql_tls tls)
{
    if (tls >= TM_MYSQL_TLS_VERIFY_CA && address->root_cert)
        mysql_options(handle, MYSQL_OPT_SSL_CA, address->root_cert);
    else if (tls >= TM_MYSQL_TLS_VERIFY_CA)
        mysql_options(handle, MYSQL_OPT_SSL_CAPATH, system_certificates);
    if (tls != TM_MYSQL_TLS_DISABLE && address->cert) {
        mysql_options(handle, MYSQL_OPT_SSL_CERT, address->cert);
        mysql_options(handle, MYSQL_OPT_SSL_KEY, address->key ? address->key : address->cert);
    }
    set_tls_mode(handle, tls);
}

static void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
}

static bool log_in(struct tm_mysql *my, const struct tm_mysql_address *address,
                   enum tm_mysql_tls tls, unsigned timeout_s)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct tm_url *url = &address->url;
    const unsigned protocol = url->host ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
    const unsigned local_files = my->can_load;
    const unsigned long packet = LARGEST_PACKET;

    pthread_once(&once, start_library);
    mysql_close(my->handle);
    my->handle = mysql_init(NULL);
    if (!my->handle)
        g_error("out of memory");
    mysql_options(my->handle, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(my->handle, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
    mysql_options(my->handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &packet);
    mysql_options(my->handle, MYSQL_OPT_LOCAL_INFILE, &local_files);
    mysql_options(my->handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_options4(my->handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tidemark");
    set_tls(my->handle, address, tls);
    tm_mysql_guard_files(my);
    /* The options are kept so that a failed attempt cannot drop the guard on files. */
    return mysql_real_connect(
        my->handle, url->host, url->user, url->password, url->database, (unsigned)url->port,
        address->socket, CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS | CLIENT_REMEMBER_OPTIONS);
}

/* Finds a dead peer in about a minute. On a Unix socket these fail, and are not needed. */
static void keep_alive(int socket)
{
    static const struct {
        int level, name, value;
    } settings[] = {
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 30},
        {IPPROTO_TCP, TCP_KEEPINTVL, 10},
        {IPPROTO_TCP, TCP_KEEPCNT, 3},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        setsockopt(socket, settings[i].level, settings[i].name, &settings[i].value, sizeof(int));
}

static enum tm_status reach(struct tm_mysql *my, const struct tm_mysql_address *address,
                            unsigned timeout_s, struct tm_error *error)
{
    bool connected = log_in(my, address, address->tls, timeout_s);

    if (!connected && address->tls == TM_MYSQL_TLS_PREFER &&
        mysql_errno(my->handle) == CR_SSL_CONNECTION_ERROR)
        connected = log_in(my, address, TM_MYSQL_TLS_DISABLE, timeout_s);
    if (!connected)
        return error->status = tm_mysql_failed(my, error) == TM_RETRY ? TM_RETRY : TM_FAILED;
    if (address->tls >= TM_MYSQL_TLS_REQUIRE && !mysql_get_ssl_cipher(my->handle)) {
        tm_fail(error, TM_FAILED, "the server does not offer TLS");
        return tm_hint(error, "give the server a certificate, or use sslmode=prefer");
    }
    my->socket = fcntl(socket_of(my->handle), F_DUPFD_CLOEXEC, 0);
    if (my->socket < 0)
        return tm_fail(error, TM_RETRY, "cannot keep the connection: %s", g_strerror(errno));
    fcntl(socket_of(my->handle), F_SETFD, FD_CLOEXEC);
    keep_alive(my->socket);
    my->patience_ms = (int)timeout_s * 1000;
    return TM_OK;
}

static enum tm_status note_server(struct tm_mysql *my, MYSQL_ROW facts, struct tm_error *error)
{
    char *at = facts[VERSION];

    my->mariadb = strstr(at, "MariaDB");
    for (int part = 0; part < 3; part++) {
        my->version = my->version * 100 + strtoul(at, &at, 10);
        at += *at == '.';
    }
    my->max_packet = (size_t)MAX(tm_mysql_number(facts[MAX_PACKET]), 1024);
    my->can_load &= tm_mysql_number(facts[LOCAL_INFILE]) != 0;
    if (my->version >= (my->mariadb ? 100500 : 80019))
        return TM_OK;
    tm_fail(error, TM_FAILED, "the server's version, %s, is too old", facts[VERSION]);
    return tm_hint(error, "Tidemark needs MySQL 8.0.19 or MariaDB 10.5, or later");
}

/* For settings that a server or an account may lack, and that most work can do without. */
static enum tm_status try_setting(struct tm_mysql *my, const char *sql, struct tm_error *error)
{
    return tm_mysql_run(my, sql, NULL, error) == TM_RETRY ? TM_RETRY : TM_OK;
}

/* Before these versions, a trigger's own INSERT used up rows of the arrays. A proxy may lack them.
 */
static bool takes_arrays(G_GNUC_UNUSED const struct tm_mysql *my)
{
#ifdef MARIADB_PACKAGE_VERSION_ID
    unsigned long abilities = 0;

    mariadb_get_infov(my->handle, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &abilities);
    return (abilities & MARIADB_CLIENT_STMT_BULK_OPERATIONS >> 32) &&
           (my->version >= 110403 || (my->version >= 101109 && my->version < 110000));
#else
    return false;
#endif
}

static enum tm_status adjust_target(struct tm_mysql *my, MYSQL_ROW facts, struct tm_error *error)
{
    my->takes_arrays = takes_arrays(my) && !tm_mysql_number(facts[LOGS_STATEMENTS]);
    if (tm_mysql_number(facts[LOGS_STATEMENTS]))
        TM_TRY(tm_mysql_run(my, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", NULL,
                            error));
    if (!tm_mysql_number(facts[EXPLICIT_TIMESTAMPS]))
        TM_TRY(try_setting(my, "SET explicit_defaults_for_timestamp = 1", error));
    /* Only its warnings tell that a load has altered a value. */
    if (tm_mysql_number(facts[MAX_WARNINGS]) < TM_MYSQL_WARNINGS)
        my->can_load = my->takes_arrays = false;
    return TM_OK;
}

/* Targets read committed rows so that connections writing to one table take no gap locks. The
 * named locks come last since some clusters refuse them. */
static enum tm_status set_up(struct tm_mysql *my, enum tm_role role, struct tm_error *error)
{
    g_autoptr(GPtrArray) results = tm_mysql_results_new();
    g_autofree char *sql = g_strdup_printf(
        "SET SESSION TRANSACTION ISOLATION LEVEL %s; %s DO GET_LOCK('%s', 0)%s",
        role == TM_SOURCE ? "REPEATABLE READ, READ ONLY" : "READ COMMITTED", common_setup, my->mark,
        role == TM_SOURCE ? ", GET_LOCK(CONCAT('" TM_MYSQL_SOURCE_LOCK "', CONNECTION_ID()), 0)"
                          : "");
    const enum tm_status status = tm_mysql_run(my, sql, results, error);

    if (status == TM_RETRY || (status != TM_OK && results->len == 0))
        return status;

    MYSQL_ROW facts = results->len > 0 ? mysql_fetch_row(results->pdata[0]) : NULL;

    if (!facts || mysql_num_fields(results->pdata[0]) <= MAX_WARNINGS || !facts[VERSION])
        return tm_fail(error, TM_FAILED, "the server does not answer as MySQL does");
    TM_TRY(note_server(my, facts, error));
    return role == TM_TARGET ? adjust_target(my, facts, error) : TM_OK;
}

static struct tm_mysql *session_new(void)
{
    struct tm_mysql *my = g_new0(struct tm_mysql, 1);
    g_autofree char *random = g_uuid_string_random();

    my->conn = (struct tm_conn){&tm_mysql_driver, &tm_mysql_dialect};
    my->socket = -1;
    my->mark = g_strconcat("tidemark.", random, NULL);
    my->max_packet = LARGEST_PACKET;
    return my;
}

static void session_free(struct tm_mysql *my)
{
    /* The library would wait for the rest of a result. */
    if (my->reader)
        shutdown(my->socket, SHUT_RDWR);
    tm_mysql_read_end(my);
    mysql_close(my->handle);
    if (my->socket >= 0)
        close(my->socket);
    if (my->collations)
        g_hash_table_unref(my->collations);
    tm_mysql_address_clear(&my->address);
    g_free(my->mark);
    g_free(my->receipt_step);
    g_free(my);
}

static enum tm_status establish(struct tm_mysql *my, const struct tm_endpoint *endpoint,
                                enum tm_role role, struct tm_error *error)
{
    my->role = role;
    my->can_load = role == TM_TARGET;
    TM_TRY(tm_mysql_address_parse(endpoint, &my->address, error));
    TM_TRY(tm_mysql_address_complete(&my->address, error));
    TM_TRY(reach(my, &my->address, CONNECT_TIMEOUT_S, error));
    TM_TRY(set_up(my, role, error));
    my->patience_ms = 0;
    return TM_OK;
}

enum tm_status tm_mysql_open(const struct tm_endpoint *endpoint, enum tm_role role,
                             struct tm_conn **conn, struct tm_error *error)
{
    struct tm_mysql *my = session_new();
    const enum tm_status status = establish(my, endpoint, role, error);

    if (status == TM_OK)
        *conn = &my->conn;
    else
        session_free(my);
    return status;
}

/* A statement runs on after its client has gone. The session is found by its lock, because after a
 * restart or a failover its id may be someone else's. */
static void kill_session(const struct tm_mysql *victim)
{
    struct tm_mysql *my = session_new();
    g_autoptr(GPtrArray) results = tm_mysql_results_new();
    g_autofree char *find =
        g_strdup_printf("SELECT CONCAT('KILL ', IS_USED_LOCK('%s'))", victim->mark);
    struct tm_error ignored;

    if (reach(my, &victim->address, KILL_TIMEOUT_S, &ignored) == TM_OK &&
        tm_mysql_run(my, find, results, &ignored) == TM_OK && results->len > 0) {
        MYSQL_ROW row = mysql_fetch_row(results->pdata[0]);

        if (row && row[0])
            tm_mysql_run(my, row[0], NULL, &ignored);
    }
    session_free(my);
}

void tm_mysql_close(struct tm_conn *conn)
{
    struct tm_mysql *my = tm_mysql_of(conn);

    if (my->interrupted)
        kill_session(my);
    session_free(my);
}

void tm_mysql_interrupt(struct tm_conn *conn)
{
    struct tm_mysql *my = tm_mysql_of(conn);

    my->interrupted = true;
    shutdown(my->socket, SHUT_RDWR);
}

/* A server sends nothing to an idle session but its farewell. */
bool tm_mysql_alive(struct tm_conn *conn)
{
    struct pollfd check = {.fd = tm_mysql_of(conn)->socket, .events = POLLIN};

    return poll(&check, 1, 0) <= 0;
}
