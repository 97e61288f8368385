// SPDX-License-Identifier: MIT
/* Keeps receipts in a table of the target: one row for each lane of each stream. */
#include <inttypes.h>

#include "drivers/sql/statements.h"

static const struct tm_column wanted[] = {
    {.name = (char *)"stream", .engine = "", .kind = TM_TEXT, .max_chars = 32},
    {.name = (char *)"lane", .engine = "", .kind = TM_INT, .max = INT32_MAX},
    {.name = (char *)"owner", .engine = "", .kind = TM_TEXT, .max_chars = 32},
    {.name = (char *)"batch", .engine = "", .kind = TM_INT, .max = INT64_MAX},
};
enum {
    STREAM,
    LANE,
    OWNER,
    BATCH,
    COLUMNS,
    KEY_COLUMNS = 2,
};

static struct tm_relation receipts_of(const struct tm_receipt *receipt)
{
    return (struct tm_relation){receipt->table->schema, (char *)"_tidemark_receipts", NULL};
}

static GString *statement(const struct tm_conn *conn, const struct tm_receipt *receipt,
                          const char *verb)
{
    const struct tm_relation relation = receipts_of(receipt);
    GString *sql = g_string_new(verb);

    tm_sql_relation(sql, conn->dialect, &relation);
    return sql;
}

/* Names are written here in double quotes, since some engines fold the others to upper case. */
G_GNUC_PRINTF(3, 4)
static void append(GString *sql, const struct tm_conn *conn, const char *format, ...)
{
    const size_t start = sql->len;
    va_list arguments;

    va_start(arguments, format);
    g_string_append_vprintf(sql, format, arguments);
    va_end(arguments);
    g_strdelimit(sql->str + start, "\"", conn->dialect->quote);
}

static enum tm_status create(struct tm_conn *conn, const struct tm_relation *relation,
                             struct tm_error *error)
{
    g_autoptr(tm_table) table = tm_table_new(relation);
    g_autoptr(GString) sql = g_string_new(NULL);

    for (size_t i = 0; i < COLUMNS; i++) {
        struct tm_column *column = tm_table_add(table, wanted[i].name);

        column->native =
            conn->driver->choose_type(conn, &wanted[i], i < KEY_COLUMNS ? KEY_COLUMNS : 0);
        column->flags = TM_NOT_NULL;
        if (i < KEY_COLUMNS)
            g_array_append_val(table->key, i);
    }
    conn->driver->ddl(conn, &(struct tm_ddl){TM_CREATE_TABLE, table, 0}, sql);
    return conn->driver->execute(conn, sql->str, NULL, error);
}

static enum tm_status describe_or_create(struct tm_conn *conn, const struct tm_relation *relation,
                                         struct tm_table **table, struct tm_error *error)
{
    enum tm_status status = conn->driver->describe(conn, relation, table, error);
    struct tm_error ignored;

    if (status != TM_MISSING)
        return status;
    status = create(conn, relation, error);
    if (status == TM_OK || status == TM_RETRY)
        return status == TM_OK ? conn->driver->describe(conn, relation, table, error) : status;
    /* Another stream may have been quicker, and its table can take a moment to show. */
    for (int attempt = 0; attempt < (status == TM_DENIED ? 1 : 10); attempt++) {
        g_usleep((gulong)attempt * 20000);
        if (conn->driver->describe(conn, relation, table, &ignored) == TM_OK)
            return TM_OK;
    }
    return status;
}

static enum tm_status finish(struct tm_conn *conn, enum tm_status status, struct tm_error *error)
{
    struct tm_error second;

    if (status == TM_OK)
        return conn->driver->commit(conn, error);
    if (status != TM_RETRY && conn->driver->rollback(conn, &second) != TM_OK)
        return error->status = TM_RETRY;
    return status;
}

static enum tm_status read_locked(struct tm_conn *conn, const struct tm_table *table,
                                  struct tm_receipt *receipt, struct tm_error *error)
{
    const struct tm_column *columns[COLUMNS];
    g_autoptr(GString) sql = statement(conn, receipt, "UPDATE ");
    TM_AUTO_BATCH batch = tm_batch_new();
    struct tm_value row[COLUMNS];

    /* Taking the rows' locks waits out a commit that a plain read could overtake. */
    append(sql, conn, " SET \"batch\" = \"batch\" WHERE \"stream\" = '%s'", receipt->stream);
    TM_TRY(conn->driver->execute(conn, sql->str, NULL, error));

    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = tm_table_column(table, i);
    tm_sql_select(g_string_truncate(sql, 0), conn->dialect, &table->relation, columns, NULL,
                  COLUMNS);
    append(sql, conn, " WHERE \"stream\" = '%s'", receipt->stream);
    TM_TRY(tm_sql_read_all(conn, &(struct tm_read){sql->str, columns, COLUMNS, .small = true},
                           &batch, error));

