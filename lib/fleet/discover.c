// SPDX-License-Identifier: MIT
/* Lists the tables of each source, again and again where a job has a pattern. The last listing is
 * kept in the catalogue, so that streams are known without a connection. */
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/shared.h"
#include "lib/base/text.h"
#include "lib/fleet/member.h"

static char *record_name(const struct tm_pool *pool)
{
    char hash[33];

    tm_hash_text(hash, pool->connection->identity);
    return g_strconcat("tables:", hash, NULL);
}

static json_t *tables_to_json(const GArray *tables)
{
    json_t *array = json_array();

    for (unsigned i = 0; i < tables->len; i++) {
        const struct tm_listed *table = &g_array_index(tables, struct tm_listed, i);

        json_array_append_new(array, json_pack("[s? s b b b]", table->relation.schema,
                                               table->relation.name, table->in_default_schema,
                                               table->is_view, table->is_partition));
    }
    return array;
}

static GArray *tables_from_json(const json_t *array)
{
    GArray *tables = array ? tm_listed_array_new() : NULL;
    const json_t *entry;
    size_t index;

    json_array_foreach (array, index, entry) {
        const char *name = json_string_value(json_array_get(entry, 1));
        const struct tm_listed table = {{g_strdup(json_string_value(json_array_get(entry, 0))),
                                         g_strdup(name ? name : ""), NULL},
                                        json_array_get(entry, 2) == json_true(),
                                        json_array_get(entry, 3) == json_true(),
                                        json_array_get(entry, 4) == json_true()};

        g_array_append_val(tables, table);
    }
    return tables;
}

static void clear_finder(void *box)
{
    struct tm_finder *finder = box;

    g_clear_pointer(&finder->tables, g_array_unref);
    tm_pool_unref(finder->pool);
}

void tm_finder_unref(void *finder)
{
    tm_shared_unref(finder, clear_finder);
}

struct tm_finder *tm_finder_of(const struct tm_fleet *fleet, const char *connection)
{
    for (unsigned i = 0; i < fleet->finders->len; i++)
        if (g_str_equal(((struct tm_finder *)fleet->finders->pdata[i])->pool->connection->name,
                        connection))
            return fleet->finders->pdata[i];
    return NULL;
}

static struct tm_finder *need_finder(struct tm_fleet *fleet, const char *connection)
{
    struct tm_finder *finder = tm_finder_of(fleet, connection);

    if (finder)
        return finder;
    finder = tm_shared_new(sizeof(struct tm_finder));
    finder->pool = tm_pool_ref(g_hash_table_lookup(fleet->pools, connection));
    finder->period_us = TM_MINUTE;

    g_autofree char *name = record_name(finder->pool);

    finder->tables = tables_from_json(json_object_get(fleet->catalogue, name));
    g_ptr_array_add(fleet->finders, finder);
    return finder;
}

void tm_finders_renew(struct tm_fleet *fleet)
{
    g_ptr_array_set_size(fleet->finders, 0);
    for (unsigned i = 0; i < fleet->config->jobs->len; i++) {
        const struct tm_job *job = fleet->config->jobs->pdata[i];

        for (unsigned j = 0; !job->query && j < job->sources->len; j++) {
            struct tm_finder *finder =
                need_finder(fleet, ((const struct tm_connection *)job->sources->pdata[j])->name);

            finder->period_us = CLAMP(job->interval_us > 0 ? job->interval_us : 10 * TM_SECOND,
                                      TM_SECOND, finder->period_us);
        }
    }
}

/* A table that is named with a schema may lie outside what the connection lists. */
static enum tm_status add_if_found(struct tm_link *link, const char *name, GArray *tables,
                                   struct tm_error *error)
{
    struct tm_listed listed = {0};
    g_autoptr(tm_table) table = NULL;

    tm_relation_parse(&listed.relation, name);
    if (listed.relation.schema && link->conn->dialect->has_schemas &&
        !tm_listed_find(tables, &listed.relation) &&
        TM_CALL(link, describe, &listed.relation, &table, error) == TM_OK) {
        g_array_append_val(tables, listed);
        return TM_OK;
    }
    tm_relation_clear(&listed.relation);
    return link->broken ? error->status : TM_OK;
}

static enum tm_status list(const struct tm_config *config, struct tm_link *link, GArray *tables,
                           struct tm_error *error)
{
    const struct tm_connection *source = tm_config_connection(config, link->pool->connection->name);

    if (TM_CALL(link, list_tables, tables, error) != TM_OK)
        return tm_context(error, "cannot list the tables of %s", link->pool->connection->name);
    for (unsigned i = 0; i < config->jobs->len; i++) {
        const struct tm_job *job = config->jobs->pdata[i];

        if (!g_ptr_array_find(job->sources, source, NULL))
            continue;
        if (job->table)
            TM_TRY(add_if_found(link, job->table, tables, error));
        for (char **name = job->tables; name && *name; name++)
            if (!tm_is_glob(*name))
                TM_TRY(add_if_found(link, *name, tables, error));
    }
    return TM_OK;
}

static bool adopt(struct tm_fleet *fleet, struct tm_finder *finder, GArray *tables)
{
    g_autofree char *name = record_name(finder->pool);
    json_auto_t *record = tables_to_json(tables);
    const bool changed = !json_equal(record, json_object_get(fleet->catalogue, name));

    if (changed) {
        json_object_set(fleet->catalogue, name, record);
        json_object_set(fleet->unsaved, name, record);
    }
    g_clear_pointer(&finder->tables, g_array_unref);
    finder->tables = g_array_ref(tables);
    return changed;
}

void tm_finder_run(struct tm_fleet *fleet, struct tm_finder *finder)
{
    g_autoptr(tm_config) config = tm_config_ref(fleet->config);
    g_autoptr(GArray) tables = tm_listed_array_new();
    const int64_t began_us = g_get_monotonic_time();
    struct tm_link *link = NULL;
    struct tm_error error = {0};

    tm_shared_ref(finder);
    finder->busy = true;
    finder->wanted = false;
    pthread_mutex_unlock(&fleet->mutex);

    enum tm_status status = tm_pool_take(finder->pool, TM_SOURCE, &fleet->ending, &link, &error);

    if (status == TM_OK)
        status = list(config, link, tables, &error);
    tm_pool_give(&link);
    pthread_mutex_lock(&fleet->mutex);
    tm_pool_unreserve(finder->pool, TM_SOURCE);

    const int64_t now_us = g_get_monotonic_time();
    const bool news =
        status == TM_OK ? adopt(fleet, finder, tables) || !finder->live : !finder->live;

    if (status != TM_OK && !finder->live && !g_str_equal(error.message, finder->error.message))
        tm_log_error(LOG_ERR, NULL, &error);
    finder->error = status == TM_OK ? (struct tm_error){0} : error;
    finder->failures = status == TM_OK ? 0 : finder->failures + 1;
    finder->live |= status == TM_OK;
    finder->busy = false;
    finder->tried_us = began_us;
    finder->next_us =
        now_us + (status == TM_OK ? MAX(finder->period_us, 200 * (now_us - began_us))
                                  : tm_timer_backoff(finder->failures, finder->period_us));
    if (fleet->mode != TM_FLEET_SERVE &&
        (status != TM_RETRY || finder->failures >= 3 || fleet->mode == TM_FLEET_IDLE))
        finder->next_us = INT64_MAX;
    if (news)
        tm_roster_update(fleet);
    if (fleet->wake)
        fleet->wake(fleet->context);
    pthread_cond_broadcast(&fleet->changed);
    tm_finder_unref(finder);
}
