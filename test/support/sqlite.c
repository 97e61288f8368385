// SPDX-License-Identifier: MIT
/* SQLite for the harness. A database is the file NAME.db in the test's working directory. */
#include "test/support/internal.h"

#include <sqlite3.h>

#define BUSY_LIMIT_MS 60000

static const char *path_of(const struct db *db)
{
    return format("%s/work/%s.db", test_folder, db->name);
}

static char *url(const struct db *db, int port G_GNUC_UNUSED, const char *user G_GNUC_UNUSED,
                 const char *password G_GNUC_UNUSED)
{
    return g_strconcat("sqlite:", path_of(db), NULL);
}

static void create(const struct db *db)
{
    write_file(path_of(db), "%s", "");
}

static void drop(const struct db *db)
{
    remove_tree(path_of(db));
}

static void disconnect(struct db *db)
{
    sqlite3_close(db->client);
    db->client = NULL;
}

static bool ensure_open(struct db *db)
{
    sqlite3 *client = NULL;
    int moved = 0;

    if (db->client)
        sqlite3_file_control(db->client, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        disconnect(db);
    if (db->client)
        return true;
    if (sqlite3_open_v2(path_of(db), &client, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK) {
        sqlite3_close(client);
        return false;
    }
    sqlite3_busy_timeout(client, BUSY_LIMIT_MS);
    /* Otherwise a quoted name that is not there passes for a string. */
    sqlite3_db_config(client, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_exec(client, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    db->client = client;
    return true;
}

static bool append_rows(sqlite3_stmt *statement, GString *out)
{
    for (bool first = true; sqlite3_step(statement) == SQLITE_ROW; first = false) {
        if (!first)
            g_string_append_c(out, '\n');
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            const bool null = sqlite3_column_type(statement, i) == SQLITE_NULL;

            if (i > 0)
                g_string_append_c(out, '|');
            g_string_append(out,
                            null ? "NULL" : (const char *)sqlite3_column_text(statement, i) ?: "");
        }
    }
    return sqlite3_finalize(statement) == SQLITE_OK;
}

static bool query(struct db *db, const char *sql, GString *out)
{
    const size_t start = out->len;

    if (!ensure_open(db)) {
        g_string_append_printf(out, "cannot open %s", path_of(db));
        return false;
    }
    while (*sql) {
        sqlite3_stmt *statement = NULL;
        const int code = sqlite3_prepare_v2(db->client, sql, -1, &statement, &sql);

        if (code == SQLITE_OK && !statement)
            continue;
        g_string_truncate(out, start);
        if (code != SQLITE_OK || !append_rows(statement, out)) {
            g_string_append(g_string_truncate(out, start), sqlite3_errmsg(db->client));
            return false;
        }
    }
    return true;
}

const struct test_engine test_sqlite = {
    .name = "sqlite",
    .timestamp_type = "DATETIME",
    .now = "strftime('%Y-%m-%d %H:%M:%f', 'now')",
    .series = "(WITH RECURSIVE counter(g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM counter "
              "LIMIT %d) SELECT g FROM counter) AS series",
    .url = url,
    .create = create,
    .drop = drop,
    .query = query,
    .disconnect = disconnect,
};
