// SPDX-License-Identifier: MIT
/* Replaces tables, takes snapshots, and sends ranges again. */
#include "lib/sync/resend.h"

#include "lib/base/log.h"
#include "lib/sql/sql.h"
#include "lib/sync/delivery.h"
#include "lib/sync/doubt.h"
#include "lib/sync/poll.h"
#include "lib/sync/target.h"
#include "lib/value/convert.h"
#include "lib/value/datetime.h"

static GString *own_rows(const struct tm_run *run)
{
    GString *condition = g_string_new(NULL);

    tm_target_scope(run, condition);
    return condition;
}

static enum tm_status guard_shrinking(struct tm_run *run, int64_t rows, struct tm_error *error)
{
    const int64_t before = run->position->whole_rows;

    if (!tm_is_mass_change(before - rows, before))
        return TM_OK;
    tm_fail(error, TM_STOPPED,
            "%" G_GINT64_FORMAT " rows would be replaced by only %" G_GINT64_FORMAT, before, rows);
    return tm_run_confirm(run, "allows it; if the rows should be there, restore them and resume",
                          error);
}

enum tm_status tm_send_whole(struct tm_run *run, struct tm_error *error)
{
    struct tm_position *position = run->position;
    const bool replace = run->stream->plan->mode == TM_MODE_REPLACE;
    struct tm_slice slice = {.dry = true};

    if (replace && position->loaded) {
        TM_TRY(tm_slice_run(run, &slice, error));
        position->counts.read += slice.tally.rows;
        run->counts.read += slice.tally.rows;
        if (slice.tally.wanted == position->whole_rows &&
            (int64_t)slice.tally.digest == position->whole_digest)
            return TM_OK;
    }
    /* The run that this one repeats had reached the target after all. */
    if (!replace && run->recovered_whole)
        return TM_OK;
    TM_TRY(tm_run_need_target(run, error));
    TM_TRY(tm_run_save(run, error));

    g_autoptr(GString) clearing = own_rows(run);

    slice = (struct tm_slice){0};
    run->stream->progress_rows = 0;
    run->stream->progress_total =
        MAX(run->stream->plan->source->estimated_rows, position->whole_rows);
    TM_TRY(tm_delivery_begin(run, replace ? clearing->str : NULL, replace, error));
    TM_TRY(tm_slice_run(run, &slice, error));
    run->stream->progress_total = 0;
    if (replace)
        TM_TRY(guard_shrinking(run, slice.tally.wanted, error));
    return tm_delivery_commit(run,
                              (struct tm_intent){.whole_digest = (int64_t)slice.tally.digest,
                                                 .whole_rows = slice.tally.wanted},
                              error);
}

/* Keyed modes can repeat any part of it, so only the others need one transaction. */
static enum tm_status send_again(struct tm_run *run, const char *condition, const char *clearing,
                                 bool requested, struct tm_error *error)
{
    struct tm_slice slice = {.condition = condition, .force = true};

    if (!clearing && tm_mode_is_keyed(run->stream->plan->mode))
        return tm_slice_run(run, &slice, error);
    TM_TRY(tm_delivery_begin(run, clearing, false, error));
    TM_TRY(tm_slice_run(run, &slice, error));
    return tm_delivery_commit(
        run, (struct tm_intent){.whole_rows = -1, .fulfils_request = requested}, error);
}

static void move_forward(struct tm_position *position, const struct tm_mark *mark)
{
    const struct tm_skip skip = {position->watermark, *mark};

    g_array_append_val(position->skips, skip);
    /* Rows up to the old watermark are still owed, so floors that lie below it stay. */
    position->watermark = *mark;
}

static void move_back(struct tm_position *position, const struct tm_mark *mark)
{
    for (unsigned i = position->skips->len; i-- > 0;) {
        struct tm_skip *skip = &g_array_index(position->skips, struct tm_skip, i);

        tm_mark_lower(&skip->before, mark);
        if (tm_mark_compare(&skip->after, &skip->before) >= 0)
            g_array_remove_index(position->skips, i);
    }
    position->watermark = *mark;
    tm_mark_lower(&position->horizon.base, mark);
}

enum tm_status tm_send_requested(struct tm_run *run, struct tm_error *error)
{
    struct tm_position *position = run->position;
    const struct tm_plan *plan = run->stream->plan;
    g_autoptr(GString) condition = g_string_new(NULL);
    struct tm_mark mark;

