// SPDX-License-Identifier: MIT
/* Compares a new plan with the one that the position was made with. */
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/sync/run.h"

#define COLUMN_FORMAT "{ss ss si sI sI si si sI sI}"

static json_t *record_columns(const struct tm_plan *plan)
{
    json_t *columns = json_array();

    for (size_t i = 0; i < plan->digested; i++) {
        const struct tm_column *column = plan->inputs->pdata[i];

        json_array_append_new(
            columns,
            json_pack(COLUMN_FORMAT, "label", tm_plan_label(plan, i), "type",
                      column->native ? column->native : "", "kind", (int)column->kind, "min",
                      (json_int_t)column->min, "max", (json_int_t)column->max, "precision",
                      column->precision, "scale", column->scale, "chars",
                      (json_int_t)column->max_chars, "bytes", (json_int_t)column->max_bytes));
    }
    return columns;
}

static struct tm_column recorded(const json_t *record)
{
    return (struct tm_column){
        .native = (char *)tm_json_string(record, "type"),
        .kind = (enum tm_kind)tm_json_int(record, "kind"),
        .min = tm_json_int(record, "min"),
        .max = tm_json_int(record, "max"),
        .precision = (int32_t)tm_json_int(record, "precision"),
        .scale = (int32_t)tm_json_int(record, "scale"),
        .max_chars = (uint64_t)tm_json_int(record, "chars"),
        .max_bytes = (uint64_t)tm_json_int(record, "bytes"),
    };
}

bool tm_layout_widened(const struct tm_position *position, const char *label,
                       const struct tm_column *column)
{
    size_t index;
    const json_t *record;

    json_array_foreach (position->columns, index, record) {
        const struct tm_column old = recorded(record);

        if (g_strcmp0(tm_json_string(record, "label"), label) == 0)
            return g_strcmp0(old.native, column->native) != 0 && tm_column_holds(column, &old);
    }
    return false;
}

/* Whether digests of the recorded columns can still be computed from the rows as now read. */
static bool still_readable(const struct tm_plan *plan, const json_t *columns)
{
    size_t index;
    const json_t *record;

    json_array_foreach (columns, index, record) {
        const ptrdiff_t input = tm_plan_find_input(plan, tm_json_string(record, "label"));
        const struct tm_column old = recorded(record);
        const struct tm_column *now = input < 0 ? NULL : plan->inputs->pdata[input];

        if (!now || now->kind != old.kind || (old.kind == TM_DECIMAL && now->scale != old.scale))
            return false;
    }
    return true;
}

static bool same_digests(const struct tm_plan *plan, const json_t *columns)
{
    size_t index;
    const json_t *record;

    json_array_foreach (columns, index, record)
        if (tm_plan_find_input(plan, tm_json_string(record, "label")) != (ptrdiff_t)index)
            return false;
    return json_array_size(columns) == plan->digested && still_readable(plan, columns);
}

/* Stores a hash of the text. Tells whether another was stored before. */
static bool sign(struct tm_run *run, char **signature, const GString *text)
{
    const bool had = *signature != NULL;
    char hash[33];

    tm_hash_text(hash, text->str);

    const bool changed = tm_position_set(signature, hash);

    run->dirty |= changed;
    return had && changed;
}

static enum tm_status adopt_key(struct tm_run *run, struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    struct tm_position *position = run->position;
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GString) text = g_string_new(tm_mode_is_whole(plan->mode) ? "whole"
                                           : plan->keyed                ? "keyed"
                                                                        : "counted");

    for (size_t i = 0; i < plan->key->len; i++) {
        const struct tm_column *column = plan->key->pdata[i];

        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", column->name);
        g_string_append_printf(text, "\n%d %s", (int)column->kind, column->name);
    }
    /* Without a key, an entry is filed under its row's watermark. */
    if (plan->mode == TM_MODE_APPEND && !plan->keyed && plan->watermark)
        g_string_append_printf(text, "\n%d %s", (int)plan->watermark->kind, plan->watermark_name);
    tm_position_set(&position->key, plan->keyed ? names->str : NULL);
    if (!sign(run, &position->key_signature, text))
        return TM_OK;
    if (plan->mode == TM_MODE_APPEND && position->entries + position->whole_rows > 0) {
        tm_fail(error, TM_STOPPED,
                "rows are now identified in another way, so those delivered cannot be told from "
                "new ones");
        TM_TRY(tm_run_confirm(
            run, "appends every row again; or restore the key, watermark and mode", error));
    }
    tm_log(LOG_NOTICE, "%s: the key or the mode has changed; sending every row again",
           run->spec->name);
    return tm_run_forget(run, error);
}

