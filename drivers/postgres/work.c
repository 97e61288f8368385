// SPDX-License-Identifier: MIT
/* Lists the transactions that may still commit rows. No privilege is needed. */
#include "drivers/postgres/postgres.h"
#include "lib/value/datetime.h"

#define UNIX_US(instant) "(extract(epoch FROM " instant ") * 1000000)::int8"

/* Every transaction locks its own virtual id from its start, before it has written anything.
 * Autovacuum has no user. The times are hidden where the session is another role's. */
#define RUNNING                                                                                    \
    "SELECT l.pid, l.virtualxid, " UNIX_US(                                                        \
        "CASE WHEN a.xact_start IS NOT NULL THEN "                                                 \
        "least(a.xact_start, a.query_start) END") " FROM pg_lock_status() l JOIN "                 \
                                                  "pg_stat_get_activity(NULL) a ON a.pid = l.pid " \
                                                  "WHERE l.locktype = 'virtualxid' AND l.mode = "  \
                                                  "'ExclusiveLock' AND l.granted "                 \
                                                  "AND l.pid <> pg_backend_pid() AND a.usesysid "  \
                                                  "IS NOT NULL "                                   \
                                                  "AND a.datid = (SELECT oid FROM pg_database "    \
                                                  "WHERE datname = current_database()) "           \
                                                  "AND a.application_name IS DISTINCT FROM "       \
                                                  "'" PG_SOURCE_NAME "'"

#define PREPARED                                                                                   \
    "SELECT NULL, transaction, NULL FROM pg_prepared_xact() "                                      \
    "WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"

#define CLOCK                                                                                      \
    "SELECT " UNIX_US("clock_timestamp()") ", extract(timezone FROM now())::int8, "                \
                                           "pg_is_in_recovery()"

static void add_work(GArray *list, const PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++) {
        struct tm_work work = {0};

        g_strlcpy(work.owner, PQgetvalue(result, row, 0), sizeof work.owner);
        g_strlcpy(work.id, PQgetvalue(result, row, 1), sizeof work.id);
        if (!PQgetisnull(result, row, 2))
            work.began_us = pg_number(result, row, 2) - TM_EPOCH_US;
        g_array_append_val(list, work);
    }
}

enum tm_status pg_list_work(struct tm_conn *base, struct tm_listing *listing,
                            struct tm_error *error)
{
    PGresult *results[3];

    /* A transaction shows as prepared before it gives up its virtual id. In this order, which only
     * separate statements ensure, it may be listed twice but cannot be missed. */
    TM_TRY(pg_ask(pg_conn_of(base), RUNNING "; " PREPARED "; " CLOCK, results, 3, error));
    listing->now_us = pg_number(results[2], 0, 0) - TM_EPOCH_US;
    listing->zone_us = pg_number(results[2], 0, 1) * TM_SECOND_US;
    listing->stale = false;
    listing->blind = NULL;
    if (pg_flag(results[2], 0, 2)) {
        listing->blind = "a standby does not show the primary's open transactions; read from the "
                         "primary, or set lookback above the longest of them";
    } else {
        add_work(listing->work, results[0]);
        add_work(listing->work, results[1]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
        PQclear(results[i]);
    return TM_OK;
}
