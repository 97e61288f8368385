// SPDX-License-Identifier: MIT
/* Writes that take no notice of the ledger, each in one transaction of the target. */
#pragma once

#include "lib/sync/run.h"

/* A run in mode snapshot or replace. */
enum tm_status tm_send_whole(struct tm_run *run, struct tm_error *error);

/* Acts on a watermark that the operator has set, if there is one. */
enum tm_status tm_send_requested(struct tm_run *run, struct tm_error *error);

struct tm_backfill {
    const char *column; /* NULL for the watermark. */
    const char *from, *to;
    bool through; /* `to` is included. */
    bool replace;
};

enum tm_status tm_send_backfill(struct tm_run *run, const struct tm_backfill *backfill,
                                struct tm_error *error);
