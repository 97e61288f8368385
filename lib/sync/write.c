// SPDX-License-Identifier: MIT
/* Writes rows, and finds those that the target refuses. */
#include "lib/sync/write.h"

#include "lib/sql/sql.h"

#define SAVEPOINT "SAVEPOINT tidemark"

static enum tm_status execute(const struct tm_writer *writer, const char *sql,
                              struct tm_error *error)
{
    return TM_CALL(writer->link, execute, sql, NULL, error);
}

enum tm_status tm_write_begin(const struct tm_writer *writer, const struct tm_intent *intent,
                              int64_t batch_before, struct tm_error *error)
{
    TM_TRY(TM_CALL(writer->link, begin, error));
    if (!writer->receipt)
        return TM_OK;

    struct tm_receipt receipt = *writer->receipt;

    receipt.batch[intent->lane] = batch_before;
    receipt.next = intent->batch;
    return TM_CALL(writer->link, receipt_advance, &receipt, (unsigned)intent->lane, error);
}

static enum tm_status check_cleared(const struct tm_writer *writer, const char *condition,
                                    struct tm_error *error)
{
    const struct tm_dialect *dialect = writer->link->conn->dialect;
    const struct tm_relation *table = &writer->plan->target->relation;
    g_autoptr(GString) sql = g_string_new("SELECT 1 FROM ");
    int64_t left = 0;

    tm_sql_relation(sql, dialect, table);
    g_string_append_printf(sql, " WHERE (%s) AND ", condition);
    tm_sql_policed(sql, dialect, table);
    tm_sql_limit(sql, dialect, 1);
    TM_TRY(TM_CALL_LONG(writer->link, execute, sql->str, &left, error));
    if (left == 0)
        return TM_OK;
    tm_sql_fail_by_policy(error);
    return error->status = TM_FAILED;
}

enum tm_status tm_write_clear(const struct tm_writer *writer, const char *condition,
                              struct tm_error *error)
{
    const struct tm_conn *conn = writer->link->conn;
    g_autoptr(GString) sql = g_string_new("DELETE FROM ");

    if (conn->driver->gathers)
        return TM_CALL(writer->link, clear, writer->plan->target, condition, error);
    tm_sql_relation(sql, conn->dialect, &writer->plan->target->relation);
    g_string_append_printf(sql, " WHERE %s", condition);
    TM_TRY(TM_CALL_LONG(writer->link, execute, sql->str, NULL, error));
    return conn->dialect->policed ? check_cleared(writer, condition, error) : TM_OK;
}

enum tm_status tm_write_commit(const struct tm_writer *writer, struct tm_error *error)
{
    return TM_CALL(writer->link, commit, error);
}

static struct tm_write write_of(const struct tm_writer *writer, const struct tm_parcel *parcel,
                                struct tm_rows rows)
{
    return (struct tm_write){.action = parcel->hopeful ? TM_INSERT : parcel->action,
                             .table = writer->plan->target,
                             .columns = tm_columns_of(parcel->columns),
                             .column_count = parcel->columns->len,
                             .key_count = writer->plan->key_count,
                             .rows = rows};
}

static enum tm_status write_rows(const struct tm_writer *writer, struct tm_write write,
                                 struct tm_error *error)
{
    if (write.action == TM_UPDATE && write.column_count == write.key_count)
        return TM_OK;
    return TM_CALL(writer->link, write, &write, error);
}

/* After a refusal of the rows, the transaction is as it was before. */
static enum tm_status attempt(const struct tm_writer *writer, const struct tm_parcel *parcel,
                              struct tm_rows rows, struct tm_error *error)
{
    const struct tm_dialect *dialect = writer->link->conn->dialect;
    const bool own = dialect->savepoint.set != NULL;
    const char *release = own ? dialect->savepoint.release : "RELEASE " SAVEPOINT;
    const char *undo =
        own ? dialect->savepoint.undo : "ROLLBACK TO " SAVEPOINT "; RELEASE " SAVEPOINT;
    struct tm_error refusal;

    TM_TRY(execute(writer, own ? dialect->savepoint.set : SAVEPOINT, error));

    const enum tm_status status = write_rows(writer, write_of(writer, parcel, rows), &refusal);

    if (tm_blames_rows(status) || (status == TM_OK && release))
        TM_TRY(execute(writer, status == TM_OK ? release : undo, error));
    if (status != TM_OK)
        *error = refusal;
    return status;
}

/* The rows of a parcel that are yet to be written or set aside. */
struct search {
    struct tm_item **items;
    struct tm_rows rows;
    size_t suspects; /* The target refuses that many of the first; 0 if none are known to be. */
    size_t culprit;  /* Which of them it has named, counted from 1; or 0. */
    size_t taken;    /* By the target, since it last refused a row. */
};

