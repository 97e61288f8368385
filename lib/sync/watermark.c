// SPDX-License-Identifier: MIT
/* Judges watermark values. A clock never raises the watermark; it only disqualifies values. */
#include "lib/sync/watermark.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/sql/sql.h"
#include "lib/value/convert.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"

#define FURTHEST_ZONE_US (14 * TM_HOUR + TM_MINUTE)
#define ZONE_STEP_US (15 * TM_MINUTE)
#define ZONE_VOTES 3

static bool is_textual(const struct tm_column *column)
{
    return column->kind == TM_TEXT || (column->flags & TM_LOOSE);
}

/* Only four-digit years with no offset, or a zero one, sort as text the way they do as time. */
static bool text_to_time(struct tm_value *value)
{
    const struct tm_value text = *value;

    if (text.size < 10 || text.bytes[4] != '-' || text.bytes[text.size - 1] == 'C' ||
        !tm_datetime_parse(text.bytes, text.size, value))
        return false;
    for (uint32_t i = text.size - 1; value->kind == TM_INSTANT && !strchr("+-Z", text.bytes[i]);
         i--)
        if (text.bytes[i] != '0' && text.bytes[i] != ':')
            return false;
    if (value->kind == TM_DATE)
        value->integer *= TM_DAY_US;
    value->kind = TM_TIMESTAMP;
    return true;
}

static bool is_finite(struct tm_value value)
{
    struct tm_digits digits;

    if (value.kind == TM_FLOAT)
        return isfinite(value.real);
    if (value.kind == TM_DECIMAL)
        return value.size <= TM_MARK_BYTES && tm_decimal_split(&value, &digits);
    return !tm_kind_is_calendar(value.kind) ||
           (value.integer != TM_FOREVER && value.integer != TM_NEVER);
}

static bool is_sortable(const struct tm_stream *stream, struct tm_value *value,
                        const struct tm_sighting *sighting)
{
    if (!is_textual(stream->plan->watermark))
        return value->kind != TM_BYTES || value->size == 8;
    if (value->kind == TM_BYTES || (value->kind == TM_TEXT && !text_to_time(value)))
        return false;

    const struct tm_mark *known =
        tm_mark_is_set(&sighting->highest) ? &sighting->highest : &stream->position.watermark;

    return !tm_mark_is_set(known) ||
           (known->value.kind == TM_TIMESTAMP) == (value->kind == TM_TIMESTAMP);
}

static bool is_future(const struct tm_stream *stream, struct tm_value value)
{
    const struct tm_value *ceiling = &stream->polling.ceiling.value;

    return value.kind == ceiling->kind && value.integer > ceiling->integer;
}

struct tm_value tm_watermark_see(const struct tm_stream *stream, struct tm_value cell,
                                 struct tm_sighting *sighting)
{
    struct tm_value value = cell;

    if (cell.kind == TM_NULL || cell.kind == TM_ODD_DATE) {
        sighting->nulls += cell.kind == TM_NULL;
        return (struct tm_value){0};
    }
    if (!is_sortable(stream, &value, sighting)) {
        sighting->unsortable = true;
        sighting->example = tm_mark_of(cell);
        return (struct tm_value){0};
    }
    if (is_future(stream, value)) {
        if (sighting->future++ == 0 || tm_mark_order(value, &sighting->lowest_future) < 0)
            sighting->lowest_future = tm_mark_of(value);
        return value;
    }

    const int order = is_finite(value) ? tm_mark_order(value, &sighting->highest) : -1;

    if (order > 0 && tm_kind_has_bytes(value.kind))
        sighting->highest = tm_mark_of(value);
    else if (order > 0)
        sighting->highest.value = value;
    if (order >= 0)
        sighting->ties = order > 0 ? 1 : sighting->ties + 1;
    return value;
}

