// SPDX-License-Identifier: MIT
/* Opens, reconfigures and closes the fleet. */
#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/log.h"
#include "lib/fleet/member.h"

#define PATROL_US (250 * TM_MILLISECOND)
#define SAVE_US TM_SECOND

static void unref_pool(void *pool)
{
    tm_pool_unref(pool);
}

static GHashTable *pool_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, unref_pool);
}

enum tm_status tm_fleet_save(struct tm_fleet *fleet, bool all, struct tm_error *error)
{
    TM_LOCKED(&fleet->saving);

    pthread_mutex_lock(&fleet->mutex);

    json_auto_t *records = fleet->unsaved;

    fleet->unsaved = json_object();
    for (unsigned i = 0; i < fleet->members->len; i++) {
        struct tm_member *member = fleet->members->pdata[i];

        if (member->stream && (member->unsaved || (all && member->fresh_us != 0)))
            json_object_set_new(records, member->id, tm_member_record(member));
        member->unsaved = false;
    }
    pthread_mutex_unlock(&fleet->mutex);
    return json_object_size(records) == 0 ? TM_OK
                                          : tm_catalogue_write(&fleet->folder, records, error);
}

/* Enforces time limits on connections, and stores the catalogue, so that the loop never blocks. */
static void *patrol(void *argument)
{
    struct tm_fleet *fleet = argument;
    int64_t saved_us = g_get_monotonic_time();
    struct tm_error error;
    TM_LOCKED(&fleet->mutex);

    while (!fleet->closed) {
        tm_wait_for(&fleet->closing, &fleet->mutex, PATROL_US);
        for (unsigned i = fleet->all_pools->len; i-- > 0;) {
            struct tm_pool *pool = fleet->all_pools->pdata[i];

            if (!tm_pool_patrol(pool) &&
                g_hash_table_lookup(fleet->pools, pool->connection->name) != pool)
                g_ptr_array_remove_index(fleet->all_pools, i);
        }
        /* A lane may have given a connection back without any run ending. */
        if (fleet->ready.length > 0)
            pthread_cond_signal(&fleet->work);
        if (g_get_monotonic_time() - saved_us < SAVE_US || fleet->closed)
            continue;
        pthread_mutex_unlock(&fleet->mutex);
        if (tm_fleet_save(fleet, false, &error) != TM_OK)
            tm_log_error(LOG_WARNING, NULL, &error);
        saved_us = g_get_monotonic_time();
        pthread_mutex_lock(&fleet->mutex);
    }
    return NULL;
}

void tm_fleet_apply(struct tm_fleet *fleet, struct tm_config *config)
{
    TM_LOCKED(&fleet->mutex);
    g_autoptr(GHashTable) old_pools = fleet->pools;
    g_autoptr(tm_config) old_config = fleet->config;

    fleet->config = tm_config_ref(config);
    fleet->pools = pool_table_new();
    for (unsigned i = 0; i < config->connections->len; i++) {
        const struct tm_connection *connection = config->connections->pdata[i];
        struct tm_pool *pool = g_hash_table_lookup(old_pools, connection->name);

        if (!pool ||
            !g_string_equal(pool->connection->origin.signature, connection->origin.signature))
            g_ptr_array_add(fleet->all_pools, pool = tm_pool_new(config, connection));
        g_hash_table_insert(fleet->pools, pool->connection->name, tm_pool_ref(pool));
    }
    tm_finders_renew(fleet);
    tm_roster_update(fleet);
    if (fleet->wake)
        fleet->wake(fleet->context);
}

static void start_threads(struct tm_fleet *fleet, unsigned workers)
{
    fleet->workers = g_new(pthread_t, workers);
    if (pthread_create(&fleet->patrol, NULL, patrol, fleet) != 0)
        g_error("cannot start a thread");
    for (; fleet->worker_count < workers; fleet->worker_count++)
        if (pthread_create(&fleet->workers[fleet->worker_count], NULL, tm_worker_main, fleet) != 0)
            g_error("cannot start a thread");
}

enum tm_status tm_fleet_open(struct tm_config *config, const struct tm_fleet_options *options,
                             struct tm_fleet **opened, struct tm_error *error)
{
    struct tm_folder folder;
    json_auto_t *catalogue = NULL;

    TM_TRY(tm_folder_open(&folder, config->state_dir, error));
    if (tm_catalogue_read(&folder, &catalogue, error) != TM_OK) {
        tm_folder_close(&folder);
        return error->status;
    }

    struct tm_fleet *fleet = *opened = g_new(struct tm_fleet, 1);

