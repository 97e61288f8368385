// SPDX-License-Identifier: MIT
/* Reads rows in blocks, and long values in pieces.
 *
 * Few drivers can give pieces from within a block, and some that say so then lose their place. So
 * unless the flavor has cursors, a result with a long column is fetched one row at a time, and
 * only the columns before that one are bound. */
#include "drivers/odbc/odbc.h"
#include "drivers/sql/spool.h"

#define BLOCK_BYTES ((size_t)1 << 20)
#define BLOCK_ROWS 4096
#define FIRST_BLOCK_ROWS 16
#define WIDEST_BOUND 4096
#define LONG_COLUMN_WIDTH 256 /* What a long column gets in a block. */

struct field {
    struct tm_column column;
    SQLSMALLINT c_type;
    size_t width; /* 0 if it is not bound. */
    size_t room;  /* The longest value that fits the width. */
    char *data;
    SQLLEN *sizes;
};

struct odbc_reader {
    struct field *fields;
    size_t count;
    size_t capacity, block_rows; /* Rows that the buffers hold, and that are asked for. */
    SQLULEN fetched, next;
    size_t block_bytes;
    int64_t rows_left; /* Negative for no limit. */
    bool at_once;      /* The database must not be kept waiting. */
    bool cursor, own_transaction;
    GString *piece;
    FILE *spool;
};

void odbc_read_end(struct odbc *conn)
{
    struct odbc_reader *reader = g_steal_pointer(&conn->reader);
    struct tm_error ignored;

    if (!reader)
        return;
    SQLFreeStmt(conn->statement, SQL_CLOSE);
    SQLFreeStmt(conn->statement, SQL_UNBIND);
    ODBC_SET(conn, SQL_ATTR_ROW_ARRAY_SIZE, 1);
    ODBC_SET(conn, SQL_ATTR_ROWS_FETCHED_PTR, NULL);
    if (reader->rows_left >= 0)
        ODBC_SET(conn, SQL_ATTR_MAX_ROWS, 0);
    if (reader->cursor)
        odbc_run(conn, reader->own_transaction ? "ROLLBACK" : conn->flavor->close_cursor, NULL,
                 &ignored);
    for (size_t i = 0; i < reader->count; i++) {
        tm_column_clear(&reader->fields[i].column);
        g_free(reader->fields[i].data);
        g_free(reader->fields[i].sizes);
    }
    g_clear_pointer(&reader->spool, fclose);
    g_string_free(reader->piece, TRUE);
    g_free(reader->fields);
    g_free(reader);
}

/* The bytes that any value of the column takes; 0 if that is unknown or too many. */
static size_t width_of(const struct tm_column *column)
{
    uint64_t width = 0;

    switch ((enum odbc_form)odbc_code_of(column).form) {
    case ODBC_INTEGER:
    case ODBC_DOUBLE:
        return sizeof(int64_t);
    case ODBC_SPELT:
        width = column->kind != TM_DECIMAL ? 48
                : column->precision        ? (uint64_t)(column->precision + ABS(column->scale)) + 8
                                           : 0;
        break;
    case ODBC_TEXT:
        width = column->max_chars ? column->max_chars * 4 + 4 : 0;
        break;
    case ODBC_BYTES:
        width = column->max_bytes;
        break;
    default:
        break;
    }
    return width <= WIDEST_BOUND ? (size_t)(width + 7) / 8 * 8 : 0;
}

static void lay_out(const struct odbc *conn, struct odbc_reader *reader, bool small)
{
    size_t row_width = 0;
    bool unbound = false;

    for (size_t i = 0; i < reader->count; i++) {
        struct field *field = &reader->fields[i];
        const size_t width = width_of(&field->column);

        unbound |= width == 0 && !conn->flavor->cursors;
        field->c_type = odbc_c_type(conn, &field->column);
        field->width = unbound ? 0 : width ?: LONG_COLUMN_WIDTH;
        field->room =
            field->width - (field->c_type == SQL_C_WCHAR ? 2 : field->c_type == SQL_C_CHAR);
        row_width += field->width + sizeof(SQLLEN);
    }
    reader->capacity =
        unbound ? 1
                : CLAMP(BLOCK_BYTES / MAX(row_width, 1), 1, small ? BLOCK_ROWS / 32 : BLOCK_ROWS);
}