void tm_watermark_see_sent(const struct tm_stream *stream, struct tm_value value,
                           struct tm_sighting *sighting)
{
    if (value.kind != TM_TIMESTAMP)
        return;
    if (!is_future(stream, value))
        sighting->sent_past = true;
    else if (value.integer <= stream->polling.now_us + FURTHEST_ZONE_US &&
             tm_mark_order(value, &sighting->newest_sent) > 0)
        sighting->newest_sent.value = value;
}

bool tm_watermark_skips(const struct tm_position *position, struct tm_value value)
{
    if (value.kind == TM_NULL)
        return false;
    if (tm_mark_is_set(&position->start) &&
        (value.kind == TM_TIMESTAMP) == (position->start.value.kind == TM_TIMESTAMP) &&
        tm_mark_order(value, &position->start) < position->start_exclusive)
        return true;
    for (unsigned i = 0; i < position->skips->len; i++) {
        const struct tm_skip *skip = &g_array_index(position->skips, struct tm_skip, i);

        if (tm_mark_order(value, &skip->after) > 0 && tm_mark_order(value, &skip->before) < 0)
            return true;
    }
    return false;
}

/* Until the rows show otherwise, a zone-less column is taken to be in the zone that lies further
 * behind, UTC or the server's: a ceiling that is too low costs reading, one too high loses rows. */
static struct tm_mark ceiling_at(const struct tm_run *run, int64_t now_us)
{
    const struct tm_column *column = run->stream->plan->watermark;
    const int64_t zone_us = run->position->zone_known ? run->position->zone_us
                                                      : MIN(0, run->stream->polling.server_zone_us);

    if (is_textual(column) || column->kind == TM_TIMESTAMP)
        return tm_mark_of(tm_integer(TM_TIMESTAMP, now_us + zone_us));
    if (column->kind == TM_DATE)
        return tm_mark_of(tm_integer(TM_DATE, tm_floor_div(now_us + zone_us, TM_DAY_US)));
    return column->kind == TM_INSTANT ? tm_mark_of(tm_integer(TM_INSTANT, now_us))
                                      : (struct tm_mark){0};
}

void tm_watermark_set_clock(struct tm_run *run, const struct tm_listing *listing)
{
    struct tm_polling *polling = &run->stream->polling;

    if (listing->blind && !polling->blind)
        tm_log(LOG_NOTICE, "%s: late commits are left to lookback and the sweep: %s",
               run->spec->name, listing->blind);
    polling->now_us = listing->now_us;
    polling->server_zone_us = listing->zone_us;
    polling->blind = listing->blind;
    polling->ceiling = ceiling_at(run, listing->now_us);
}

/* A column that is steadily ahead would otherwise be read for hours back at every poll. */
static void learn_zone(struct tm_run *run, const struct tm_sighting *sighting)
{
    struct tm_polling *polling = &run->stream->polling;

    if (!tm_mark_is_set(&sighting->newest_sent) || (sighting->sent_past && run->position->loaded))
        return;

    const int64_t ahead_us = sighting->newest_sent.value.integer - polling->now_us - TM_MINUTE;
    const int64_t zone_us = -tm_floor_div(-ahead_us, ZONE_STEP_US) * ZONE_STEP_US;

    if (polling->now_us + zone_us <= polling->ceiling.value.integer)
        return;
    polling->zone_votes = zone_us == polling->zone_guess_us ? polling->zone_votes + 1 : 1;
    polling->zone_guess_us = zone_us;
    if (zone_us != 0 && zone_us != polling->server_zone_us && polling->zone_votes < ZONE_VOTES)
        return;
    tm_log(LOG_INFO, "%s: %s is kept %+g hours from UTC", run->spec->name,
           run->stream->plan->watermark_name, (double)zone_us / TM_HOUR);
    run->position->zone_us = zone_us;
    run->position->zone_known = run->dirty = true;
    polling->heavy_future = false;
}