    *fleet = (struct tm_fleet){
        .mode = options->mode,
        .folder = folder,
        .wake = options->wake,
        .context = options->context,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .saving = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .closing = PTHREAD_COND_INITIALIZER,
        .pools = pool_table_new(),
        .all_pools = g_ptr_array_new_with_free_func(unref_pool),
        .finders = g_ptr_array_new_with_free_func(tm_finder_unref),
        .members = g_ptr_array_new_with_free_func(tm_member_unref),
        .by_id = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, tm_member_unref),
        .catalogue = json_incref(catalogue),
        .unsaved = json_object(),
        .once_us = options->mode == TM_FLEET_ONCE ? g_get_monotonic_time() : 0,
        .once_sweep = options->sweep,
        .once_pattern = options->only,
    };
    tm_fleet_apply(fleet, config);
    start_threads(fleet, fleet->mode == TM_FLEET_IDLE ? 0 : (unsigned)config->workers);
    return TM_OK;
}

struct tm_config *tm_fleet_config(struct tm_fleet *fleet)
{
    TM_LOCKED(&fleet->mutex);

    return tm_config_ref(fleet->config);
}

enum tm_fleet_mode tm_fleet_mode(const struct tm_fleet *fleet)
{
    return fleet->mode;
}

struct tm_pool *tm_fleet_pool(struct tm_fleet *fleet, const char *connection)
{
    TM_LOCKED(&fleet->mutex);
    struct tm_pool *pool = g_hash_table_lookup(fleet->pools, connection);

    return pool ? tm_pool_ref(pool) : NULL;
}

int64_t tm_fleet_tick(struct tm_fleet *fleet)
{
    const int64_t now_us = g_get_monotonic_time();
    int64_t next_us = INT64_MAX;
    TM_LOCKED(&fleet->mutex);

    for (unsigned i = 0; i < fleet->finders->len; i++) {
        struct tm_finder *finder = fleet->finders->pdata[i];

        if (finder->busy || finder->wanted)
            continue;
        finder->wanted = finder->next_us <= now_us;
        if (finder->wanted)
            pthread_cond_signal(&fleet->work);
        else
            next_us = MIN(next_us, finder->next_us);
    }
    for (unsigned i = 0; i < fleet->members->len; i++) {
        struct tm_member *member = fleet->members->pdata[i];
        const int64_t due_us = member->claimed || member->queued ? INT64_MAX : tm_timer_due(member);

        if (due_us <= now_us)
            tm_worker_consider(fleet, member);
        else
            next_us = MIN(next_us, due_us);
    }
    return fleet->next_tick_us = next_us;
}

bool tm_fleet_is_settled(struct tm_fleet *fleet)
{
    TM_LOCKED(&fleet->mutex);

    if (fleet->running > 0 || fleet->ending != TM_GO_ON)
        return fleet->running == 0;
    for (unsigned i = 0; i < fleet->finders->len; i++)
        if (((const struct tm_finder *)fleet->finders->pdata[i])->next_us != INT64_MAX)
            return false;
    for (unsigned i = 0; i < fleet->members->len; i++)
        if (tm_timer_due(fleet->members->pdata[i]) != INT64_MAX)
            return false;
    return true;
}

void tm_fleet_end(struct tm_fleet *fleet, enum tm_ending ending)
{
    TM_LOCKED(&fleet->mutex);
    GHashTableIter iter;
    void *member;

    fleet->ending = ending;
    for (g_hash_table_iter_init(&iter, fleet->by_id); g_hash_table_iter_next(&iter, NULL, &member);)
        if (tm_member_stream(member))
            tm_member_stream(member)->ending = ending;
    pthread_cond_broadcast(&fleet->work);
    pthread_cond_broadcast(&fleet->changed);
    pthread_cond_signal(&fleet->closing);
}

void tm_fleet_close(struct tm_fleet *fleet)
{
    struct tm_error error;

    tm_fleet_end(fleet, TM_ABORT);
    for (unsigned i = 0; i < fleet->worker_count; i++)
        pthread_join(fleet->workers[i], NULL);
    pthread_mutex_lock(&fleet->mutex);
    fleet->closed = true;
    pthread_cond_signal(&fleet->closing);
    pthread_mutex_unlock(&fleet->mutex);
    pthread_join(fleet->patrol, NULL);
    if (tm_fleet_save(fleet, true, &error) != TM_OK)
        tm_log_error(LOG_WARNING, NULL, &error);
    g_queue_clear_full(&fleet->ready, tm_member_unref);
    g_ptr_array_unref(fleet->members);
    g_hash_table_unref(fleet->by_id);
    g_ptr_array_unref(fleet->finders);
    g_hash_table_unref(fleet->pools);
    g_ptr_array_unref(fleet->all_pools);
    tm_config_unref(fleet->config);
    json_decref(fleet->catalogue);
    json_decref(fleet->unsaved);
    tm_folder_close(&fleet->folder);
    g_free(fleet->workers);
    g_free(fleet);
}
