// SPDX-License-Identifier: MIT
/* The command "preview": what the next run would do. It writes nothing. */
#include <unistd.h>

#include "daemon/shared/command.h"
#include "lib/base/text.h"
#include "lib/sync/poll.h"
#include "lib/sync/rejects.h"
#include "lib/sync/sift.h"
#include "lib/sync/target.h"

#define PREVIEW_ROWS 10
#define SHOWN_BYTES 200

static void add_sql(json_t *list, const char *comment, const char *sql)
{
    g_autofree char *text = sql && *sql ? g_strdup_printf("-- %s\n%s", comment, sql) : NULL;

    if (text)
        json_array_append_new(list, tm_json_text(g_strchomp(text)));
}

static enum tm_status preview_sql(struct tm_run *run, const struct tm_slice *slice, json_t *row,
                                  struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autoptr(GString) sql = g_string_new(NULL);
    json_t *list = json_array();

    json_object_set_new(row, "sql", list);
    tm_slice_sql(plan, slice, sql);
    add_sql(list, "on the source", g_string_append_c(sql, ';')->str);
    TM_TRY(tm_target_ddl(run, g_string_truncate(sql, 0), error));
    add_sql(list, "on the target, first", sql->str);
    add_sql(list, "before_sql", run->spec->target->before_sql);
    tm_target_explain(run, g_string_truncate(sql, 0));
    add_sql(list, "on the target, in effect, for each batch of rows s", sql->str);
    add_sql(list, "after_sql", run->spec->target->after_sql);
    return TM_OK;
}

/* Into a table that is yet to be made, values go as they are. */
static json_t *map_row(struct tm_mapper *mapper, const struct tm_value *inputs, json_t *set_aside)
{
    const struct tm_plan *plan = mapper->plan;
    json_t *row = json_object();

    for (size_t i = 0; i < plan->outputs->len; i++) {
        const struct tm_output *output = tm_plan_output(plan, i);
        struct tm_value value = tm_mapper_source(mapper, output, inputs), fitted;
        unsigned column = 0;
        const bool written = g_ptr_array_find(plan->written, output, &column);
        const char *why = written ? tm_mapper_value(mapper, column, inputs, &fitted) : NULL;
        g_autofree char *shown = why ? tm_value_show(&value, SHOWN_BYTES) : NULL;

        if (why)
            json_array_append_new(set_aside, json_sprintf("%s: %s %s", output->name, shown, why));
        json_object_set_new(row, output->column ? output->column->name : output->name,
                            tm_value_json(written && !why ? &fitted : &value, SHOWN_BYTES));
    }
    return row;
}

static enum tm_status preview_rows(struct tm_run *run, struct tm_slice *slice, json_t *row,
                                   struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autofree struct tm_value *inputs = g_new(struct tm_value, plan->inputs->len);
    json_t *columns = json_array(), *rows = json_array(), *set_aside = json_array();
    TM_AUTO_BATCH batch = tm_batch_new();
    struct tm_mapper mapper;

    json_object_update_new(
        row, json_pack("{so so so}", "columns", columns, "rows", rows, "set_aside", set_aside));
    for (size_t i = 0; i < plan->outputs->len; i++)
        json_array_append_new(columns, tm_json_text(tm_plan_output(plan, i)->column
                                                        ? tm_plan_output(plan, i)->column->name
                                                        : tm_plan_output(plan, i)->name));
    slice->preview = &batch;

    const enum tm_status status = tm_slice_run(run, slice, error);
    struct tm_rows rest = tm_batch_rows(&batch);

    slice->preview = NULL;
    tm_mapper_init(&mapper, run);
    for (const char *cells; (cells = tm_rows_next(&rest));) {
        tm_read_inputs(plan, cells, inputs);
        json_array_append_new(rows, map_row(&mapper, inputs, set_aside));
    }
    tm_mapper_clear(&mapper);
    return status;
}

static enum tm_status preview(struct call *call, struct tm_run *run, json_t *row,
                              struct tm_error *error)
{
    g_autoptr(GString) condition = g_string_new(NULL);
    struct tm_slice slice = {.dry = true, .preview_rows = PREVIEW_ROWS};

    TM_TRY(tm_run_look(run, error));
    if (run->stream->plan->target && access(run->stream->path, F_OK) == 0)
        TM_TRY(tm_run_need_db(run, error));
    if (run->db && run->position->loaded && tm_watermark_is_used(run->stream) &&
        g_strcmp0(run->position->watermark_column, run->stream->plan->watermark_name) == 0)
        tm_poll_condition(run, &run->position->horizon.base, true, condition);
    slice.condition = condition->len > 0 ? condition->str : NULL;

    /* The run that acts on `start` is the one that fixes what it means. */
    const bool start_known = run->position->start_known;
    enum tm_status status = tm_watermark_find_start(run, error);

    if (status == TM_OK)
        status = (call_flag(call, "sql") ? preview_sql(run, &slice, row, error)
                                         : preview_rows(run, &slice, row, error));
    run->position->start_known = start_known;
    run->dirty = false;
    return status;
}

enum tm_status command_preview(struct call *call, G_GNUC_UNUSED struct tm_error *error)
{
    return call_each(call, true, NULL, preview);
}