void tm_watermark_adopt(struct tm_run *run, const struct tm_sighting *sighting)
{
    struct tm_position *position = run->position;

    if (!tm_watermark_is_used(run->stream))
        return;
    if (sighting->unsortable) {
        const struct tm_value example = tm_mark_value(&sighting->example);
        g_autofree char *text = tm_value_show(&example, 40);

        tm_log(LOG_WARNING,
               "%s: %s holds values that do not sort as time (%s), so every run compares the whole "
               "table",
               run->spec->name, run->stream->plan->watermark_name, text);
        position->watermark_distrusted = position->sweep_owed = run->dirty = true;
        position->watermark = (struct tm_mark){0};
        return;
    }
    run->dirty |= tm_mark_compare(&sighting->highest, &position->watermark) > 0;
    tm_mark_raise(&position->watermark, &sighting->highest);
    learn_zone(run, sighting);
}

static void compare(const struct tm_plan *plan, GString *sql, const char *comparison,
                    struct tm_value value)
{
    g_string_append_printf(sql, "%s %s ", plan->watermark_sql, comparison);
    plan->dialect->literal(sql, &value, plan->watermark);
}

/* The bound is the shortest text for its time, which sorts before every longer one, and is given
 * for both a space and a T before the hour. */
static void compare_text(const struct tm_plan *plan, GString *sql, const char *comparison,
                         struct tm_value time)
{
    char text[TM_DATETIME_TEXT];

    if (comparison[0] == '<')
        time = tm_integer(TM_DATE, tm_floor_div(time.integer, TM_DAY_US) + 1);
    else if (!comparison[1])
        time = tm_integer(TM_TIMESTAMP, time.integer + 1);

    const size_t size =
        (size_t)(tm_datetime_format(text, &time) - text) -
        (time.kind != TM_DATE && time.integer % TM_MINUTE == 0 && time.nanos == 0 ? 3 : 0);

    if (time.kind == TM_DATE || (time.integer % TM_DAY_US == 0 && time.nanos == 0)) {
        compare(plan, sql, time.kind == TM_DATE ? "<" : ">=", tm_bytes(TM_TEXT, text, 10));
        return;
    }
    compare(plan, g_string_append_c(sql, '('), ">=", tm_bytes(TM_TEXT, text, size));
    text[10] = 'T';
    compare(plan, g_string_append(sql, " AND "), "<", tm_bytes(TM_TEXT, text, 11));
    compare(plan, g_string_append(sql, " OR "), ">=", tm_bytes(TM_TEXT, text, size));
    g_string_append_c(sql, ')');
}

void tm_watermark_compare(const struct tm_plan *plan, GString *sql, const char *comparison,
                          const struct tm_mark *mark)
{
    if (is_textual(plan->watermark) && mark->value.kind == TM_TIMESTAMP)
        compare_text(plan, sql, comparison, mark->value);
    else
        compare(plan, sql, comparison, tm_mark_value(mark));
}

static enum tm_status probe(struct tm_run *run, const struct tm_mark *ceiling,
                            struct tm_mark *highest, struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autoptr(GString) sql = g_string_new(NULL);
    TM_AUTO_BATCH batch = tm_batch_new();
    struct tm_sighting sighting = {0};

    tm_sql_select(sql, plan->dialect, &plan->source->relation, &plan->watermark,
                  (const char *const *)&plan->watermark_sql, 1);
    g_string_append_printf(sql, " WHERE (%s) AND ", plan->filter ? plan->filter : "1 = 1");
    if (tm_mark_is_set(ceiling))
        tm_watermark_compare(plan, sql, "<=", ceiling);
    else
        g_string_append_printf(sql, "%s IS NOT NULL", plan->watermark_sql);
    g_string_append_printf(sql, " ORDER BY %s DESC", plan->watermark_sql);
    tm_sql_limit(sql, plan->dialect, 1);
    if (tm_link_read_all(run->source,
                         &(struct tm_read){sql->str, &plan->watermark, 1, .small = true}, &batch,
                         error) != TM_OK)
        return tm_context(error, "cannot read %s", run->spec->table);

    struct tm_rows rows = tm_batch_rows(&batch);
    const char *cell = tm_rows_next(&rows);
    const struct tm_value value =
        cell ? tm_watermark_see(run->stream, tm_cell_next(&cell), &sighting) : (struct tm_value){0};

    *highest = is_finite(value) ? tm_mark_of(value) : (struct tm_mark){0};
    return TM_OK;
}

