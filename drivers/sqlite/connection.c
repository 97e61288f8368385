// SPDX-License-Identifier: MIT
/* Finds, opens, watches and closes a database file. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "drivers/sqlite/sqlite.h"
#include "lib/value/datetime.h"

#define OPEN_LIMIT_US (10 * TM_SECOND_US)
#define BUSY_LIMIT_US (60 * TM_SECOND_US)
#define STEPS_BETWEEN_CHECKS 10000

/* The target's cache has room for one batch, so that readers are shut out only while it commits. */
static const char *const settings[] = {
    [TM_SOURCE] = "PRAGMA cache_size = -1024; PRAGMA query_only = ON",
    [TM_TARGET] = "PRAGMA cache_size = -6144; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL",
};

/* NULL on failure. The result is absolute, so the library cannot take it for a URI. */
static char *find_path(const struct tm_endpoint *endpoint, struct tm_error *error)
{
    const char *colon = strchr(endpoint->url, ':');
    const char *name = colon ? colon + 1 : "";
    const bool has_host = g_str_has_prefix(name, "//") && name[2] != '/';

    if (g_str_has_prefix(name, "///"))
        name += 2;
    if (has_host || *name == '\0' || g_str_has_suffix(name, "/") ||
        g_str_has_suffix(name, ":memory:")) {
        tm_fail(error, TM_FAILED, "the URL does not name a file");
        tm_hint(error, "write sqlite:relative/path.db or sqlite:///absolute/path.db");
        return NULL;
    }

    g_autofree char *folder = g_canonicalize_filename(endpoint->folder ?: ".", NULL);

    return g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
}

/* Follows links as far as the path exists, so that making the file does not change the result. */
static char *resolve(const char *path, int links_left)
{
    char *real = realpath(path, NULL);

    if (real)
        return real;

    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real_folder = resolve(folder, links_left);
    g_autofree char *link = links_left > 0 ? g_file_read_link(path, NULL) : NULL;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *joined = g_canonicalize_filename(link ?: name, real_folder);

    return link ? resolve(joined, links_left - 1) : g_steal_pointer(&joined);
}

enum tm_status tm_sqlite_identify(const struct tm_endpoint *endpoint, char **identity,
                                  struct tm_error *error)
{
    g_autofree char *path = find_path(endpoint, error);

    if (!path)
        return error->status;

    g_autofree char *real = resolve(path, 4);

    *identity = g_strconcat("sqlite:", real, NULL);
    return TM_OK;
}

static int is_interrupted(void *argument)
{
    struct tm_sqlite *conn = argument;

    return atomic_load(&conn->interrupted);
}

static int wait_for_lock(void *argument, int tries)
{
    struct tm_sqlite *conn = argument;
    const int64_t now_us = g_get_monotonic_time();

    if (tries == 0)
        conn->busy_since_us = now_us;
    if (is_interrupted(conn) || now_us - conn->busy_since_us > conn->busy_limit_us)
        return false;
    g_usleep((gulong)MIN(tries + 1, 20) * 500);
    return true;
}

/* Counting memory would take one lock, shared by all connections, for each allocation. */
static void configure_library(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_initialize();
}

static enum tm_status cannot_open(const struct tm_sqlite *conn, struct tm_error *error)
{
    g_autofree char *folder = g_path_get_dirname(conn->path);
    struct stat file;
    int cause = stat(conn->path, &file) != 0 ? errno : sqlite3_system_errno(conn->db);

    if (cause == ENOENT && conn->role == TM_TARGET && access(folder, W_OK) != 0)
        cause = errno;
    tm_fail(error, TM_FAILED, "cannot open %s: %s", conn->path,
            cause ? g_strerror(cause) : sqlite3_errmsg(conn->db));
    if (cause == EACCES || cause == EROFS)
        return tm_hint(error, "let the user %s %s the file and its folder", g_get_user_name(),
                       conn->role == TM_TARGET ? "write to" : "read");
    if (cause == ENOENT && conn->role == TM_TARGET)
        return tm_hint(error, "make the folder %s", folder);
    return tm_hint(error, "check the path in the URL%s",
                   cause == ENOENT ? "; only a target's file is created" : "");
}

static enum tm_status open_file(struct tm_sqlite *conn, struct tm_error *error)
{
    const int mode =
        conn->role == TM_SOURCE ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const bool existed = stat(conn->path, &conn->file) == 0;

    /* Opening a pipe would wait for good. */
    if (existed && !S_ISREG(conn->file.st_mode)) {
        tm_fail(error, TM_FAILED, "%s is not a regular file", conn->path);
        return tm_hint(error, "check the path in the URL");
    }
    if (sqlite3_open_v2(conn->path, &conn->db, mode | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK ||
        (!existed && stat(conn->path, &conn->file) != 0))
        return cannot_open(conn, error);
    sqlite3_extended_result_codes(conn->db, true);
    sqlite3_busy_handler(conn->db, wait_for_lock, conn);
    sqlite3_progress_handler(conn->db, STEPS_BETWEEN_CHECKS, is_interrupted, conn);
    sqlite3_db_config(conn->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    if (tm_sqlite_add_functions(conn->db) != SQLITE_OK)
        return tm_sqlite_fail(conn, error);
    TM_TRY(tm_sqlite_run(conn, "SELECT 1 FROM sqlite_schema LIMIT 1", error));
    return tm_sqlite_run(conn, settings[conn->role], error);
}

enum tm_status tm_sqlite_open(const struct tm_endpoint *endpoint, enum tm_role role,
                              struct tm_conn **opened, struct tm_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *path = find_path(endpoint, error);

    if (!path)
        return error->status;
    pthread_once(&once, configure_library);

    struct tm_sqlite *conn = g_new0(struct tm_sqlite, 1);

    conn->base = (struct tm_conn){&tm_sqlite_driver, &tm_sqlite_dialect};
    conn->path = path;
    conn->role = role;
    conn->busy_limit_us = OPEN_LIMIT_US;
    if (open_file(conn, error) != TM_OK) {
        tm_sqlite_close(&conn->base);
        return error->status;
    }
    conn->busy_limit_us = BUSY_LIMIT_US;
    *opened = &conn->base;
    return TM_OK;
}

void tm_sqlite_close(struct tm_conn *base)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);

    tm_sqlite_read_end(conn);
    sqlite3_close(conn->db);
    g_free(conn->path);
    g_free(conn);
}

void tm_sqlite_interrupt(struct tm_conn *base)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);

    atomic_store(&conn->interrupted, true);
    sqlite3_interrupt(conn->db);
}

bool tm_sqlite_alive(struct tm_conn *base)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);
    struct stat now;

    return !is_interrupted(conn) && stat(conn->path, &now) == 0 &&
           now.st_dev == conn->file.st_dev && now.st_ino == conn->file.st_ino;
}

enum tm_status tm_sqlite_enter(struct tm_sqlite *conn, struct tm_error *error)
{
    if (is_interrupted(conn))
        return tm_fail(error, TM_RETRY, "interrupted");
    if (!tm_sqlite_alive(&conn->base))
        return tm_fail(error, TM_RETRY, "%s was deleted or replaced", conn->path);
    /* Going on would commit each statement by itself. */
    if (conn->in_transaction && sqlite3_get_autocommit(conn->db))
        return tm_fail(error, TM_RETRY, "the transaction has been rolled back");
    return TM_OK;
}
