// SPDX-License-Identifier: MIT
/* Sends statements and collects their results. */
#include "drivers/mysql/session.h"

#include <errmsg.h>
#include <errno.h>
#include <poll.h>

#include "drivers/sql/statements.h"

/* The settings are repeated because a user's before_sql may have changed them. */
static const char begin[] = TM_MYSQL_SETTINGS "; BEGIN; ";
#define BEGIN_STATEMENTS 2

static void free_result(void *result)
{
    mysql_free_result(result);
}

GPtrArray *tm_mysql_results_new(void)
{
    return g_ptr_array_new_with_free_func(free_result);
}

size_t tm_mysql_room(const struct tm_mysql *my)
{
    return my->max_packet - sizeof begin - (my->receipt_step ? strlen(my->receipt_step) : 0) - 16;
}

/* The server answers a statement that is too long by closing the connection. */
static enum tm_status check_sendable(const struct tm_mysql *my, size_t size, struct tm_error *error)
{
    if (my->interrupted)
        return tm_mysql_fail(my, CR_SERVER_LOST, "", error);
    if (size <= tm_mysql_room(my))
        return TM_OK;
    tm_fail(error, TM_FAILED, "a statement of %zu bytes is beyond max_allowed_packet", size);
    return tm_hint(error, "raise max_allowed_packet on the server");
}

static bool reply_starts(const struct tm_mysql *my)
{
    struct pollfd wait = {.fd = my->socket, .events = POLLIN};
    int ready;

    if (my->patience_ms == 0)
        return true;
    do
        ready = poll(&wait, 1, my->patience_ms);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static bool take_result(struct tm_mysql *my, GPtrArray *results)
{
    if (mysql_field_count(my->handle) == 0) {
        my->affected = (int64_t)mysql_affected_rows(my->handle);
        return true;
    }

    MYSQL_RES *result = results ? mysql_store_result(my->handle) : mysql_use_result(my->handle);

    if (!result)
        return false;
    if (results) {
        g_ptr_array_add(results, result);
        return true;
    }
    while (mysql_fetch_row(result))
        continue;

    const bool whole = mysql_errno(my->handle) == 0;

    mysql_free_result(result);
    return whole;
}

/* Takes the results up to that of the receipt's step. `next` is as from mysql_next_result(). */
static enum tm_status await_receipt(struct tm_mysql *my, int statements_before, int *next,
                                    struct tm_error *error)
{
    for (; statements_before > 0 && *next == 0; statements_before--)
        *next = mysql_next_result(my->handle);
    TM_TRY(tm_sql_receipt_judge(*next == 0 ? TM_OK : tm_mysql_failed(my, error),
                                (int64_t)mysql_affected_rows(my->handle), error));
    g_clear_pointer(&my->receipt_step, g_free);
    return TM_OK;
}

enum tm_status tm_mysql_run(struct tm_mysql *my, const char *sql, GPtrArray *results,
                            struct tm_error *error)
{
    TM_TRY(check_sendable(my, strlen(sql), error));

    const bool opens = my->begin_due;
    const char *step = my->receipt_step;
    g_autofree char *joined =
        opens || step ? g_strconcat(opens ? begin : "", step ?: "", step ? "; " : "", sql, NULL)
                      : NULL;
    const char *text = joined ? joined : sql;

    my->begin_due = false;
    if (mysql_send_query(my->handle, text, strlen(text)) != 0)
        return tm_mysql_failed(my, error);
    if (!reply_starts(my))
        return tm_mysql_fail(my, CR_SERVER_LOST, "the server does not answer", error);

    int next = mysql_read_query_result(my->handle) != 0;
    const enum tm_status status =
        step ? await_receipt(my, opens ? BEGIN_STATEMENTS : 0, &next, error) : TM_OK;

    while (next == 0)
        next =
            take_result(my, status == TM_OK ? results : NULL) ? mysql_next_result(my->handle) : 1;
    return status != TM_OK || next < 0 ? status : tm_mysql_failed(my, error);
}

enum tm_status tm_mysql_make_ready(struct tm_mysql *my, size_t size, struct tm_error *error)
{
    TM_TRY(check_sendable(my, size, error));
    return my->begin_due || my->receipt_step ? tm_mysql_run(my, "DO 0", NULL, error) : TM_OK;
}