static enum tm_status bind_field(struct odbc *conn, size_t index, struct tm_error *error)
{
    struct field *field = &conn->reader->fields[index];
    const struct odbc_code code = odbc_code_of(&field->column);
    const SQLUSMALLINT number = (SQLUSMALLINT)(index + 1);
    SQLLEN type = 0;

    TM_TRY(odbc_check(
        conn, SQLColAttribute(conn->statement, number, SQL_DESC_CONCISE_TYPE, NULL, 0, NULL, &type),
        error));
    if (!code.recast && type != code.sql_type && !odbc_same_kind((SQLSMALLINT)type, &field->column))
        return tm_fail(error, TM_STALE, "the type of the column %s has changed",
                       field->column.name);
    if (field->width == 0)
        return TM_OK;
    field->data = g_malloc_n(conn->reader->capacity, field->width);
    field->sizes = g_new(SQLLEN, conn->reader->capacity);
    return odbc_check(conn,
                      SQLBindCol(conn->statement, number, field->c_type, field->data,
                                 (SQLLEN)field->width, field->sizes),
                      error);
}

static enum tm_status declare_cursor(struct odbc *conn, const char *select, struct tm_error *error)
{
    g_autofree char *sql =
        g_strconcat(conn->in_transaction ? "" : "BEGIN; ", conn->flavor->open_cursor, select, NULL);

    conn->reader->cursor = true;
    conn->reader->own_transaction = !conn->in_transaction;
    return odbc_run(conn, sql, NULL, error);
}

enum tm_status odbc_read_start(struct odbc *conn, const struct tm_read *read,
                               struct tm_error *error)
{
    odbc_read_end(conn);

    struct odbc_reader *reader = conn->reader = g_new(struct odbc_reader, 1);

    *reader = (struct odbc_reader){g_new0(struct field, read->column_count), read->column_count,
                                   .rows_left = odbc_limit_of(read->sql) ?: -1,
                                   .at_once = read->detach || conn->flavor->readers_block,
                                   .piece = g_string_new(NULL)};
    for (size_t i = 0; i < reader->count; i++)
        tm_column_copy(&reader->fields[i].column, read->columns[i]);
    lay_out(conn, reader, read->small);
    if (reader->rows_left > 0)
        ODBC_SET(conn, SQL_ATTR_MAX_ROWS, reader->rows_left);

    const enum tm_status status =
        odbc_check(conn, ODBC_SET(conn, SQL_ATTR_ROWS_FETCHED_PTR, &reader->fetched), error)
            ?: (conn->flavor->cursors ? declare_cursor : odbc_send)(conn, read->sql, error);

    if (status != TM_OK)
        odbc_read_end(conn);
    return status;
}

/* A cursor's block is held whole, long values and all, so it grows only while rows are short. */
static size_t next_block_rows(const struct odbc_reader *reader)
{
    if (!reader->cursor)
        return reader->capacity;

    const size_t rows = reader->fetched == 0
                            ? FIRST_BLOCK_ROWS
                            : MIN(BLOCK_BYTES / (reader->block_bytes / reader->fetched + 1),
                                  reader->block_rows * 8);

    return CLAMP(rows, 1, reader->capacity);
}

static enum tm_status fetch_block(struct odbc *conn, bool *done, struct tm_error *error)
{
    struct odbc_reader *reader = conn->reader;
    const size_t rows = next_block_rows(reader);

    if (rows != reader->block_rows)
        ODBC_SET(conn, SQL_ATTR_ROW_ARRAY_SIZE, rows);
    if (reader->cursor) {
        char sql[48];

        *done = reader->fetched < reader->block_rows;
        g_snprintf(sql, sizeof sql, "FETCH %zu FROM tidemark", rows);
        SQLFreeStmt(conn->statement, SQL_CLOSE);
        if (*done)
            return TM_OK;
        TM_TRY(odbc_send(conn, sql, error));
    }
    for (size_t i = 0; reader->block_rows == 0 && i < reader->count; i++)
        TM_TRY(bind_field(conn, i, error));
    reader->block_rows = rows;
    reader->fetched = reader->next = reader->block_bytes = 0;

