// SPDX-License-Identifier: MIT
/* Lists the statements and transactions that may still commit rows.
 *
 * A statement takes its time stamp when it starts, but InnoDB hears of it only once it has its
 * table locks. So the process list is read first and innodb_trx second. The latter is a cache,
 * refreshed only when nobody has read it for 100 ms: a listing is fresh if it shows the very
 * statement that asks for it. */
#include <inttypes.h>

#include "drivers/mysql/operations.h"
#include "lib/value/datetime.h"

enum {
    QUIET_US = 103000,
    ATTEMPTS = 3,
};

/* Ids from here up are made up for transactions that have not written, as is 0. */
#define FIRST_UNREAL_ID (UINT64_C(1) << 48)
#define NOW_US "TIMESTAMPDIFF(MICROSECOND, '2000-01-01', UTC_TIMESTAMP(6))"
#define TURN "'tidemark.innodb_trx'"

/* The results, and their columns. */
enum {
    SESSIONS,
    TRANSACTIONS,
    CLOCK
};
enum {
    SESSION_ID,
    SESSION_APPLIES,
    SESSION_BEGAN,
    SESSION_STATEMENT
};
enum {
    TRX_SESSION,
    TRX_ID,
    TRX_STARTED,
    TRX_READ_ONLY,
    TRX_IS_PROOF
};
enum {
    CLOCK_NOW,
    CLOCK_ZONE,
    CLOCK_READ_ONLY
};

static const char no_privilege[] =
    "the account cannot see other sessions: GRANT PROCESS ON *.* to it";
static const char replica[] = "the server is a replica, which does not show the primary's "
                              "transactions: read from the primary";

static const char clock_query[] = "SELECT " NOW_US ", TIMESTAMPDIFF(MICROSECOND, UTC_TIMESTAMP(), "
                                  "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone)), "
                                  "@@global.read_only NOT IN ('0', 'OFF')";

/* When this process last read each server's cache. Servers that share a slot only wait longer. */
static _Atomic int64_t *last_read_us(const struct tm_mysql *my)
{
    static _Atomic int64_t slots[256];
    g_autofree char *server = tm_mysql_address_server(&my->address);

    return &slots[g_str_hash(server) % G_N_ELEMENTS(slots)];
}

/* All of Tidemark's connections to a server take turns under one named lock, so none spoils the
 * quiet that another is waiting out. The wait is on the server, where a stalled client cannot
 * prolong it. MySQL does not number statements, so there the second of its start and its text must
 * do. */
static char *listing_query(const struct tm_mysql *my, int64_t wait_us)
{
    static const char *const statement[] = {
        "(UNIX_TIMESTAMP() - time - 1) * 1000000, CONCAT(UNIX_TIMESTAMP() - time, '.', "
        "CRC32(COALESCE(info, '')))",
        "FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000 - time_ms * 1000) - 1000, query_id"};
    g_autofree char *nonce = g_uuid_string_random();

    return g_strdup_printf(
        "DO GET_LOCK(" TURN ", 2); DO SLEEP(%" PRId64 " / 1e6); "
        "SELECT id, user = 'system user', %s FROM information_schema.processlist "
        "WHERE (command <> 'Sleep' OR user = 'system user') AND command <> 'Daemon' AND command "
        "NOT LIKE 'Binlog Dump%%' "
        "AND user <> 'unauthenticated user' AND id <> CONNECTION_ID() "
        "AND NOT IS_USED_LOCK(CONCAT('" TM_MYSQL_SOURCE_LOCK "', id)) <=> id; "
        "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT; "
        "SELECT trx_mysql_thread_id, trx_id, TO_SECONDS(trx_started), trx_is_read_only, "
        "trx_mysql_thread_id = CONNECTION_ID() AND trx_query LIKE '%%%s%%' "
        "FROM information_schema.innodb_trx; "
        "COMMIT; DO RELEASE_LOCK(" TURN "); %s",
        wait_us, statement[my->mariadb], nonce, clock_query);
}

static struct tm_work *entry_of(GArray *work, const char *owner)
{
    for (unsigned i = 0; *owner && i < work->len; i++)
        if (g_str_equal(g_array_index(work, struct tm_work, i).owner, owner))
            return &g_array_index(work, struct tm_work, i);

    struct tm_work entry = {0};

    g_strlcpy(entry.owner, owner, sizeof entry.owner);
    g_array_append_val(work, entry);
    return &g_array_index(work, struct tm_work, work->len - 1);
}

static void add_statements(struct tm_listing *listing, MYSQL_RES *sessions)
{
    for (MYSQL_ROW row; (row = mysql_fetch_row(sessions));) {
        if (tm_mysql_number(row[SESSION_APPLIES])) {
            listing->blind = replica;
            continue;
        }

        struct tm_work *work = entry_of(listing->work, row[SESSION_ID]);

        g_snprintf(work->id, sizeof work->id, "s%s", row[SESSION_STATEMENT]);
        work->began_us = tm_mysql_number(row[SESSION_BEGAN]) - TM_EPOCH_US;
    }
}

