// SPDX-License-Identifier: MIT
/* Sends statements, takes their results, and keeps track of the transaction. */
#include "drivers/postgres/postgres.h"
#include "drivers/sql/statements.h"

/* At any stricter level, a snapshot could be older than the lock that a statement waited for. */
#define LEVEL "ISOLATION LEVEL READ COMMITTED"

const char *pg_opening(const struct pg_conn *conn)
{
    if (PQtransactionStatus(conn->link) != PQTRANS_IDLE)
        return NULL;
    if (conn->role == TM_TARGET)
        return conn->in_transaction ? "BEGIN " LEVEL : NULL;
    /* The statements of one request share a transaction, which ends with it even on failure. */
    return conn->in_transaction ? "BEGIN READ ONLY, " LEVEL : "SET TRANSACTION READ ONLY, " LEVEL;
}

enum tm_status pg_receipt_advance(struct tm_conn *base, const struct tm_receipt *receipt,
                                  unsigned lane, struct tm_error *error G_GNUC_UNUSED)
{
    pg_conn_of(base)->receipt_step = tm_sql_receipt_step(base, receipt, lane);
    return TM_OK;
}

enum tm_status pg_take_receipt(struct pg_conn *conn, PGresult *result, struct tm_error *error)
{
    const enum tm_status status = PQresultStatus(result) == PGRES_COMMAND_OK
                                      ? TM_OK
                                      : pg_fail(conn, result, PG_ASKING, error);

    TM_TRY(tm_sql_receipt_judge(status, status == TM_OK ? pg_affected(result) : 0, error));
    g_clear_pointer(&conn->receipt_step, g_free);
    return TM_OK;
}

/* After a step that failed, the rest of the request runs, but only up to a COPY. So it does not
 * reach the COMMIT that may follow one. */
static enum tm_status await_receipt(struct pg_conn *conn, bool opened, struct tm_error *error)
{
    g_autoptr(PGresult) result = PQgetResult(conn->link);

    if (opened && PQresultStatus(result) == PGRES_COMMAND_OK)
        return await_receipt(conn, false, error);
    return pg_take_receipt(conn, result, error) == TM_OK ? TM_OK : pg_abandon(conn, error);
}

enum tm_status pg_send(struct pg_conn *conn, const char *sql, struct tm_error *error)
{
    const char *opening = pg_opening(conn);
    g_autoptr(GString) request = g_string_new(NULL);

    if (opening)
        g_string_append_printf(request, "%s; ", opening);
    if (conn->receipt_step)
        g_string_append_printf(request, "%s; ", conn->receipt_step);
    if (conn->interrupted || !PQsendQuery(conn->link, g_string_append(request, sql)->str))
        return pg_fail(conn, NULL, PG_ASKING, error);
    return conn->receipt_step ? await_receipt(conn, opening != NULL, error) : TM_OK;
}

/* Gets past a COPY that nobody is going to serve. */
static bool skip_copy(PGconn *link, ExecStatusType state)
{
    char *data;
    int size;

    if (state == PGRES_COPY_IN)
        return PQputCopyEnd(link, "there is no data to copy") == 1;
    while ((size = PQgetCopyData(link, &data, false)) > 0)
        PQfreemem(data);
    return size == -1;
}

/* A COPY then fails as cancelled, which says nothing about the link. */
enum tm_status pg_abandon(struct pg_conn *conn, struct tm_error *error)
{
    if (error->status == TM_RETRY)
        return TM_RETRY;
    for (PGresult *result; (result = PQgetResult(conn->link));) {
        const ExecStatusType state = PQresultStatus(result);

        PQclear(result);
        if ((state == PGRES_COPY_IN || state == PGRES_COPY_OUT) && !skip_copy(conn->link, state))
            return pg_fail(conn, NULL, PG_ASKING, error);
    }
    return PQstatus(conn->link) == CONNECTION_OK ? error->status
                                                 : pg_fail(conn, NULL, PG_ASKING, error);
}

enum tm_status pg_finish(struct pg_conn *conn, enum pg_activity activity, PGresult **last,
                         struct tm_error *error)
{
    g_autoptr(PGresult) kept = NULL;
    enum tm_status status = TM_OK;

