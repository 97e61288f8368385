// SPDX-License-Identifier: MIT
/* Reads a table in short queries on ranges of its key, noting which ledger entries it meets. */
#include "lib/sync/pass.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/sync/delivery.h"
#include "lib/sync/poll.h"
#include "lib/sync/target.h"

#define TURN_US (10 * TM_SECOND)
#define CHECKPOINT_US (5 * TM_SECOND)
#define FIRST_PAGE_ROWS 5000

static void store_cursor(struct tm_run *run)
{
    const GString *cursor = run->stream->cursor;

    g_free(run->position->pass.cursor);
    run->position->pass.cursor =
        cursor->len > 0 ? g_base64_encode((const guchar *)cursor->str, cursor->len) : NULL;
}

/* A stored cursor must not be ahead of the stored bitmap; a load into an empty ledger has none. */
void tm_pass_advance(struct tm_run *run, const GString *cursor)
{
    tm_append(g_string_truncate(run->stream->cursor, 0), cursor->str, cursor->len);
    if (run->stream->met.size == 0)
        store_cursor(run);
}

static enum tm_status checkpoint(struct tm_run *run, struct tm_error *error)
{
    const struct tm_bitmap *met = &run->stream->met;

    store_cursor(run);
    run->stream->pass_saved_us = g_get_monotonic_time();
    run->stream->pass_stored = true;
    tm_db_begin(run->db, true);
    if (met->size > 0)
        tm_db_put(run->db, TM_SHELF_META, tm_span_text("met"),
                  (struct tm_span){(const char *)met->bits, met->size / 8 + 1});
    tm_position_store(run->db, run->position);
    return tm_db_end(run->db, error);
}

static void reset(struct tm_stream *stream, int64_t began_us)
{
    tm_bitmap_reset(&stream->met, (uint64_t)stream->position.pass.first_ordinal);
    g_string_truncate(stream->cursor, 0);
    stream->pass_began_us = began_us;
    stream->pass_saved_us = g_get_monotonic_time();
    stream->page_rows = FIRST_PAGE_ROWS;
    stream->pass_stored = began_us == 0;
    stream->vetted = false;
    stream->progress_rows = 0;
    stream->progress_total = MAX(stream->plan->source->estimated_rows, stream->position.entries);
    memset(&stream->pass_tally, 0, sizeof stream->pass_tally);
}

enum tm_status tm_pass_begin(struct tm_run *run, const struct tm_request *request,
                             struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    struct tm_position *position = run->position;

    g_free(position->pass.cursor);
    position->pass = (struct tm_pass){.active = true, .first_ordinal = position->next_ordinal};
    position->sweep_owed = false;
    reset(stream, g_get_monotonic_time());
    if (position->loaded)
        return TM_OK;
    if (tm_watermark_is_used(stream))
        TM_TRY(tm_poll_start(run, request, error));
    if (position->entries == 0 && tm_mode_is_keyed(stream->plan->mode))
        TM_TRY(tm_target_is_empty(run, &stream->target_was_empty, error));
    if (!stream->target_was_empty)
        TM_TRY(tm_target_add_key(run, error));
    return checkpoint(run, error);
}

enum tm_status tm_pass_resume(struct tm_run *run, struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    struct tm_pass *pass = &run->position->pass;
    struct tm_span bits = {0};
    size_t size = 0;

    if (!pass->active || stream->pass_saved_us != 0)
        return TM_OK;
    reset(stream, 0);
    stream->progress_rows = stream->met.size == 0 ? run->position->entries : 0;
    pass->read_all = false;
    if (!pass->cursor)
        return TM_OK;

    g_autofree guchar *cursor = g_base64_decode(pass->cursor ? pass->cursor : "", &size);

    tm_append(stream->cursor, cursor, size);
    tm_db_begin(run->db, false);
    if (stream->met.size > 0 && tm_db_get(run->db, TM_SHELF_META, tm_span_text("met"), &bits) &&
        bits.size == stream->met.size / 8 + 1)
        memcpy(stream->met.bits, bits.bytes, bits.size);
    else if (stream->met.size > 0)
        tm_db_damaged(run->db);
    return tm_db_end(run->db, error);
}

/* A sweep gives way soon enough for the next poll to be on time. A load only gives others a turn.
 */
static int64_t turn_length(const struct tm_run *run, const struct tm_request *request)
{
    if (run->spec->target->before_sql)
        return INT64_MAX / 2;
    /* Each turn that finds something ends in a load of its own. */
    if (tm_run_gathers(run))
        return run->position->loaded ? TM_MINUTE : 5 * TM_MINUTE;
    if (run->position->loaded && tm_watermark_is_used(run->stream))
        return CLAMP(request->period_us / 2, 20 * TM_MILLISECOND, TM_SECOND);
    return TURN_US;
}

static int64_t next_page_rows(const struct tm_run *run, int64_t wanted_us, int64_t took_us)
{
    const int64_t rows = run->stream->page_rows * MIN(wanted_us, took_us * 10) / took_us;
    const int64_t most =
        run->source->conn->driver->short_reads ? tm_slice_batch_rows(run) : 2000000;

    return MAX(MIN(rows, most), 100);
}

