// SPDX-License-Identifier: MIT
/* Writes rows through prepared statements, which with no round trips are the bulk path. */
#include "drivers/sqlite/sqlite.h"

#define VALUES_PER_INSERT 512

/* A lookup that takes more steps than this has no index to use. Building one for a single write
 * pays when more than a few rows are left. */
#define STEPS_OF_A_SCAN 2000
#define ROWS_WORTH_AN_INDEX 16
#define PASSING_INDEX "_tidemark_lookup"

struct writer {
    struct tm_sqlite *conn;
    const struct tm_write *write;
    struct tm_error *error;
    GString *sql;
    const char *on_conflict;
    bool can_index, indexed;
};

static GString *start(struct writer *writer, const char *verb, const char *on_conflict,
                      const char *preposition)
{
    g_string_printf(writer->sql, "%s%s%s ", verb, on_conflict, preposition);
    tm_sql_relation(writer->sql, &tm_sqlite_dialect, &writer->write->table->relation);
    return writer->sql;
}

static void name_list(GString *sql, const struct tm_write *write, size_t count)
{
    tm_sql_columns(g_string_append(sql, " ("), &tm_sqlite_dialect, write->columns, count);
    g_string_append_c(sql, ')');
}

static enum tm_status prepare(struct writer *writer, sqlite3_stmt **statement)
{
    return tm_sqlite_prepare(writer->conn, writer->sql->str, NULL, statement, writer->error);
}

/* The first comparison finds rows by the column's own index, and the others make it exact: a
 * collation may ignore case or spaces, and with no affinity a column keeps 1 and 1.0 apart. */
static enum tm_status prepare_keyed(struct writer *writer, sqlite3_stmt **statement)
{
    g_autoptr(GString) name = g_string_new(NULL);

    for (size_t i = 0; i < writer->write->key_count; i++) {
        const struct tm_column *column = writer->write->columns[i];

        tm_sql_name(g_string_truncate(name, 0), &tm_sqlite_dialect, column->name);
        g_string_append_printf(writer->sql, " %s %s = ?%zu AND %s = ?%zu COLLATE BINARY",
                               i > 0 ? "AND" : "WHERE", name->str, i + 1, name->str, i + 1);
        if ((column->code & TM_SQLITE_AFFINITY) == TM_SQLITE_NONE)
            g_string_append_printf(writer->sql, " AND typeof(%s) = typeof(?%zu)", name->str, i + 1);
    }
    return prepare(writer, statement);
}

static enum tm_status prepare_insert(struct writer *writer, size_t rows, sqlite3_stmt **statement)
{
    GString *sql = start(writer, "INSERT", writer->on_conflict, " INTO");

    name_list(sql, writer->write, writer->write->column_count);
    for (size_t row = 0; row < rows; row++) {
        g_string_append(sql, row > 0 ? ", (?" : " VALUES (?");
        for (size_t i = 1; i < writer->write->column_count; i++)
            g_string_append(sql, ", ?");
        g_string_append_c(sql, ')');
    }
    return prepare(writer, statement);
}

/* What is done to a row that is there; NULL if it is all key and stays. */
static enum tm_status prepare_change(struct writer *writer, sqlite3_stmt **statement)
{
    const struct tm_write *write = writer->write;

    if (write->action == TM_DELETE) {
        start(writer, "DELETE", "", " FROM");
        return prepare_keyed(writer, statement);
    }
    if (write->column_count == write->key_count)
        return TM_OK;

    GString *sql = start(writer, "UPDATE", writer->on_conflict, "");

    for (size_t i = write->key_count; i < write->column_count; i++) {
        tm_sql_name(g_string_append(sql, i > write->key_count ? ", " : " SET "), &tm_sqlite_dialect,
                    write->columns[i]->name);
        g_string_append_printf(sql, " = ?%zu", i + 1);
    }
    return prepare_keyed(writer, statement);
}

static inline int bind_value(sqlite3_stmt *statement, int index, struct tm_value value)
{
    switch (value.kind) {
    case TM_NULL:
        return sqlite3_bind_null(statement, index);
    case TM_INT:
        return sqlite3_bind_int64(statement, index, value.integer);
    case TM_FLOAT:
        return sqlite3_bind_double(statement, index, value.real);
    case TM_TEXT:
        return sqlite3_bind_text64(statement, index, value.bytes, value.size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case TM_BYTES:
        return sqlite3_bind_blob64(statement, index, value.bytes, value.size, SQLITE_STATIC);
    default:
        return SQLITE_MISMATCH;
    }
}

static enum tm_status bind_cells(struct writer *writer, sqlite3_stmt *statement, size_t before,
                                 const char *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const int code = bind_value(statement, (int)(before + i + 1), tm_cell_next(&cells));

        if (code != SQLITE_OK)
            return tm_fail(writer->error, code == SQLITE_NOMEM ? TM_RETRY : TM_UNFIT, "%s: %s",
                           writer->write->columns[i]->name, sqlite3_errstr(code));
    }
    return TM_OK;
}

static enum tm_status run(struct writer *writer, sqlite3_stmt *statement, bool *found)
{
    enum tm_status status;

    *found = tm_sqlite_step(writer->conn, statement, &status, writer->error);
    /* A statement that could be prepared fails so when a check or generated column cannot be
     * worked out from these values. */
    if (status == TM_FAILED && sqlite3_errcode(writer->conn->db) == SQLITE_ERROR)
        status = writer->error->status = TM_UNFIT;
    sqlite3_reset(statement);
    return status;
}

/* Inserts as many whole groups of this size as there are. */
static enum tm_status insert_groups(struct writer *writer, struct tm_rows *rows, size_t group)
{
    const size_t width = writer->write->column_count;
    g_autoptr(sqlite3_stmt) insert = NULL;
    bool found;

