// SPDX-License-Identifier: MIT
/* Streams the rows of a SELECT by binary COPY, in one round trip however many they are. */
#include "drivers/postgres/postgres.h"
#include "drivers/postgres/types.h"
#include "drivers/postgres/wire.h"

/* COPY data names no types. An empty run of the same SELECT does, and its locks keep them so. */
static enum tm_status send_read(struct pg_conn *conn, const char *select, struct tm_error *error)
{
    g_autofree char *sql = g_strconcat(
        PG_FIX_TEXT_FORMS "; SELECT * FROM (", select, "\n) AS q WHERE false; COPY (", select,
        "\n) TO STDOUT (FORMAT binary)", conn->in_transaction ? "; " PG_RESTORE_ZONE : "", NULL);

    return pg_send(conn, sql, error);
}

static enum tm_status check_types(const PGresult *types, const struct tm_read *read,
                                  struct tm_error *error)
{
    if ((size_t)PQnfields(types) != read->column_count)
        return tm_fail(error, TM_STALE, "the result no longer has %zu columns", read->column_count);
    for (size_t i = 0; i < read->column_count; i++)
        if (!pg_reads_as(types, (int)i, read->columns[i]))
            return pg_fail_stale(read->columns[i], error);
    return TM_OK;
}

enum tm_status pg_read_start(struct tm_conn *base, const struct tm_read *read,
                             struct tm_error *error)
{
    struct pg_conn *conn = pg_conn_of(base);
    g_autoptr(PGresult) types = NULL;

    TM_TRY(send_read(conn, read->sql, error));
    TM_TRY(pg_next(conn, PG_DESCRIBED, NULL, error));
    TM_TRY(pg_next(conn, PG_DESCRIBED, &types, error));
    /* The rows are on their way, and the connection is of no use until they have passed. */
    if (check_types(types, read, error) != TM_OK)
        return pg_abandon(conn, error);
    TM_TRY(pg_next(conn, PG_DESCRIBED, NULL, error));
    conn->read = read;
    conn->header_due = true;
    return TM_OK;
}

/* A message is one row or the trailer; the first has the header before that. */
static bool take_message(struct pg_conn *conn, struct tm_batch *batch, const char *data,
                         size_t size)
{
    if (conn->header_due) {
        if (size < PG_COPY_HEADER_SIZE || memcmp(data, PG_COPY_HEADER, PG_COPY_HEADER_SIZE) != 0)
            return false;
        data += PG_COPY_HEADER_SIZE;
        size -= PG_COPY_HEADER_SIZE;
        conn->header_due = false;
    }
    if (size == 2 && memcmp(data, "\377\377", 2) == 0)
        return true;
    return pg_decode_row(batch, data, size, conn->read->columns, conn->read->column_count,
                         conn->scratch);
}

enum tm_status pg_read_next(struct tm_conn *base, struct tm_batch *batch, size_t limit, bool *done,
                            struct tm_error *error)
{
    struct pg_conn *conn = pg_conn_of(base);

    *done = false;
    if (conn->interrupted)
        return pg_fail(conn, NULL, PG_DESCRIBED, error);
    do {
        char *data;
        const int size = PQgetCopyData(conn->link, &data, false);

        if (size == -1) {
            conn->read = NULL;
            TM_TRY(pg_finish(conn, PG_DESCRIBED, NULL, error));
            *done = true;
            return TM_OK;
        }
        if (size < 0)
            return pg_fail(conn, NULL, PG_DESCRIBED, error);

        const bool taken = take_message(conn, batch, data, (size_t)size);

        PQfreemem(data);
        if (!taken)
            return tm_fail(error, TM_RETRY, "the server sent a row that is not well formed");
    } while (batch->bytes->len < limit);
    return TM_OK;
}
