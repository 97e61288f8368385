// SPDX-License-Identifier: MIT
/* Watermark values: which count, how they are compared in SQL, and which rows are not wanted.
 *
 * In a column of text, or with no fixed type, ISO 8601 text is held as the TM_TIMESTAMP it means.
 */
#pragma once

#include "lib/sync/run.h"

/* What has been seen of the watermark column in some rows. */
struct tm_sighting {
    struct tm_mark highest; /* Of those not from the future. */
    int64_t ties, nulls, future;
    struct tm_mark lowest_future;
    struct tm_mark newest_sent; /* Of those that any time zone could make current. */
    bool sent_past;             /* A new or changed row was not from the future. */
    bool unsortable;
    struct tm_mark example; /* A value that does not sort as time or number. */
};

static inline bool tm_watermark_is_used(const struct tm_stream *stream)
{
    return stream->plan->watermark && !stream->position.watermark_distrusted &&
           !tm_mode_is_whole(stream->plan->mode);
}

/* Whether the watermark is a row version, of which the listing says how low one can still be. */
static inline bool tm_watermark_is_bounded(const struct tm_plan *plan,
                                           const struct tm_listing *listing)
{
    return listing->lowest_open_version != 0 && plan->watermark->kind == TM_BYTES &&
           (plan->watermark->flags & TM_KEPT_CURRENT);
}

/* Turns a cell of the column into what marks hold; NULL where it has no place in the order. */
struct tm_value tm_watermark_see(const struct tm_stream *stream, struct tm_value cell,
                                 struct tm_sighting *sighting);

/* Notes that a row with this value was new or changed. */
void tm_watermark_see_sent(const struct tm_stream *stream, struct tm_value value,
                           struct tm_sighting *sighting);

/* Whether `start` or the operator has ruled out rows with this value. */
bool tm_watermark_skips(const struct tm_position *position, struct tm_value value);

/* Sets the ceiling from the source's clock. */
void tm_watermark_set_clock(struct tm_run *run, const struct tm_listing *listing);

/* Raises the watermark to what was seen, once those rows are delivered, and learns from them. */
void tm_watermark_adopt(struct tm_run *run, const struct tm_sighting *sighting);

/* Appends a condition on the column: `comparison` is ">=", ">" or "<=". For text it may admit more.
 */
void tm_watermark_compare(const struct tm_plan *plan, GString *sql, const char *comparison,
                          const struct tm_mark *mark);

/* Asks for the highest value that is not from the future by this machine's clock. */
enum tm_status tm_watermark_probe(struct tm_run *run, struct tm_mark *highest,
                                  struct tm_error *error);

/* Reads a value as a user has typed it. */
enum tm_status tm_watermark_parse(const struct tm_column *column, const char *text,
                                  struct tm_mark *mark, struct tm_error *error);

/* Works out what `start` means, the first time that it is needed. */
enum tm_status tm_watermark_find_start(struct tm_run *run, struct tm_error *error);

/* Says that what a user has typed is no value of the column. */
enum tm_status tm_fail_to_parse(const char *text, const struct tm_column *column,
                                struct tm_error *error);