    if (rows->count >= group)
        TM_TRY(prepare_insert(writer, group, &insert));
    while (rows->count >= group) {
        for (size_t row = 0; row < group; row++)
            TM_TRY(bind_cells(writer, insert, row * width, tm_rows_next(rows), width));
        TM_TRY(run(writer, insert, &found));
    }
    return TM_OK;
}

static enum tm_status insert_rows(struct writer *writer)
{
    struct tm_rows rows = writer->write->rows;

    TM_TRY(insert_groups(writer, &rows, MAX(VALUES_PER_INSERT / writer->write->column_count, 1)));
    return insert_groups(writer, &rows, 1);
}

static enum tm_status index_if_slow(struct writer *writer, sqlite3_stmt *lookup, size_t rows_left)
{
    if (sqlite3_stmt_status(lookup, SQLITE_STMTSTATUS_VM_STEP, true) < STEPS_OF_A_SCAN ||
        rows_left < ROWS_WORTH_AN_INDEX || writer->indexed || !writer->can_index)
        return TM_OK;
    name_list(start(writer, "CREATE INDEX " PASSING_INDEX, "", " ON"), writer->write,
              writer->write->key_count);
    TM_TRY(tm_sqlite_run(writer->conn, writer->sql->str, writer->error));
    writer->indexed = true;
    return TM_OK;
}

/* Each key is looked up first, since a count of changed rows says nothing of a view, or of a table
 * whose trigger passes over the change. */
static enum tm_status write_by_key(struct writer *writer)
{
    const struct tm_write *write = writer->write;
    struct tm_rows rows = write->rows;
    g_autoptr(sqlite3_stmt) lookup = NULL;
    g_autoptr(sqlite3_stmt) change = NULL;
    g_autoptr(sqlite3_stmt) insert = NULL;
    bool found;

    start(writer, "SELECT 1", "", " FROM");
    TM_TRY(prepare_keyed(writer, &lookup));
    TM_TRY(prepare_change(writer, &change));
    if (write->action == TM_UPSERT)
        TM_TRY(prepare_insert(writer, 1, &insert));
    for (const char *cells; (cells = tm_rows_next(&rows));) {
        TM_TRY(bind_cells(writer, lookup, 0, cells, write->key_count));
        TM_TRY(run(writer, lookup, &found));
        TM_TRY(index_if_slow(writer, lookup, rows.count));

        sqlite3_stmt *statement = found ? change : insert;

        if (!statement)
            continue;
        TM_TRY(bind_cells(writer, statement, 0, cells,
                          (size_t)sqlite3_bind_parameter_count(statement)));
        TM_TRY(run(writer, statement, &found));
    }
    return TM_OK;
}

static enum tm_status write_rows(struct writer *writer)
{
    TM_TRY(writer->write->action == TM_INSERT ? insert_rows(writer) : write_by_key(writer));
    return writer->indexed ? tm_sqlite_run(writer->conn, "DROP INDEX " PASSING_INDEX, writer->error)
                           : TM_OK;
}

static bool has_orphans(const struct tm_sqlite *conn)
{
    int any = 0, highest = 0;

    sqlite3_db_status(conn->db, SQLITE_DBSTATUS_DEFERRED_FKS, &any, &highest, false);
    return any;
}

/* Foreign keys are checked once, after all the rows: a child may then come before its parent, and
 * a deferred constraint blames this write rather than the whole transaction. */
static enum tm_status write_then_check(struct writer *writer)
{
    struct tm_error second;

    TM_TRY(tm_sqlite_run(writer->conn, "PRAGMA defer_foreign_keys = ON", writer->error));

    enum tm_status status = write_rows(writer);

    if (status == TM_OK && has_orphans(writer->conn))
        status = tm_fail(writer->error, TM_ORPHAN, "FOREIGN KEY constraint failed");
    if (tm_sqlite_run(writer->conn, "PRAGMA defer_foreign_keys = OFF", &second) == TM_OK)
        return status;
    *writer->error = second;
    return second.status;
}

/* A table's own ON CONFLICT clause could drop a row or replace another. OR ABORT overrides it, but
 * also the clauses within triggers, so it is said only where it may be needed. */
static enum tm_status inspect_table(struct writer *writer)
{
    const struct tm_write *write = writer->write;
    g_autoptr(sqlite3_stmt) columns = NULL;
    int64_t has_clause = 0;

    TM_TRY(tm_sqlite_number(writer->conn,
                            "SELECT sql LIKE '%on%conflict%' FROM sqlite_schema"
                            " WHERE type = 'table' AND name = ?1 COLLATE NOCASE",
                            write->table->relation.name, &has_clause, writer->error));
    writer->on_conflict = has_clause ? " OR ABORT" : "";
    writer->can_index = write->columns[0]->code & TM_SQLITE_IN_TABLE;
    tm_sql_select(writer->sql, &tm_sqlite_dialect, &write->table->relation, write->columns, NULL,
                  write->column_count);
    TM_TRY(prepare(writer, &columns));
    return tm_sqlite_check_types(columns, write->columns, write->column_count, writer->error);
}

enum tm_status tm_sqlite_write(struct tm_conn *base, const struct tm_write *write,
                               struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    struct writer writer = {.conn = tm_sqlite_of(base), .write = write, .error = error, .sql = sql};

    TM_TRY(tm_sqlite_enter(writer.conn, error));
    TM_TRY(inspect_table(&writer));

    /* Orphans that an earlier statement left are for the commit to judge. */
    const bool check = write->table->parents->len > 0 && !has_orphans(writer.conn);

    return tm_sqlite_indirect(check ? write_then_check(&writer) : write_rows(&writer), error);
}