static enum tm_status read_pages(struct tm_run *run, struct tm_slice *slice, int64_t turn_us,
                                 struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    const int64_t until_us = g_get_monotonic_time() + turn_us;
    const int64_t page_us = MIN(turn_us, TM_SECOND);

    for (int64_t now_us = g_get_monotonic_time();
         now_us < until_us && !run->position->pass.read_all;) {
        const int64_t rows_before = slice->tally.rows;

        slice->page_rows = stream->plan->pageable ? stream->page_rows : 0;
        TM_TRY(tm_slice_run(run, slice, error));
        run->position->pass.read_all =
            slice->page_rows == 0 || slice->tally.rows - rows_before < slice->page_rows;

        const int64_t took_us = MAX(g_get_monotonic_time() - now_us, 1);

        now_us += took_us;
        stream->page_rows = next_page_rows(run, page_us, took_us);
        if (now_us - stream->pass_saved_us > CHECKPOINT_US && !run->position->pass.read_all)
            TM_TRY(checkpoint(run, error));
    }
    return tm_delivery_drain(run, error);
}

/* Text may not sort as time, so there the rows before `start` are read and then dropped. */
static void start_condition(const struct tm_run *run, GString *condition)
{
    const struct tm_column *watermark = run->stream->plan->watermark;

    if (watermark && watermark->kind != TM_TEXT && !(watermark->flags & TM_LOOSE) &&
        tm_mark_is_set(&run->position->start))
        tm_poll_condition(run, &run->position->start, true, condition);
}

static enum tm_status read_on(struct tm_run *run, const struct tm_request *request,
                              struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    struct tm_position *position = run->position;
    const int64_t began_us = g_get_monotonic_time();
    g_autoptr(GString) cursor = g_string_new_len(stream->cursor->str, (gssize)stream->cursor->len);
    g_autoptr(GString) condition = g_string_new(NULL);
    struct tm_slice slice = {.cursor = cursor,
                             .goes_on = true,
                             .sweeping = position->loaded && tm_watermark_is_used(stream)};

    if (tm_watermark_is_used(stream) && stream->polling.now_us == 0)
        TM_TRY(tm_poll_read_clock(run, request, error));
    start_condition(run, condition);
    slice.condition = condition->len > 0 ? condition->str : NULL;
    TM_TRY(read_pages(run, &slice, turn_length(run, request), error));

    const int64_t cost_us = g_get_monotonic_time() - began_us;

    position->pass.cost_us += cost_us;
    position->pass.bytes += slice.tally.bytes;
    stream->pass_tally.superseded += slice.tally.superseded;
    stream->pass_tally.unstamped += slice.tally.missed[0];
    stream->pass_tally.backdated += slice.tally.missed[1];
    if (!position->loaded && tm_watermark_is_used(stream))
        tm_poll_weigh(run, &slice.tally, cost_us);
    tm_watermark_adopt(run, &slice.tally.sighting);
    return TM_OK;
}

static void report(const struct tm_run *run)
{
    const struct tm_stream *stream = run->stream;
    const char *name = run->spec->name;

    if (stream->pass_tally.unstamped > 0)
        tm_log(LOG_WARNING,
               "%s: the sweep found %" G_GINT64_FORMAT
               " rows that polling had missed: they were changed without a change to %s",
               name, stream->pass_tally.unstamped, stream->plan->watermark_name);
    if (stream->pass_tally.backdated > 0)
        tm_log(
            LOG_WARNING,
            "%s: the sweep found %" G_GINT64_FORMAT
            " rows that polling had missed: their %s was backdated, or set long before the commit",
            name, stream->pass_tally.backdated, stream->plan->watermark_name);
    if (stream->pass_tally.superseded > 0 && !run->position->loaded)
        tm_log(LOG_WARNING,
               "%s: %" G_GINT64_FORMAT
               " rows share their key (%s) with a later row, which is the one written",
               name, stream->pass_tally.superseded, run->position->key);
}

static enum tm_status finish(struct tm_run *run, struct tm_outcome *outcome, struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    struct tm_position *position = run->position;

    TM_TRY(tm_target_add_key(run, error));
    report(run);
    outcome->swept_as_of_us = stream->pass_began_us;
    if (!position->loaded || !tm_watermark_is_used(stream))
        outcome->fresh_as_of_us = stream->pass_began_us;
    run->dirty |= stream->pass_stored || tm_watermark_is_used(stream);
    /* Rows below the watermark may mean that the column is not as far ahead as it was. */
    position->zone_known &= stream->pass_tally.backdated == 0 ||
                            position->zone_us <= MIN(0, stream->polling.server_zone_us) ||
                            position->zone_us == stream->polling.server_zone_us;
    position->missed += stream->pass_tally.unstamped + stream->pass_tally.backdated;
    position->swept_us = g_get_real_time();
    position->sweep_cost_us = position->pass.cost_us;
    position->sweep_bytes = position->pass.bytes;
    json_decref(g_steal_pointer(&position->old_columns));
    tm_position_reload(position);
    position->loaded = true;
    position->sweep_owed &= tm_watermark_is_used(stream);
    tm_bitmap_reset(&stream->met, 0);
    stream->target_was_empty = false;
    stream->progress_total = 0;
    return TM_OK;
}

enum tm_status tm_pass_continue(struct tm_run *run, const struct tm_request *request,
                                struct tm_outcome *outcome, struct tm_error *error)
{
    const struct tm_pass *pass = &run->position->pass;

    if (!pass->read_all)
        TM_TRY(read_on(run, request, error));
    if (pass->read_all && run->stream->plan->keyed && run->stream->met.size > 0)
        TM_TRY(tm_remove_unmet(run, request, outcome, error));
    outcome->unfinished = !pass->read_all || outcome->wants_children;
    if (!outcome->unfinished)
        return finish(run, outcome, error);
    run->stream->pass_stored = true;
    return g_get_monotonic_time() - run->stream->pass_saved_us > CHECKPOINT_US
               ? checkpoint(run, error)
               : TM_OK;
}
