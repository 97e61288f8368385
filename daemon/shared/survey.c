// SPDX-License-Identifier: MIT
/* The command "tables". */
#include "daemon/shared/survey.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

static json_t *summarise(const struct tm_table *table)
{
    const struct tm_column *watermark = tm_detect_watermark(table);
    g_autoptr(GString) key = g_string_new(NULL);

    for (size_t i = 0; i < table->key->len; i++)
        g_string_append_printf(key, "%s%s", i > 0 ? ", " : "",
                               tm_table_column(table, g_array_index(table->key, size_t, i))->name);
    return json_pack("{so so so}", "estimated_rows",
                     table->estimated_rows < 0 ? json_null() : json_integer(table->estimated_rows),
                     "key", tm_json_text(key->len > 0 ? key->str : NULL), "watermark",
                     tm_json_text(watermark ? watermark->name : NULL));
}

static enum tm_status survey(struct tm_link *link, json_t *tables, struct tm_error *error)
{
    g_autoptr(GArray) listing = tm_listed_array_new();

    TM_TRY(TM_CALL(link, list_tables, listing, error));
    for (unsigned i = 0; i < listing->len; i++) {
        const struct tm_listed *listed = &g_array_index(listing, struct tm_listed, i);
        g_autofree char *name = listed->in_default_schema ? g_strdup(listed->relation.name)
                                                          : tm_relation_show(&listed->relation);
        g_autoptr(tm_table) table = NULL;

        if (g_str_has_prefix(listed->relation.name, "_tidemark"))
            continue;

        json_t *row = json_pack("{so ss}", "table", tm_json_text(name), "kind",
                                listed->is_view        ? "view"
                                : listed->is_partition ? "partition"
                                                       : "table");

        json_array_append_new(tables, row);
        if (TM_CALL(link, describe, &listed->relation, &table, error) == TM_OK)
            json_object_update_new(row, summarise(table));
        else if (link->broken)
            return error->status;
        else
            json_object_set_new(row, "error", json_string(error->message));
    }
    return TM_OK;
}

enum tm_status survey_tables(struct tm_pool *pool, json_t *tables, struct tm_error *error)
{
    static const _Atomic enum tm_ending going_on = TM_GO_ON;
    struct tm_link *link = NULL;

    while (!tm_pool_reserve(pool, TM_SOURCE, 0))
        g_usleep(10 * TM_MILLISECOND);

    enum tm_status status = tm_pool_take(pool, TM_SOURCE, &going_on, &link, error);

    if (status == TM_OK)
        status = survey(link, tables, error);
    tm_pool_give(&link);
    tm_pool_unreserve(pool, TM_SOURCE);
    return status;
}

enum tm_status command_tables(struct call *call, struct tm_error *error)
{
    struct tm_pool *pool = tm_fleet_pool(call->fleet, call_text(call, "connection"));
    json_t *tables = json_array();

    json_object_set_new(call->result, "tables", tables);
    if (!pool) {
        call->exit = EXIT_USAGE;
        tm_fail(error, TM_FAILED, "there is no connection \"%s\"", call_text(call, "connection"));
        return tm_hint(
            error, "give a name from connections; with URLs they are \"source\" and \"target\"");
    }

    const enum tm_status status = survey_tables(pool, tables, error);

    tm_pool_unref(pool);
    return status;
}