/* Among suspects: up to the culprit, then the culprit alone, or else half of them. */
static size_t next_size(const struct search *search, size_t stride)
{
    if (search->suspects == 0)
        return stride > 0 ? MAX(stride, search->taken) : search->rows.count;
    if (search->culprit > 0 && search->culprit <= search->suspects)
        return MAX(search->culprit - 1, 1);
    return (search->suspects + 1) / 2;
}

static void pass(struct search *search, size_t count)
{
    tm_rows_take(&search->rows, count);
    search->items += count;
    search->taken += count;
    search->suspects -= MIN(count, search->suspects);
    search->culprit -= MIN(count, search->culprit);
}

/* A key that is there after all calls for the real action, and is no refusal. */
static bool loses_hope(struct tm_parcel *parcel, enum tm_status status)
{
    if (!parcel->hopeful || status != TM_CONFLICT)
        return false;
    parcel->hopeful = false;
    parcel->conflicted = true;
    return true;
}

/* Only a row that has been refused alone is set aside. */
static enum tm_status search_on(const struct tm_writer *writer, struct tm_parcel *parcel,
                                struct search *search, struct tm_error *error)
{
    const struct tm_rows tried =
        tm_rows_take((struct tm_rows[]){search->rows}, next_size(search, parcel->stride));
    const enum tm_status status = attempt(writer, parcel, tried, error);

    if (status == TM_OK) {
        pass(search, tried.count);
    } else if (loses_hope(parcel, status)) {
        search->suspects = search->culprit = 0;
    } else if (!tm_blames_rows(status)) {
        return status;
    } else if (tried.count > 1) {
        search->suspects = tried.count;
        search->culprit = error->row;
    } else {
        tm_parcel_set_aside(parcel, search->items[0],
                            (struct tm_refusal){error->message, NULL, status != TM_UNFIT});
        pass(search, 1);
        parcel->stride = (MIN(parcel->stride, 4 * search->taken) + search->taken) / 2 + 1;
        search->suspects = search->culprit = search->taken = 0;
    }
    return TM_OK;
}

static enum tm_status write_carefully(const struct tm_writer *writer, struct tm_parcel *parcel,
                                      struct search search, struct tm_error *error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();

    for (size_t i = 0; i < parcel->items->len; i++)
        if (tm_parcel_item(parcel, i)->fate == TM_SEND)
            g_ptr_array_add(items, tm_parcel_item(parcel, i));
    search.items = (struct tm_item **)items->pdata;
    search.rows = tm_batch_rows(&parcel->rows);
    while (search.rows.count > 0 && parcel->set_aside <= parcel->room)
        TM_TRY(search_on(writer, parcel, &search, error));
    for (size_t i = 0; i < search.rows.count; i++)
        search.items[i]->fate = TM_UNDONE;
    if (search.taken == items->len)
        parcel->stride = 0;
    else
        tm_parcel_encode(parcel, writer->plan);
    return TM_OK;
}

enum tm_status tm_write_within(const struct tm_writer *writer, struct tm_parcel *parcel,
                               struct tm_error *error)
{
    if (writer->link->conn->driver->gathers)
        return write_rows(writer, write_of(writer, parcel, tm_batch_rows(&parcel->rows)), error);
    return write_carefully(writer, parcel, (struct search){0}, error);
}

static enum tm_status write_at_once(const struct tm_writer *writer, struct tm_parcel *parcel,
                                    struct tm_error *error)
{
    struct tm_write write = write_of(writer, parcel, tm_batch_rows(&parcel->rows));

    write.last = true;
    TM_TRY(tm_write_begin(writer, &parcel->intent, parcel->batch_before, error));
    TM_TRY(write_rows(writer, write, error));
    return tm_write_commit(writer, error);
}

enum tm_status tm_write_alone(const struct tm_writer *writer, struct tm_parcel *parcel,
                              struct tm_error *error)
{
    const char *check_at_once = writer->link->conn->dialect->check_at_once;
    struct search search = {0};

    if (parcel->stride == 0) {
        const enum tm_status status = write_at_once(writer, parcel, error);

        if (!tm_blames_rows(status))
            return status;
        if (!loses_hope(parcel, status))
            search = (struct search){.suspects = parcel->rows.rows, .culprit = error->row};
        TM_TRY(TM_CALL(writer->link, rollback, error));
    }
    TM_TRY(tm_write_begin(writer, &parcel->intent, parcel->batch_before, error));
    if (check_at_once)
        TM_TRY(execute(writer, check_at_once, error));
    TM_TRY(write_carefully(writer, parcel, search, error));
    TM_TRY(tm_intent_store(writer->db, parcel->intent.number, &parcel->intent, 1, parcel->edits,
                           error));
    return tm_write_commit(writer, error);
}
