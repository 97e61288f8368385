// SPDX-License-Identifier: MIT
/* The one operation behind loads, polls, sweeps, backfills and retries: read the source rows that
 * meet a condition, drop those that the ledger knows, and write the rest. */
#pragma once

#include "lib/sync/parcel.h"
#include "lib/sync/watermark.h"

struct tm_tally {
    int64_t rows, bytes;
    int64_t known;      /* Delivered before, in this version. */
    int64_t fresh;      /* New or changed. */
    int64_t changed;    /* Of those, delivered before in another version. */
    int64_t superseded; /* Shared their key with a later row. */
    int64_t missed[2];  /* Below the horizon: with their watermark unchanged, or set back. */
    uint64_t digest;    /* Of the rows wanted, in any order. */
    int64_t wanted;
    struct tm_sighting sighting;
};

struct tm_slice {
    const char *condition; /* May be NULL. */
    int64_t page_rows;     /* If not 0: that many rows, in key order, after `cursor`. */
    GString *cursor;       /* The cells of a key, or empty. It is moved to the last row read. */
    int64_t most_rows;     /* If not 0: any rows, up to that many. */
    bool small;            /* Few rows are expected. */
    bool force;            /* Send rows even if they are known or were skipped. */
    bool dry;              /* Only count. */
    bool sweeping;
    bool goes_on;             /* Another slice follows at once, so it need not be settled. */
    GHashTable *resend;       /* Without a key: digests of known rows to send again, with counts. */
    struct tm_batch *preview; /* With `dry`: gets the source rows that would be sent. */
    size_t preview_rows;
    struct tm_tally tally; /* Added to. */
};

enum tm_status tm_slice_run(struct tm_run *run, struct tm_slice *slice, struct tm_error *error);

/* Runs the slice for the source rows that have these keys. */
enum tm_status tm_slice_by_keys(struct tm_run *run, struct tm_slice *slice, struct tm_rows keys,
                                struct tm_error *error);

/* Sends source rows that were set aside, and takes the batch's buffer for it. `names` has the name
 * (a GString) under which each was kept. */
enum tm_status tm_slice_replay(struct tm_run *run, struct tm_batch *rows, const GPtrArray *names,
                               struct tm_error *error);

/* How many rows, like those read last, are all but sure to be one batch. */
int64_t tm_slice_batch_rows(const struct tm_run *run);

/* The SELECT for a slice. */
void tm_slice_sql(const struct tm_plan *plan, const struct tm_slice *slice, GString *sql);

/* Reads in batches of bounded size, at the pace allowed. `take` may keep the batch's buffer if it
 * leaves another, and ends the read early by setting *stop. */
typedef enum tm_status tm_take_fn(void *context, struct tm_batch *batch, bool last, bool *stop,
                                  struct tm_error *error);
enum tm_status tm_read_batches(struct tm_link *link, const struct tm_read *read, const char *what,
                               tm_take_fn *take, void *context, struct tm_error *error);

/* The same for a SELECT of the plan's inputs from the source. */
enum tm_status tm_read_source(struct tm_run *run, const char *sql, bool small, tm_take_fn *take,
                              void *context, struct tm_error *error);
