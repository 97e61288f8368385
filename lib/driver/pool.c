// SPDX-License-Identifier: MIT
/* Opens, shares, times and closes connections. */
#include "lib/driver/pool.h"

#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/shared.h"
#include "lib/sql/sql.h"

/* For this long, those who want a database that could not be reached get the same answer. */
#define FAILURE_STANDS_US (500 * TM_MILLISECOND)
/* Lanes mostly wait, for the network and for commits, so there may be more of them than cores. */
#define FEWEST_LANES 3U

struct tm_pool *tm_pool_new(struct tm_config *config, const struct tm_connection *connection)
{
    struct tm_pool *pool = tm_shared_new(sizeof(struct tm_pool));

    pool->config = tm_config_ref(config);
    pool->connection = connection;
    pool->max_writers = connection->driver->max_writers;
    pool->lanes = CLAMP(g_get_num_processors(), FEWEST_LANES, TM_LANES);
    pool->idle = g_ptr_array_new();
    pool->busy = g_ptr_array_new();
    pool->listing.work = g_array_new(FALSE, TRUE, sizeof(struct tm_work));
    pool->first_seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_mutex_init(&pool->ddl_mutex, NULL);
    pthread_mutex_init(&pool->tables_mutex, NULL);
    pthread_mutex_init(&pool->listing_mutex, NULL);
    return pool;
}

static void close_link(struct tm_link *link)
{
    link->conn->driver->close(link->conn);
    g_free(link);
}

static void clear_pool(void *box)
{
    struct tm_pool *pool = box;

    for (unsigned i = 0; i < pool->idle->len; i++)
        close_link(pool->idle->pdata[i]);
    g_ptr_array_unref(pool->idle);
    g_ptr_array_unref(pool->busy);
    g_array_unref(pool->listing.work);
    g_hash_table_unref(pool->first_seen);
    pthread_mutex_destroy(&pool->mutex);
    g_clear_pointer(&pool->tables, g_array_unref);
    pthread_mutex_destroy(&pool->ddl_mutex);
    pthread_mutex_destroy(&pool->tables_mutex);
    pthread_mutex_destroy(&pool->listing_mutex);
    tm_config_unref(pool->config);
}

struct tm_pool *tm_pool_ref(struct tm_pool *pool)
{
    return tm_shared_ref(pool);
}

void tm_pool_unref(struct tm_pool *pool)
{
    tm_shared_unref(pool, clear_pool);
}

bool tm_pool_reserve(struct tm_pool *pool, enum tm_role role, int64_t spare)
{
    TM_LOCKED(&pool->mutex);

    if (pool->reserved > 0 &&
        pool->reserved + spare >= (pool->failed_us ? 2 : pool->connection->max_connections))
        return false;
    if (role == TM_TARGET && pool->writers > 0 &&
        ((pool->max_writers > 0 && pool->writers >= pool->max_writers) || pool->failed_us))
        return false;
    pool->reserved++;
    pool->writers += role == TM_TARGET;
    return true;
}

void tm_pool_unreserve(struct tm_pool *pool, enum tm_role role)
{
    TM_LOCKED(&pool->mutex);

    pool->reserved--;
    pool->writers -= role == TM_TARGET;
}

/* An idle link of this role, or else one of the other that must make room for it. */
static struct tm_link *take_idle(struct tm_pool *pool, enum tm_role role)
{
    TM_LOCKED(&pool->mutex);

    for (unsigned i = pool->idle->len; i-- > 0;)
        if (((struct tm_link *)pool->idle->pdata[i])->role == role)
            return g_ptr_array_remove_index(pool->idle, i);
    if (pool->idle->len > 0 && pool->idle->len + MAX(pool->busy->len + 1, pool->reserved) >
                                   pool->connection->max_connections)
        return g_ptr_array_remove_index(pool->idle, 0);
    return NULL;
}

static bool failed_just_now(struct tm_pool *pool, struct tm_error *error)
{
    TM_LOCKED(&pool->mutex);

    if (pool->failed_us == 0 || g_get_monotonic_time() - pool->failed_us > FAILURE_STANDS_US)
        return false;
    *error = pool->failure;
    return true;
}

static struct tm_link *open_link(struct tm_pool *pool, enum tm_role role, struct tm_error *error)
{
    const struct tm_connection *connection = pool->connection;
    struct tm_conn *conn = NULL;

    if (failed_just_now(pool, error))
        return NULL;

    const enum tm_status status =
        connection->driver->open(&connection->endpoint, role, &conn, error);
    TM_LOCKED(&pool->mutex);

    pool->failed_us = status == TM_RETRY ? g_get_monotonic_time() : 0;
    if (status != TM_OK) {
        error->status = status == TM_RETRY ? TM_RETRY : TM_FAILED;
        tm_context(error, "cannot connect to %s", connection->name);
        pool->failure = *error;
        return NULL;
    }

    struct tm_link *link = g_new0(struct tm_link, 1);

    pool->max_writers = conn->driver->max_writers;
    link->conn = conn;
    link->pool = pool;
    link->role = role;
    return link;
}

enum tm_status tm_pool_take(struct tm_pool *pool, enum tm_role role,
                            const _Atomic enum tm_ending *ending, struct tm_link **link,
                            struct tm_error *error)
{
    if (*link && !(*link)->broken && !(*link)->interrupted)
        return TM_OK;
    tm_pool_give(link);
    while ((*link = take_idle(pool, role)) &&
           ((*link)->role != role || !(*link)->conn->driver->alive((*link)->conn)))
        close_link(*link);
    if (!*link && !(*link = open_link(pool, role, error)))
        return error->status;

    TM_LOCKED(&pool->mutex);

    (*link)->ending = ending;
    g_ptr_array_add(pool->busy, *link);
    return TM_OK;
}

