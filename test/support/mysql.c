// SPDX-License-Identifier: MIT
/* Runs MariaDB for tests, or the server that TIDEMARK_TEST_MYSQLD names, and talks to it. */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The library's type for a connection has the name of the harness's engine. */
#define MYSQL mysql_client
#include <mysql.h>
#undef MYSQL

#include "test/support/engine.h"

#define ADMIN "tester"
#define PASSWORD "tester-password"
#define START_LIMIT_US (120 * (int64_t)G_USEC_PER_SEC)

/* The log is written at each commit but never synced, which outlasts a kill. */
static const char common_options[] =
    "--innodb-flush-method=nosync --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=0 "
    "--innodb-use-native-aio=0 --innodb-buffer-pool-size=128M "
    "--innodb-buffer-pool-load-at-startup=0 "
    "--performance-schema=0 --skip-log-bin --loose-debug-no-sync --loose-innodb-log-file-size=32M "
    "--loose-innodb-redo-log-capacity=32M --loose-mysqlx=0";

static const char accounts[] = "CREATE USER IF NOT EXISTS " ADMIN " IDENTIFIED BY '" PASSWORD "';\n"
                               "GRANT ALL ON *.* TO " ADMIN " WITH GRANT OPTION;\n"
                               "DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n";

static const char *server_program(void)
{
    const char *named = g_getenv("TIDEMARK_TEST_MYSQLD");

    return named && *named ? named : "/usr/sbin/mariadbd";
}

/* Only MariaDB has a script that makes a data folder; it is in the bin beside the server's. */
static char *find_installer(void)
{
    g_autofree char *folder = g_path_get_dirname(server_program());
    g_autofree char *script = g_build_filename(folder, "..", "bin", "mariadb-install-db", NULL);

    return g_file_test(script, G_FILE_TEST_IS_EXECUTABLE) ? g_canonicalize_filename(script, NULL)
                                                          : NULL;
}

/* Starts a command in the server's folder, with its output in the file "log" there. */
static pid_t spawn(const struct server *server, const char *command)
{
    const struct passwd *user = geteuid() == 0 ? getpwnam("nobody") : NULL;
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(command, NULL, &words, NULL) ||
        (user && chown(server->folder, user->pw_uid, user->pw_gid) != 0))
        return -1;

    const pid_t pid = fork();

    if (pid != 0)
        return pid;
    if (chdir(server->folder) != 0 ||
        (user && (setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0)))
        _exit(126);

    const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0644);

    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        _exit(126);
    closefrom(STDERR_FILENO + 1);
    execv(words[0], words);
    _exit(127);
}

static bool show_log(const struct server *server)
{
    g_autofree char *path = g_build_filename(server->folder, "log", NULL);
    g_autofree char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    fprintf(stderr, "%s did not start:\n%s\n", server_program(), text ? text : "");
    return false;
}

