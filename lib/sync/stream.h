// SPDX-License-Identifier: MIT
/* One source table on its way to one target table.
 *
 * A stream is worked on by one thread at a time, which has reserved a place in both its pools. Only
 * `ending`, the progress and tm_stream_facts() may be used from others. */
#pragma once

#include "lib/state/ledger.h"
#include "lib/sync/plan.h"

/* One bit for each ledger entry below `size`. Memory is taken only where bits are set. */
struct tm_bitmap {
    uint8_t *bits;
    uint64_t size;
};

/* The means in the last batch, in bytes; 0 before the first. */
struct tm_row_size {
    size_t cells, key;
};

/* What polls remember only while the process lives. */
struct tm_polling {
    int64_t read_us;    /* When the source was last read. */
    int64_t recheck_us; /* When the lookback is next due. */
    int64_t last_rows;
    unsigned quiet_rechecks;
    struct tm_mark ceiling; /* Values above it are from the future. Unset if none can be. */
    int64_t now_us, server_zone_us;
    int64_t zone_guess_us;
    unsigned zone_votes;
    const char *blind;

    /* Sets of rows that are too large to be read at every poll. */
    struct tm_mark heavy_tie;
    bool heavy_nulls, heavy_future;

    /* While the same query gives the same rows, a poll touches neither state nor target. */
    char *quiet_sql;
    uint64_t quiet_digest;
    int64_t quiet_until_us;
    struct tm_mark quiet_below; /* The lowest value from the future among those rows. */
};

struct tm_stream {
    struct tm_spec *spec;
    char *path;
    _Atomic enum tm_ending ending;
    _Atomic int64_t progress_rows, progress_total; /* Of the long work in hand; 0 if unknown. */

    pthread_mutex_t mutex; /* Guards the next three. */
    json_t *facts;
    struct tm_db *db;
    unsigned db_users;

    bool has_position;
    struct tm_position position;
    struct tm_plan *plan;
    int64_t checked_us; /* When target and receipts were last looked at; 0 makes them due. */
    bool aloof;         /* That look has been put off, and the plan's target is an empty one. */
    bool wants_target;  /* A run has needed the target, and has not ended well. */
    bool has_receipts;
    char receipt_id[33];
    bool target_was_empty; /* The load in hand began with none of its rows in the target. */
    bool has_written;      /* before_sql has run, and after_sql has not. */
    bool vetted;           /* The work in hand is known to be no mass change. */
    bool announced;

    struct tm_polling polling;
    struct tm_bitmap met;
    GString *cursor;       /* The last key that the pass has delivered. */
    int64_t pass_began_us; /* 0 if that was in another process. */
    int64_t pass_saved_us; /* 0 if the pass has to be taken up from the stored position. */
    bool pass_stored;
    int64_t page_rows;
    struct tm_row_size row_size;
    struct {
        int64_t unstamped, backdated, superseded;
    } pass_tally;
    int64_t retry_us, retry_wait_us; /* For rows that wait for other rows. */
    int64_t shared[3];               /* This stream's part of the source pool's costs. */
    int64_t load_share_us;           /* And of the target pool's. */
};

/* What the scheduler asks of a run. Times are monotonic. */
struct tm_request {
    int64_t due_us;
    int64_t period_us;
    int64_t sweep_since_us; /* A sweep that began at this time or later is wanted; or 0. */
    bool poll;              /* Rather than only going on with a pass. */
    bool thorough;          /* Somebody asked: leave nothing for later. */
    bool knows_parents; /* The streams of the tables that this one refers to have had their turn. */
    bool retry_waiting;
    bool may_remove; /* Tables that refer to this one have had their rows removed. */
};

struct tm_outcome {
    int64_t fresh_as_of_us; /* All that was committed before this has been delivered; or 0. */
    int64_t swept_as_of_us;
    int64_t next_sweep_us; /* When a sweep is next due; INT64_MAX for never. */
    int64_t spacing_us;    /* The least period that spares source and target. */
    bool unfinished;       /* It has made room for others, and wants to go on. */
    bool wants_parents, wants_children;
    struct tm_counts counts;
};

/* Takes over the spec. */
struct tm_stream *tm_stream_new(struct tm_spec *spec, const char *state_dir);
void tm_stream_free(struct tm_stream *stream);

/* A stream that reads the same rows and has no state, for looking while the real one runs. */
struct tm_stream *tm_stream_shadow(const struct tm_stream *stream);

/* Goes on under other settings, for the same pair of tables. Takes over the spec. */
void tm_stream_respec(struct tm_stream *stream, struct tm_spec *spec);

/* Drops all that was worked out from the tables and the position, so that the next run starts
 * afresh. */
void tm_stream_forget_plan(struct tm_stream *stream);

/* New facts, of a stream that has never run. */
json_t *tm_facts_of_nothing(void);

/* Reads the stored position, if there is one and it has not been read. */
enum tm_status tm_stream_load(struct tm_stream *stream, struct tm_error *error);

/* From any thread: a copy of what is known of the position, for status. */
json_t *tm_stream_facts(struct tm_stream *stream);

/* From any thread: opens the stream's file, or shares it. */
enum tm_status tm_stream_open(struct tm_stream *stream, struct tm_db **db, struct tm_error *error);
void tm_stream_close(struct tm_stream *stream);

/* Polls, loads or sweeps, as is due. */
enum tm_status tm_stream_run(struct tm_stream *stream, const struct tm_request *request,
                             struct tm_outcome *outcome, struct tm_error *error);

static inline void tm_bitmap_reset(struct tm_bitmap *bitmap, uint64_t size)
{
    g_free(bitmap->bits);
    *bitmap = (struct tm_bitmap){size > 0 ? g_malloc0(size / 8 + 1) : NULL, size};
}

/* An entry beyond the bitmap is newer than it, and counts as set. */
static inline bool tm_bitmap_has(const struct tm_bitmap *bitmap, uint64_t index)
{
    return index >= bitmap->size || (bitmap->bits[index / 8] >> index % 8 & 1);
}

/* Tells whether it was set already. */
static inline bool tm_bitmap_set(struct tm_bitmap *bitmap, uint64_t index)
{
    if (tm_bitmap_has(bitmap, index))
        return true;
    bitmap->bits[index / 8] |= (uint8_t)(1U << index % 8);
    return false;
}