void tm_pool_give(struct tm_link **link)
{
    struct tm_link *given = g_steal_pointer(link);

    if (!given)
        return;

    struct tm_pool *pool = given->pool;

    pthread_mutex_lock(&pool->mutex);
    const bool keep = !given->broken && !given->interrupted;
    g_ptr_array_remove_fast(pool->busy, given);
    if (keep)
        g_ptr_array_add(pool->idle, given);
    pthread_mutex_unlock(&pool->mutex);
    if (!keep)
        close_link(given);
}

bool tm_pool_patrol(struct tm_pool *pool)
{
    const int64_t now_us = g_get_monotonic_time();
    TM_LOCKED(&pool->mutex);

    for (unsigned i = 0; i < pool->busy->len; i++) {
        struct tm_link *link = pool->busy->pdata[i];
        const int64_t deadline_us = link->deadline_us;

        if (deadline_us != 0 && !link->interrupted &&
            (now_us > deadline_us || *link->ending == TM_ABORT)) {
            link->interrupted = true;
            link->conn->driver->interrupt(link->conn);
        }
    }
    return pool->reserved > 0;
}

void tm_link_enter(struct tm_link *link, int64_t limit_us)
{
    link->deadline_us = g_get_monotonic_time() + limit_us;
}

enum tm_status tm_link_leave(struct tm_link *link, enum tm_status status, struct tm_error *error)
{
    link->deadline_us = 0;
    link->broken |= status == TM_RETRY;
    if (status == TM_OK || !link->interrupted)
        return status;
    link->broken = true;
    if (*link->ending == TM_ABORT)
        return tm_fail(error, TM_CANCELLED, "interrupted");
    tm_fail(error, TM_RETRY, "%s gave no answer within its statement_timeout",
            link->pool->connection->name);
    return tm_hint(
        error,
        "look for a lock that is held or an index that is missing, or raise statement_timeout");
}

enum tm_status tm_link_read_all(struct tm_link *link, const struct tm_read *read,
                                struct tm_batch *rows, struct tm_error *error)
{
    tm_link_enter(link, link->pool->connection->statement_timeout_us);
    return tm_link_leave(link, tm_sql_read_all(link->conn, read, rows, error), error);
}

void tm_link_pace(struct tm_link *link, size_t rows)
{
    struct tm_pool *pool = link->pool;
    const int64_t rate = pool->connection->max_rows_per_second;

    if (rate == 0 || rows == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    const int64_t until_us =
        MAX(pool->next_read_us, g_get_monotonic_time()) + (int64_t)rows * TM_SECOND / rate;
    pool->next_read_us = until_us;
    pthread_mutex_unlock(&pool->mutex);
    for (int64_t left_us;
         *link->ending == TM_GO_ON && (left_us = until_us - g_get_monotonic_time()) > 0;)
        g_usleep((gulong)MIN(left_us, 100 * TM_MILLISECOND));
}

enum tm_status tm_link_list_work(struct tm_link *link, int64_t since_us, struct tm_listing *listing,
                                 struct tm_error *error)
{
    struct tm_pool *pool = link->pool;
    GArray *work = g_array_set_size(listing->work, 0);
    TM_LOCKED(&pool->listing_mutex);

    if (pool->listed_us <= since_us) {
        const int64_t asked_us = g_get_monotonic_time();

        pool->listed_us = 0;
        pool->listing = (struct tm_listing){.work = g_array_set_size(pool->listing.work, 0)};
        if (TM_CALL(link, list_work, &pool->listing, error) != TM_OK)
            return tm_context(error, "cannot list the open transactions of %s",
                              pool->connection->name);
        pool->listed_us = asked_us;
    }
    *listing = pool->listing;
    listing->work = g_array_append_vals(work, pool->listing.work->data, pool->listing.work->len);
    return TM_OK;
}

/* A list serves for many times as long as it took, or many streams would take a square's time. */
static enum tm_status refresh_tables(struct tm_link *link, struct tm_error *error)
{
    struct tm_pool *pool = link->pool;
    const int64_t began_us = g_get_monotonic_time();

    if (began_us < pool->tables_until_us)
        return TM_OK;
    g_clear_pointer(&pool->tables, g_array_unref);
    pool->tables = tm_listed_array_new();
    TM_TRY(TM_CALL(link, list_tables, pool->tables, error));

    const int64_t now_us = g_get_monotonic_time();

    pool->tables_until_us = now_us + MIN(50 * (now_us - began_us), 10 * TM_SECOND);
    return TM_OK;
}

enum tm_status tm_link_find_table(struct tm_link *link, const struct tm_relation *wanted,
                                  struct tm_relation *found, struct tm_error *error)
{
    TM_LOCKED(&link->pool->tables_mutex);

    *found = (struct tm_relation){0};
    TM_TRY(refresh_tables(link, error));

    const struct tm_listed *listed = tm_listed_find(link->pool->tables, wanted);

    if (listed)
        tm_relation_copy(found, &listed->relation);
    return TM_OK;
}

int64_t tm_pool_known_for(struct tm_pool *pool, const char *owner, const char *id)
{
    const int64_t now_us = g_get_monotonic_time();
    g_autofree char *name = g_strconcat(owner, " ", id, NULL);
    TM_LOCKED(&pool->mutex);
    const int64_t *seen_us = g_hash_table_lookup(pool->first_seen, name);

    if (seen_us)
        return now_us - *seen_us;
    if (g_hash_table_size(pool->first_seen) > 1000)
        g_hash_table_remove_all(pool->first_seen);
    g_hash_table_insert(pool->first_seen, g_steal_pointer(&name),
                        g_memdup2(&now_us, sizeof now_us));
    return 0;
}