enum tm_status tm_watermark_probe(struct tm_run *run, struct tm_mark *highest,
                                  struct tm_error *error)
{
    const struct tm_mark ceiling = ceiling_at(run, g_get_real_time() - TM_EPOCH_US);

    return probe(run, &ceiling, highest, error);
}

/* A row version: in hexadecimal after 0x, or after \x as it is shown, or else in decimal. */
static enum tm_status parse_version(const char *text, struct tm_mark *mark, struct tm_error *error)
{
    const bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0 || g_str_has_prefix(text, "\\x");
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(hex ? text + 2 : text, hex ? 16 : 10, 0, UINT64_MAX, &number,
                                    NULL)) {
        tm_fail(error, TM_FAILED, "\"%s\" is not a row version", text);
        return tm_hint(error, "write it as 0x00000000000007D1");
    }
    number = GUINT64_TO_BE(number);
    *mark = tm_mark_of(tm_bytes(TM_BYTES, &number, sizeof number));
    return TM_OK;
}

enum tm_status tm_watermark_parse(const struct tm_column *column, const char *text,
                                  struct tm_mark *mark, struct tm_error *error)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    const struct tm_value typed = tm_bytes(TM_TEXT, text, strlen(text));
    const enum tm_kind loose[] = {TM_TIMESTAMP, TM_INT, TM_FLOAT};
    const size_t choices = !is_textual(column)        ? 0
                           : column->flags & TM_LOOSE ? G_N_ELEMENTS(loose)
                                                      : 1;

    if (choices == 0 && column->kind == TM_BYTES && column->max_bytes == 8)
        return parse_version(text, mark, error);
    for (size_t i = 0; i < MAX(choices, 1); i++) {
        struct tm_value value = typed;

        if (!tm_convert(&value, choices ? loose[i] : column->kind, false, scratch) &&
            is_finite(value)) {
            *mark = tm_mark_of(value);
            return TM_OK;
        }
    }
    return tm_fail_to_parse(text, column, error);
}

enum tm_status tm_fail_to_parse(const char *text, const struct tm_column *column,
                                struct tm_error *error)
{
    tm_fail(error, TM_FAILED, "\"%s\" is not a value of the type %s", text, column->native);
    return tm_hint(error,
                   "write times as 2027-01-31 08:00:00, dates as 2027-01-31 and numbers in digits");
}

enum tm_status tm_watermark_find_start(struct tm_run *run, struct tm_error *error)
{
    struct tm_position *position = run->position;
    const char *text = run->spec->job->start;

    if (!text || position->start_known)
        return TM_OK;
    position->start_exclusive = g_ascii_strcasecmp(text, "now") == 0;
    if (position->start_exclusive) {
        /* What the table holds says where "now" is, in whatever zone the column is kept. */
        const bool zoned = run->stream->plan->watermark->kind == TM_INSTANT;
        const struct tm_mark ceiling =
            ceiling_at(run, g_get_real_time() - TM_EPOCH_US + (zoned ? 0 : FURTHEST_ZONE_US));

        TM_TRY(probe(run, &ceiling, &position->start, error));
    } else if (tm_watermark_parse(run->stream->plan->watermark, text, &position->start, error) !=
               TM_OK) {
        return tm_context(error, "start");
    }
    position->start_known = run->dirty = true;
    return TM_OK;
}