static void adopt_filter(struct tm_run *run)
{
    const struct tm_plan *plan = run->stream->plan;
    const struct tm_job *job = run->spec->job;
    struct tm_position *position = run->position;
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "%s\n%s\n%s\n%s\n%d",
                    plan->source->relation.query ? plan->source->relation.query : "",
                    plan->filter ? plan->filter : "", job->start ? job->start : "",
                    plan->watermark ? plan->watermark_name : "",
                    plan->watermark ? (int)plan->watermark->kind : -1);
    if (sign(run, &position->filter_signature, text)) {
        const bool same_column = plan->watermark &&
                                 g_strcmp0(position->watermark_column, plan->watermark_name) == 0 &&
                                 ((plan->watermark->flags & TM_LOOSE) ||
                                  position->watermark.value.kind == plan->watermark->kind);

        tm_log(LOG_NOTICE,
               "%s: the rows wanted or their watermark have changed; comparing every row",
               run->spec->name);
        tm_position_reload(position);
        position->watermark = (struct tm_mark){0};
        position->watermark_distrusted = false;
        position->start_known &= same_column && position->start_exclusive && job->start &&
                                 g_ascii_strcasecmp(job->start, "now") == 0;
        if (!position->start_known)
            position->start = (struct tm_mark){0};
        if (!same_column) {
            g_array_set_size(position->skips, 0);
            position->zone_known = false;
        }
    }
    tm_position_set(&position->watermark_column, plan->watermark_name);
    position->watermark_detected = plan->watermark && !job->watermark;
}

static void adopt_mapping(struct tm_run *run)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autoptr(GString) text = g_string_new(tm_mode_words[plan->mode]);

    g_string_append_printf(text, " %d", (int)run->spec->target->on_unfit);
    for (size_t i = 0; i < plan->written->len; i++) {
        const struct tm_output *output = plan->written->pdata[i];

        if (output->origin == TM_FROM_INPUT || output->origin == TM_FROM_CONSTANT)
            g_string_append_printf(text, "\n%s=%s", output->column->name,
                                   output->constant ? output->constant
                                                    : tm_plan_label(plan, output->input));
    }
    if (sign(run, &run->position->mapping_signature, text) && plan->mode != TM_MODE_APPEND) {
        tm_log(LOG_NOTICE, "%s: the columns or the mode have changed; sending every row again",
               run->spec->name);
        tm_position_resend(run->position);
    }
}

/* An append must not take a row for changed just because its digest now covers other columns. */
static enum tm_status keep_old_digests(struct tm_run *run, struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    struct tm_position *position = run->position;
    const bool readable = !position->old_columns && still_readable(plan, position->columns);

    if (!readable && !(plan->keyed && plan->watermark)) {
        tm_fail(
            error, TM_STOPPED,
            "a column has been dropped or retyped, so delivered rows can no longer be recognised");
        TM_TRY(tm_run_confirm(
            run, "takes the rows now in the source, up to the watermark, as delivered", error));
    }
    json_decref(position->old_columns);
    position->old_columns = readable ? json_incref(position->columns) : json_array();
    position->epoch++;
    return TM_OK;
}

static enum tm_status adopt_columns(struct tm_run *run, struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    struct tm_position *position = run->position;
    json_auto_t *columns = record_columns(plan);

    if (json_equal(columns, position->columns))
        return TM_OK;
    if (plan->mode == TM_MODE_APPEND && position->entries > 0 &&
        !same_digests(plan, position->columns))
        TM_TRY(keep_old_digests(run, error));
    /* A change of type can change values without touching the watermark. */
    tm_position_reload(position);
    json_decref(position->columns);
    position->columns = json_incref(columns);
    run->dirty = true;
    return TM_OK;
}

enum tm_status tm_layout_adopt(struct tm_run *run, struct tm_error *error)
{
    TM_TRY(adopt_key(run, error));
    adopt_filter(run);
    adopt_mapping(run);
    return adopt_columns(run, error);
}