    if (!position->requested)
        return TM_OK;
    if (!tm_watermark_is_used(run->stream) ||
        tm_watermark_parse(plan->watermark, position->requested, &mark, error) != TM_OK) {
        tm_fail(error, TM_STOPPED, "the watermark cannot be set to \"%s\"", position->requested);
        return tm_hint(error, "set a value of the watermark column's type with \"tidemarkctl state "
                              "set\", or use \"state clear\"");
    }
    if (tm_mark_compare(&mark, &position->watermark) > 0) {
        move_forward(position, &mark);
    } else {
        move_back(position, &mark);
        TM_TRY(tm_run_save(run, error));
        tm_watermark_compare(plan, condition, ">=", &mark);
        TM_TRY(send_again(run, condition->str, NULL, true, error));
    }
    tm_position_set(&position->requested, NULL);
    return tm_run_save(run, error);
}

/* A day that is included in a range of times is included to its end. */
static enum tm_status add_bound(GString *sql, const struct tm_dialect *dialect,
                                const char *expression, const struct tm_column *column,
                                const char *comparison, const char *text, struct tm_error *error)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    char next_day[TM_DATETIME_TEXT] = "";
    struct tm_value value;

    if (g_str_equal(comparison, "<=") && tm_datetime_parse(text, strlen(text), &value) &&
        value.kind == TM_DATE) {
        value.integer++;
        tm_datetime_format(next_day, &value);
        text = next_day;
        comparison = "<";
    }
    value = tm_bytes(TM_TEXT, text, strlen(text));

    struct tm_value typed = value;

    if (!(column->flags & TM_LOOSE) && tm_convert(&typed, column->kind, false, scratch))
        return tm_fail_to_parse(text, column, error);
    if ((column->flags & TM_LOOSE) &&
        (column->kind == TM_TEXT || tm_convert(&typed, TM_INT, false, scratch)))
        typed = value;
    g_string_append_printf(sql, "%s%s %s ", sql->len > 0 ? " AND " : "", expression, comparison);
    dialect->literal(sql, &typed, column);
    return TM_OK;
}

static enum tm_status add_range(GString *sql, const struct tm_dialect *dialect,
                                const char *expression, const struct tm_column *column,
                                const struct tm_backfill *backfill, struct tm_error *error)
{
    g_autoptr(GString) name = g_string_new(expression);

    if (!expression)
        tm_sql_name(name, dialect, column->name);
    TM_TRY(add_bound(sql, dialect, name->str, column, ">=", backfill->from, error));
    return add_bound(sql, dialect, name->str, column, backfill->through ? "<=" : "<", backfill->to,
                     error);
}

static enum tm_status clear_range(struct tm_run *run, const struct tm_column *column,
                                  const struct tm_backfill *backfill, GString **clearing,
                                  struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;

    if (plan->mode == TM_MODE_UPDATE)
        return tm_fail(error, TM_FAILED, "mode \"update\" adds no rows, so it cannot replace any");
    TM_TRY(tm_run_need_target(run, error));
    *clearing = own_rows(run);
    for (size_t i = 0; i < plan->written->len; i++) {
        const struct tm_output *output = plan->written->pdata[i];

        if (output->like == column)
            return add_range(*clearing, run->target->conn->dialect, NULL, output->column, backfill,
                             error);
    }
    tm_fail(error, TM_FAILED,
            "the range cannot be found in the target, because its column is not written there");
    return tm_hint(error, "choose a column that is, with --column");
}

enum tm_status tm_send_backfill(struct tm_run *run, const struct tm_backfill *backfill,
                                struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    const struct tm_column *column =
        backfill->column ? tm_need_column(plan->source, backfill->column, error) : plan->watermark;
    g_autoptr(GString) condition = g_string_new(NULL);
    g_autoptr(GString) clearing = NULL;

    if (!column && !backfill->column) {
        tm_fail(error, TM_FAILED, "%s has no watermark to take the range from", run->spec->table);
        tm_hint(error, "name a column with --column");
    }
    if (!column)
        return TM_FAILED;
    if (plan->mode == TM_MODE_REPLACE && !backfill->replace) {
        tm_fail(error, TM_FAILED,
                "in mode \"replace\" a backfill would double the rows of the range");
        return tm_hint(error, "add --replace");
    }
    TM_TRY(add_range(condition, plan->dialect, backfill->column ? NULL : plan->watermark_sql,
                     column, backfill, error));
    if (backfill->replace)
        TM_TRY(clear_range(run, column, backfill, &clearing, error));
    /* A row that is removed may be outside the source's range by now, or come back later. */
    if (clearing && tm_mode_is_keyed(plan->mode))
        TM_TRY(tm_doubt_rows(run, clearing->str, error));
    TM_TRY(tm_run_save(run, error));
    run->stream->progress_rows = 0;
    return send_again(run, condition->str, clearing ? clearing->str : NULL, false, error);
}