static bool make_data_folder(const struct server *server)
{
    g_autofree char *installer = find_installer();
    g_autofree char *command = g_strdup_printf(
        "'%s' --no-defaults --datadir='%s/data' --tmpdir='%s' %s %s",
        installer ? installer : server_program(), server->folder, server->folder, common_options,
        installer ? "--skip-test-db --skip-name-resolve --force" : "--initialize-insecure");
    const pid_t pid = spawn(server, command);
    int status = 0;

    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* Returns a handle also on failure, which mysql_errno() then tells. */
static mysql_client *connect_to(int port, const char *database)
{
    mysql_client *client = mysql_init(NULL);
    const unsigned timeout_s = 20;

#ifndef LIBMARIADB
    mysql_options(client, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &(bool){true});
#endif
    mysql_options(client, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_options(client, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
    mysql_options(client, MYSQL_INIT_COMMAND,
                  "SET time_zone = '+00:00', wait_timeout = 3600, autocommit = 1, "
                  "sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'");
    mysql_real_connect(client, "127.0.0.1", ADMIN, PASSWORD, database, (unsigned)port, NULL,
                       CLIENT_MULTI_STATEMENTS);
    return client;
}

static bool answers(const struct server *server)
{
    mysql_client *client = connect_to(server->port, NULL);
    const bool connected = mysql_errno(client) == 0;

    mysql_close(client);
    return connected;
}

static void stop(struct server *server)
{
    if (server->pid > 0 && kill(server->pid, SIGKILL) == 0)
        waitpid(server->pid, NULL, 0);
    server->pid = 0;
}

static bool start(struct server *server)
{
    g_autofree char *data = g_build_filename(server->folder, "data", NULL);
    g_autofree char *init = g_build_filename(server->folder, "accounts.sql", NULL);
    g_autofree char *command = g_strdup_printf(
        "'%s' --no-defaults --datadir='%s' --tmpdir='%s' --init-file='%s' --socket=socket "
        "--pid-file=pid --bind-address=127.0.0.1 --port=%d --skip-name-resolve --local-infile=1 "
        "--secure-file-priv='%s' --max-connections=500 --character-set-server=utf8mb4 %s %s",
        server_program(), data, server->folder, init, server->port, server->folder, common_options,
        server->arguments ? server->arguments : "");

    if (!g_file_set_contents_full(init, accounts, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL) ||
        (!g_file_test(data, G_FILE_TEST_IS_DIR) && !make_data_folder(server)))
        return show_log(server);
    server->pid = spawn(server, command);

    const int64_t deadline_us = g_get_monotonic_time() + START_LIMIT_US;

    while (server->pid > 0 && g_get_monotonic_time() < deadline_us) {
        if (answers(server))
            return true;
        if (waitpid(server->pid, NULL, WNOHANG) != 0)
            server->pid = 0;
        g_usleep(20000);
    }
    stop(server);
    return show_log(server);
}

static char *url(const struct db *db, int port, const char *user, const char *password)
{
    const char *secret = user ? password : PASSWORD;
    g_autofree char *escaped = secret ? g_uri_escape_string(secret, NULL, FALSE) : NULL;

    return g_strdup_printf("mysql://%s%s%s@127.0.0.1:%d/%s", user ? user : ADMIN, secret ? ":" : "",
                           secret ? escaped : "", port, db->name);
}

static void append_rows(GString *out, MYSQL_RES *result)
{
    const char *separator = "";

    for (MYSQL_ROW row; (row = mysql_fetch_row(result)); separator = "\n") {
        const unsigned long *sizes = mysql_fetch_lengths(result);

        for (unsigned i = 0; i < mysql_num_fields(result); i++) {
            g_string_append(out, i > 0 ? "|" : separator);
            g_string_append_len(out, row[i] ? row[i] : "NULL", row[i] ? (gssize)sizes[i] : -1);
        }
    }
}

static bool run_statements(mysql_client *client, const char *sql, GString *out)
{
    const size_t begin = out->len;
    int state = mysql_query(client, sql) == 0 ? 0 : 1;

    while (state == 0) {
        MYSQL_RES *result = mysql_store_result(client);

        g_string_truncate(out, begin);
        if (result)
            append_rows(out, result);
        mysql_free_result(result);
        state = mysql_errno(client) != 0 ? 1 : mysql_next_result(client);
    }
    if (state > 0)
        g_string_append(g_string_truncate(out, begin), mysql_error(client));
    return state < 0;
}

static void create(const struct db *db)
{
    g_autofree char *sql = g_strdup_printf("CREATE DATABASE \"%s\"", db->name);
    g_autoptr(GString) out = g_string_new(NULL);
    mysql_client *client = connect_to(db->server->port, NULL);
    const bool made = run_statements(client, sql, out);

    mysql_close(client);
    ck_assert_msg(made, "%s: %s", sql, out->str);
}

/* Sessions that a test has left in the database could hold locks on its tables. */
static void drop(const struct db *db)
{
    g_autofree char *list = g_strdup_printf(
        "SELECT CONCAT('KILL ', id) FROM information_schema.processlist WHERE db = '%s'", db->name);
    g_autofree char *sql =
        g_strdup_printf("SET lock_wait_timeout = 5; DROP DATABASE \"%s\"", db->name);
    g_autoptr(GString) out = g_string_new(NULL);
    mysql_client *client = connect_to(db->server->port, NULL);

    if (mysql_errno(client) == 0 && run_statements(client, list, out)) {
        g_auto(GStrv) kills = g_strsplit(out->str, "\n", -1);

        for (size_t i = 0; kills[i]; i++)
            run_statements(client, kills[i], out);
        run_statements(client, sql, out);
    }
    mysql_close(client);
}

static void disconnect(struct db *db)
{
    if (db->client)
        mysql_close(g_steal_pointer(&db->client));
}

static bool query(struct db *db, const char *sql, GString *out)
{
    if (db->client && mysql_ping(db->client) != 0)
        disconnect(db);
    if (!db->client) {
        db->client = connect_to(db->server->port, db->name);
        if (mysql_errno(db->client) != 0) {
            g_string_append(out, mysql_error(db->client));
            disconnect(db);
            return false;
        }
    }
    return run_statements(db->client, sql, out);
}

/* Neither a recursive query, whose depth the servers limit, nor MariaDB's own sequence tables. */
#define DIGITS                                                                                     \
    "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 "  \
    "UNION ALL SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL "       \
    "SELECT 9)"

const struct test_engine test_mysql = {
    .name = "mysql",
    .timestamp_type = "DATETIME(6)",
    .now = "NOW(6)",
    .series =
        "(WITH size AS (SELECT %d AS n), digit AS " DIGITS ", "
        "low AS (SELECT DISTINCT a.d + 10 * b.d + 100 * c.d AS v FROM digit a, digit b, digit c), "
        "high AS (SELECT DISTINCT 1000 * (v + 1000 * d) AS v FROM low, digit, size "
        "WHERE 1000 * (v + 1000 * d) < n) "
        "SELECT high.v + low.v + 1 AS g FROM high, low, size WHERE high.v + low.v < n "
        "ORDER BY g LIMIT 10000000) AS series",
    .start = start,
    .stop = stop,
    .url = url,
    .create = create,
    .drop = drop,
    .query = query,
    .disconnect = disconnect,
};