    struct tm_rows rows = tm_batch_rows(&batch);

    for (const char *cells; (cells = tm_rows_next(&rows));) {
        tm_cells_read(cells, row, COLUMNS);
        if (row[LANE].kind != TM_INT || (uint64_t)row[LANE].integer >= TM_LANES ||
            row[OWNER].kind != TM_TEXT || row[BATCH].kind != TM_INT)
            continue;
        g_snprintf(receipt->owner, sizeof receipt->owner, "%.*s", (int)row[OWNER].size,
                   row[OWNER].bytes);
        receipt->batch[row[LANE].integer] = row[BATCH].integer;
    }
    return TM_OK;
}

enum tm_status tm_sql_receipt_read(struct tm_conn *conn, struct tm_receipt *receipt,
                                   struct tm_error *error)
{
    const struct tm_relation relation = receipts_of(receipt);
    g_autoptr(tm_table) table = NULL;

    *receipt = (struct tm_receipt){.table = receipt->table, .stream = receipt->stream};
    TM_TRY(describe_or_create(conn, &relation, &table, error));
    if (table->columns->len < COLUMNS) {
        tm_fail(error, TM_FAILED, "%s lacks some of its columns", relation.name);
        return tm_hint(error, "drop that table, and it is made again");
    }
    TM_TRY(conn->driver->begin(conn, error));
    return finish(conn, read_locked(conn, table, receipt, error), error);
}

static enum tm_status store(struct tm_conn *conn, const struct tm_receipt *receipt,
                            struct tm_error *error)
{
    g_autoptr(GString) update = statement(conn, receipt, "UPDATE ");
    g_autoptr(GString) insert = statement(conn, receipt, "INSERT INTO ");
    g_autoptr(GString) inserts = g_string_new(NULL);
    int64_t affected = 0;

    append(update, conn, " SET \"owner\" = '%s', \"batch\" = CASE \"lane\"", receipt->owner);
    append(insert, conn, " (\"stream\", \"lane\", \"owner\", \"batch\") VALUES");
    for (unsigned lane = 0; lane < TM_LANES; lane++) {
        g_string_append_printf(update, " WHEN %u THEN %" PRId64, lane, receipt->batch[lane]);
        /* Not every engine takes several rows in one VALUES. */
        g_string_append_printf(inserts, "%s ('%s', %u, '%s', %" PRId64 ");\n", insert->str,
                               receipt->stream, lane, receipt->owner, receipt->batch[lane]);
    }
    append(update, conn, " ELSE 0 END WHERE \"stream\" = '%s'", receipt->stream);
    TM_TRY(conn->driver->execute(conn, update->str, &affected, error));
    return affected > 0 ? TM_OK : conn->driver->execute(conn, inserts->str, NULL, error);
}

enum tm_status tm_sql_receipt_claim(struct tm_conn *conn, const struct tm_receipt *receipt,
                                    struct tm_error *error)
{
    TM_TRY(conn->driver->begin(conn, error));
    return finish(conn, store(conn, receipt, error), error);
}

char *tm_sql_receipt_step(const struct tm_conn *conn, const struct tm_receipt *receipt,
                          unsigned lane)
{
    GString *sql = statement(conn, receipt, "UPDATE ");

    append(sql, conn,
           " SET \"batch\" = %" PRId64 " WHERE \"stream\" = '%s' AND \"lane\" = %u"
           " AND \"owner\" = '%s' AND \"batch\" = %" PRId64,
           receipt->next, receipt->stream, lane, receipt->owner, receipt->batch[lane]);
    return g_string_free(sql, FALSE);
}

enum tm_status tm_sql_receipt_judge(enum tm_status status, int64_t affected, struct tm_error *error)
{
    if (status == TM_MISSING || (status == TM_OK && affected != 1))
        return tm_fail(error, TM_FENCED, "the receipt in the target is not the one last written");
    return tm_blames_rows(status) ? error->status = TM_FAILED : status;
}

enum tm_status tm_sql_receipt_advance(struct tm_conn *conn, const struct tm_receipt *receipt,
                                      unsigned lane, struct tm_error *error)
{
    g_autofree char *sql = tm_sql_receipt_step(conn, receipt, lane);
    int64_t affected = 0;
    const enum tm_status status = conn->driver->execute(conn, sql, &affected, error);

    return tm_sql_receipt_judge(status, affected, error);
}