/* The start of the transaction that asked, or 0 if the cache is older than that. */
static int64_t find_proof(MYSQL_RES *transactions)
{
    int64_t started_s = 0;

    for (MYSQL_ROW row; (row = mysql_fetch_row(transactions));)
        if (tm_mysql_number(row[TRX_IS_PROOF]))
            started_s = tm_mysql_number(row[TRX_STARTED]);
    mysql_data_seek(transactions, 0);
    return started_s;
}

/* Once a transaction has written, its first statement may be over, and with it any trace of how
 * long it waited for a lock before InnoDB saw it. Before that, only the running statement counts.
 * Starts are in whole seconds of an unnamed zone, so they are taken relative to our own. */
static void add_transaction(struct tm_listing *listing, MYSQL_ROW row, int64_t own_start_s)
{
    const uint64_t id = g_ascii_strtoull(row[TRX_ID], NULL, 10);
    const bool has_written = id != 0 && id < FIRST_UNREAL_ID;
    const bool has_owner = tm_mysql_number(row[TRX_SESSION]) != 0;

    if (tm_mysql_number(row[TRX_READ_ONLY]) || (!has_owner && !has_written))
        return;

    struct tm_work *work = entry_of(listing->work, has_owner ? row[TRX_SESSION] : "");
    const int64_t age_s = MAX(own_start_s - tm_mysql_number(row[TRX_STARTED]), 0);
    const int64_t began_us = listing->now_us - (age_s + 1) * TM_SECOND_US;

    g_snprintf(work->id, sizeof work->id, "%c%s", has_written ? 'w' : 'r',
               row[has_written ? TRX_ID : TRX_STARTED]);
    work->conclusive = has_written;
    if (has_written || own_start_s == 0)
        work->began_us = 0;
    else if (work->began_us == 0 || began_us < work->began_us)
        work->began_us = began_us;
}

static void note_clock(struct tm_listing *listing, MYSQL_RES *clock)
{
    MYSQL_ROW row = mysql_fetch_row(clock);

    listing->now_us = tm_mysql_number(row[CLOCK_NOW]);
    listing->zone_us = tm_mysql_number(row[CLOCK_ZONE]);
    listing->blind = tm_mysql_number(row[CLOCK_READ_ONLY]) ? replica : NULL;
}

static enum tm_status list_once(struct tm_mysql *my, int64_t wait_us, struct tm_listing *listing,
                                struct tm_error *error)
{
    g_autoptr(GPtrArray) results = tm_mysql_results_new();
    g_autofree char *sql = listing_query(my, wait_us);
    const enum tm_status status = tm_mysql_run(my, sql, results, error);
    struct tm_error second;

    if (status != TM_OK) {
        if (status != TM_RETRY &&
            tm_mysql_run(my, "COMMIT; DO RELEASE_LOCK(" TURN ")", NULL, &second) != TM_OK)
            return error->status = TM_RETRY;
        return status;
    }

    const int64_t own_start_s = find_proof(results->pdata[TRANSACTIONS]);

    g_array_set_size(listing->work, 0);
    listing->stale = own_start_s == 0;
    note_clock(listing, results->pdata[CLOCK]);
    add_statements(listing, results->pdata[SESSIONS]);
    for (MYSQL_ROW row; (row = mysql_fetch_row(results->pdata[TRANSACTIONS]));)
        add_transaction(listing, row, own_start_s);
    return TM_OK;
}

static enum tm_status list_blindly(struct tm_mysql *my, struct tm_listing *listing,
                                   struct tm_error *error)
{
    g_autoptr(GPtrArray) results = tm_mysql_results_new();

    TM_TRY(tm_mysql_run(my, clock_query, results, error));
    note_clock(listing, results->pdata[0]);
    listing->stale = false;
    listing->blind = no_privilege;
    return TM_OK;
}

enum tm_status tm_mysql_list_work(struct tm_conn *conn, struct tm_listing *listing,
                                  struct tm_error *error)
{
    struct tm_mysql *my = tm_mysql_of(conn);
    _Atomic int64_t *last_us = last_read_us(my);
    int64_t wait_us = CLAMP(*last_us + QUIET_US - g_get_monotonic_time(), 0, QUIET_US);

    /* A session keeps the global privileges that it started with, so a refusal is final. */
    for (int attempt = 1; !my->cannot_list; attempt++, wait_us = QUIET_US) {
        const enum tm_status status = list_once(my, wait_us, listing, error);

        my->cannot_list = status == TM_DENIED;
        if (my->cannot_list)
            break;
        *last_us = g_get_monotonic_time();
        if (status != TM_OK || !listing->stale || attempt == ATTEMPTS)
            return status;
    }
    return list_blindly(my, listing, error);
}