    for (PGresult *result; status != TM_RETRY && (result = PQgetResult(conn->link));) {
        const ExecStatusType state = PQresultStatus(result);

        PQclear(kept);
        kept = result;
        if (state == PGRES_COPY_IN || state == PGRES_COPY_OUT) {
            if (!skip_copy(conn->link, state))
                status = pg_fail(conn, NULL, activity, error);
        } else if (state == PGRES_FATAL_ERROR || state == PGRES_BAD_RESPONSE) {
            status = pg_fail(conn, result, activity, error);
        }
    }
    if (status == TM_OK && last)
        *last = g_steal_pointer(&kept);
    return status;
}

enum tm_status pg_next(struct pg_conn *conn, enum pg_activity activity, PGresult **result,
                       struct tm_error *error)
{
    for (;;) {
        g_autoptr(PGresult) next = PQgetResult(conn->link);

        switch (PQresultStatus(next)) {
        case PGRES_COMMAND_OK:
            continue;
        case PGRES_TUPLES_OK:
        case PGRES_COPY_IN:
        case PGRES_COPY_OUT:
            if (result)
                *result = g_steal_pointer(&next);
            return TM_OK;
        default:
            if (pg_fail(conn, next, activity, error) != TM_RETRY)
                pg_finish(conn, activity, NULL, error);
            return error->status;
        }
    }
}

enum tm_status pg_ask(struct pg_conn *conn, const char *sql, PGresult **results, size_t count,
                      struct tm_error *error)
{
    enum tm_status status = pg_send(conn, sql, error);

    memset(results, 0, count * sizeof *results);
    for (size_t i = 0; i < count && status == TM_OK; i++)
        status = pg_next(conn, PG_ASKING, &results[i], error);
    if (status == TM_OK)
        status = pg_finish(conn, PG_ASKING, NULL, error);
    for (size_t i = 0; i < count && status != TM_OK; i++)
        g_clear_pointer(&results[i], PQclear);
    return status;
}

bool pg_knows(struct pg_conn *conn, const char *lookup, const char *name)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(PGresult) result = NULL;
    struct tm_error error;

    g_string_printf(sql, "SELECT %s(", lookup);
    tm_sql_text(sql, &pg_dialect, name);
    g_string_append(sql, ") IS NOT NULL");
    if (pg_ask(conn, sql->str, &result, 1, &error) == TM_OK)
        return pg_flag(result, 0, 0);
    /* The caller cannot report it, and must not get to act on a guess. */
    if (error.status == TM_RETRY)
        pg_interrupt(&conn->base);
    return false;
}

enum tm_status pg_execute(struct tm_conn *base, const char *sql, int64_t *affected,
                          struct tm_error *error)
{
    struct pg_conn *conn = pg_conn_of(base);
    g_autoptr(PGresult) last = NULL;

    TM_TRY(pg_send(conn, sql, error));
    TM_TRY(pg_finish(conn, PG_CHANGING, &last, error));
    if (affected)
        *affected = pg_affected(last);
    return TM_OK;
}

enum tm_status pg_begin(struct tm_conn *base, struct tm_error *error)
{
    struct pg_conn *conn = pg_conn_of(base);

    conn->in_transaction = true;
    return conn->interrupted ? pg_fail(conn, NULL, PG_ASKING, error) : TM_OK;
}

static enum tm_status end_transaction(struct pg_conn *conn, const char *verb,
                                      struct tm_error *error)
{
    conn->in_transaction = false;
    g_clear_pointer(&conn->receipt_step, g_free);
    if (PQtransactionStatus(conn->link) == PQTRANS_IDLE && !conn->interrupted)
        return TM_OK;
    return pg_execute(&conn->base, verb, NULL, error);
}

enum tm_status pg_commit(struct tm_conn *base, struct tm_error *error)
{
    struct pg_conn *conn = pg_conn_of(base);
    /* The server would answer COMMIT by rolling back, with no error. */
    const bool failed = PQtransactionStatus(conn->link) == PQTRANS_INERROR;

    if (conn->receipt_step && !failed)
        TM_TRY(pg_execute(base, "", NULL, error));
    TM_TRY(end_transaction(conn, failed ? "ROLLBACK" : "COMMIT", error));
    return failed ? tm_fail(error, TM_FAILED, "the transaction had failed, and was rolled back")
                  : TM_OK;
}

enum tm_status pg_rollback(struct tm_conn *base, struct tm_error *error)
{
    return end_transaction(pg_conn_of(base), "ROLLBACK", error);
}
