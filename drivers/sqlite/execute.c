// SPDX-License-Identifier: MIT
/* Runs statements and transactions. */
#include "drivers/sqlite/sqlite.h"

/* SQLite can take a double-quoted name that it does not know for a string. That is turned off,
 * since a mistyped or dropped column would become a constant, but old views and triggers rely on
 * it. So it is turned on when a name is missed that the statement itself does not hold. */
static bool allow_quoted_strings(struct tm_sqlite *conn, const char *sql)
{
    static const char missed[] = "no such column: ";
    const char *message = sqlite3_errmsg(conn->db);

    if (!g_str_has_prefix(message, missed))
        return false;

    const char *name = message + strlen(missed);
    g_autofree char *quoted = *name == '"' ? g_strndup(name, strcspn(name + 1, "\"") + 2)
                                           : g_strconcat("\"", name, "\"", NULL);

    return !strstr(sql, quoted) &&
           sqlite3_db_config(conn->db, SQLITE_DBCONFIG_DQS_DML, 1, NULL) == SQLITE_OK;
}

static enum tm_status prepare_first(struct tm_sqlite *conn, const char *sql,
                                    sqlite3_stmt **statement, const char **rest,
                                    struct tm_error *error)
{
    if (sqlite3_prepare_v2(conn->db, sql, -1, statement, rest) == SQLITE_OK)
        return TM_OK;
    if (!allow_quoted_strings(conn, sql))
        return tm_sqlite_fail(conn, error);
    if (sqlite3_prepare_v2(conn->db, sql, -1, statement, rest) == SQLITE_OK)
        return TM_OK;
    tm_sqlite_fail(conn, error);
    sqlite3_db_config(conn->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    return error->status;
}

enum tm_status tm_sqlite_prepare(struct tm_sqlite *conn, const char *sql, const char *argument,
                                 sqlite3_stmt **statement, struct tm_error *error)
{
    TM_TRY(prepare_first(conn, sql, statement, NULL, error));
    if (argument && sqlite3_bind_text(*statement, 1, argument, -1, SQLITE_STATIC) != SQLITE_OK)
        return tm_sqlite_fail(conn, error);
    return TM_OK;
}

bool tm_sqlite_step(struct tm_sqlite *conn, sqlite3_stmt *statement, enum tm_status *status,
                    struct tm_error *error)
{
    const int code = sqlite3_step(statement);

    *status = code == SQLITE_ROW || code == SQLITE_DONE ? TM_OK : tm_sqlite_fail(conn, error);
    return code == SQLITE_ROW;
}

enum tm_status tm_sqlite_number(struct tm_sqlite *conn, const char *sql, const char *argument,
                                int64_t *number, struct tm_error *error)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    enum tm_status status;

    TM_TRY(tm_sqlite_prepare(conn, sql, argument, &query, error));
    *number = tm_sqlite_step(conn, query, &status, error) ? sqlite3_column_int64(query, 0) : 0;
    return status;
}

static enum tm_status run_counting(struct tm_sqlite *conn, const char *sql, int64_t *affected,
                                   struct tm_error *error)
{
    enum tm_status status = TM_OK;

    *affected = 0;
    while (*sql && status == TM_OK) {
        const int64_t before = sqlite3_total_changes64(conn->db);
        g_autoptr(sqlite3_stmt) statement = NULL;

        TM_TRY(prepare_first(conn, sql, &statement, &sql, error));
        if (!statement)
            continue;
        while (tm_sqlite_step(conn, statement, &status, error)) {
        }
        /* A statement that changes no rows leaves the count of the one before. */
        *affected = sqlite3_total_changes64(conn->db) == before ? 0 : sqlite3_changes64(conn->db);
    }
    return status;
}

enum tm_status tm_sqlite_run(struct tm_sqlite *conn, const char *sql, struct tm_error *error)
{
    int64_t affected;

    return run_counting(conn, sql, &affected, error);
}

enum tm_status tm_sqlite_execute(struct tm_conn *base, const char *sql, int64_t *affected,
                                 struct tm_error *error)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);
    int64_t unwanted;

    TM_TRY(tm_sqlite_enter(conn, error));
    return run_counting(conn, sql, affected ?: &unwanted, error);
}

/* A transaction that starts by reading cannot wait for the write lock later. */
enum tm_status tm_sqlite_begin(struct tm_conn *base, struct tm_error *error)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);

    TM_TRY(tm_sqlite_execute(base, conn->role == TM_TARGET ? "BEGIN IMMEDIATE" : "BEGIN", NULL,
                             error));
    conn->in_transaction = true;
    return TM_OK;
}

enum tm_status tm_sqlite_rollback(struct tm_conn *base, struct tm_error *error)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);

    conn->in_transaction = false;
    TM_TRY(
        tm_sqlite_execute(base, sqlite3_get_autocommit(conn->db) ? "" : "ROLLBACK", NULL, error));
    sqlite3_db_release_memory(conn->db);
    return TM_OK;
}

enum tm_status tm_sqlite_commit(struct tm_conn *base, struct tm_error *error)
{
    const enum tm_status status = tm_sqlite_execute(base, "COMMIT", NULL, error);
    struct tm_error ignored;

    /* A COMMIT that is refused leaves the transaction open. */
    tm_sqlite_rollback(base, &ignored);
    return status;
}