    const SQLRETURN code = SQLFetch(conn->statement);
    const enum tm_status status = odbc_check(conn, code, error);

    *done = code == SQL_NO_DATA;
    /* A value that was cut shows in its size. */
    if (code == SQL_SUCCESS_WITH_INFO && status == TM_UNFIT &&
        strstr(error->message, "SQLSTATE 01004"))
        return TM_OK;
    return *done ? odbc_finish(conn, status, error) : status;
}

static enum tm_status put_pieces(struct odbc *conn, size_t index, GString *cells,
                                 struct tm_error *error)
{
    const struct odbc_reader *reader = conn->reader;
    const struct field *field = &reader->fields[index];
    GString *piece = reader->piece;
    bool null = false;

    if (field->width > 0 && !conn->flavor->cursors)
        return tm_fail(error, TM_STALE, "the column %s gave a value longer than its type allows",
                       field->column.name);
    if (reader->capacity > 1)
        TM_TRY(odbc_check(conn,
                          SQLSetPos(conn->statement, (SQLSETPOSIROW)reader->next + 1, SQL_POSITION,
                                    SQL_LOCK_NO_CHANGE),
                          error));
    piece->len = 0;
    TM_TRY(odbc_get(conn, index, field->c_type, piece, &null, error));
    if (!null)
        return odbc_put_cell(conn, &field->column, piece->str, piece->len, cells, error);
    tm_cell_put(cells, (struct tm_value){.kind = TM_NULL});
    return TM_OK;
}

static enum tm_status put_row(struct odbc *conn, GString *cells, struct tm_error *error)
{
    const struct odbc_reader *reader = conn->reader;

    for (size_t i = 0; i < reader->count; i++) {
        const struct field *field = &reader->fields[i];
        const SQLLEN size = field->width > 0 ? field->sizes[reader->next] : SQL_NO_TOTAL;

        if (size == SQL_NULL_DATA)
            tm_cell_put(cells, (struct tm_value){.kind = TM_NULL});
        else if (size < 0 || (size_t)size > field->room)
            TM_TRY(put_pieces(conn, i, cells, error));
        else
            TM_TRY(odbc_put_cell(conn, &field->column, field->data + reader->next * field->width,
                                 (size_t)size, cells, error));
    }
    return TM_OK;
}

static enum tm_status from_statement(void *context, struct tm_batch *batch, size_t limit,
                                     bool *done, struct tm_error *error)
{
    struct odbc *conn = context;
    struct odbc_reader *reader = conn->reader;

    while (batch->bytes->len < limit && !(*done = reader->rows_left == 0)) {
        if (conn->interrupted)
            return tm_fail(error, TM_RETRY, "interrupted");
        if (reader->next >= reader->fetched) {
            TM_TRY(fetch_block(conn, done, error));
            if (*done)
                break;
            continue;
        }

        const size_t row = tm_row_begin(batch);

        if (put_row(conn, batch->bytes, error) != TM_OK) {
            tm_row_abandon(batch, row);
            return error->status;
        }
        tm_row_end(batch, row);
        reader->block_bytes += batch->bytes->len - row;
        reader->next++;
        reader->rows_left -= reader->rows_left > 0;
    }
    return TM_OK;
}

enum tm_status odbc_read_next(struct odbc *conn, struct tm_batch *batch, size_t limit, bool *done,
                              struct tm_error *error)
{
    struct odbc_reader *reader = conn->reader;
    enum tm_status status;

    *done = false;
    if (reader->spool) {
        status = tm_rows_unspool(reader->spool, batch, limit, done, error);
    } else {
        status = from_statement(conn, batch, limit, done, error);
        if (status == TM_OK && !*done && reader->at_once)
            status = tm_rows_spool(&reader->spool, from_statement, conn, error);
    }
    if (status != TM_OK || *done)
        odbc_read_end(conn);
    *done &= status == TM_OK;
    return tm_blames_rows(status) ? (error->status = TM_FAILED) : status;
}
