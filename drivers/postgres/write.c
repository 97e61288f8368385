// SPDX-License-Identifier: MIT
/* Chooses how to write, and adds rows straight to a table by binary COPY. */
#include "drivers/postgres/write.h"

#include "drivers/postgres/types.h"
#include "drivers/postgres/wire.h"
#include "lib/sql/sql.h"

enum {
    CHUNK_BYTES = 64 * 1024
};

void pg_sql_types(GString *out, const struct tm_write *write)
{
    tm_sql_columns(g_string_append(out, "SELECT "), &pg_dialect, write->columns,
                   write->column_count);
    tm_sql_relation(g_string_append(out, " FROM "), &pg_dialect, &write->table->relation);
    g_string_append(out, " WHERE false");
}

enum tm_status pg_check_types(const PGresult *types, const struct tm_write *write,
                              struct tm_error *error)
{
    for (size_t i = 0; i < write->column_count; i++)
        if (!pg_has_type(types, (int)i, write->columns[i]))
            return pg_fail_stale(write->columns[i], error);
    return TM_OK;
}

enum tm_status pg_fail_digits(struct tm_error *error)
{
    return tm_fail(error, TM_UNFIT, "a number has more digits than type numeric can hold");
}

static enum tm_status send_chunk(struct pg_conn *conn, GString *chunk, struct tm_error *error)
{
    if (chunk->len > INT_MAX)
        return tm_fail(error, TM_UNFIT, "a row is larger than the server takes");
    if (PQputCopyData(conn->link, chunk->str, (int)chunk->len) != 1)
        return pg_fail(conn, NULL, PG_WRITING, error);
    chunk->len = 0;
    return TM_OK;
}

static enum tm_status send_rows(struct pg_conn *conn, const struct tm_write *write,
                                struct tm_error *error)
{
    g_autoptr(GString) chunk = g_string_sized_new(CHUNK_BYTES);
    struct tm_rows rows = write->rows;

    tm_append(chunk, PG_COPY_HEADER, PG_COPY_HEADER_SIZE);
    for (const char *cells; (cells = tm_rows_next(&rows));) {
        if (!pg_encode_row(chunk, cells, write->columns, write->column_count))
            return pg_fail_digits(error);
        if (chunk->len >= CHUNK_BYTES)
            TM_TRY(send_chunk(conn, chunk, error));
    }
    tm_append(chunk, "\377\377", 2);
    TM_TRY(send_chunk(conn, chunk, error));
    return PQputCopyEnd(conn->link, NULL) == 1 ? TM_OK : pg_fail(conn, NULL, PG_WRITING, error);
}

static enum tm_status copy(struct pg_conn *conn, const struct tm_write *write,
                           struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(PGresult) types = NULL;

    pg_sql_types(sql, write);
    tm_sql_relation(g_string_append(sql, "; COPY "), &pg_dialect, &write->table->relation);
    tm_sql_columns(g_string_append(sql, " ("), &pg_dialect, write->columns, write->column_count);
    g_string_append(sql, ") FROM STDIN (FORMAT binary)");
    TM_TRY(pg_send(conn, g_string_append(sql, write->last ? "; COMMIT" : "")->str, error));
    TM_TRY(pg_next(conn, PG_WRITING, &types, error));
    TM_TRY(pg_next(conn, PG_WRITING, NULL, error));
    if (pg_check_types(types, write, error) == TM_OK && send_rows(conn, write, error) == TM_OK)
        return pg_finish(conn, PG_WRITING, NULL, error);
    return pg_abandon(conn, error);
}

static bool suits_copy(const struct tm_write *write)
{
    for (size_t i = 0; i < write->column_count; i++)
        if (!(write->columns[i]->code & PG_PLAIN) || pg_is_parsed(write->columns[i]))
            return false;
    return write->action == TM_INSERT &&
           (write->rows.count > PG_FEW_ROWS || write->rows.end - write->rows.at > CHUNK_BYTES);
}

enum tm_status pg_write(struct tm_conn *base, const struct tm_write *write, struct tm_error *error)
{
    if (write->rows.count == 0)
        return TM_OK;
    return (suits_copy(write) ? copy : pg_write_staged)(pg_conn_of(base), write, error);
}
