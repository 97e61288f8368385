// SPDX-License-Identifier: MIT
/* Polls: reading from the horizon on. */
#pragma once

#include "lib/sync/slice.h"

/* Starts the horizon, before a load. */
enum tm_status tm_poll_start(struct tm_run *run, const struct tm_request *request,
                             struct tm_error *error);

/* Learns the source's time, for a load that is taken up before any poll. */
enum tm_status tm_poll_read_clock(struct tm_run *run, const struct tm_request *request,
                                  struct tm_error *error);

/* Notes which sets of rows are too large to read at every poll, and when to read them next. */
void tm_poll_weigh(struct tm_run *run, const struct tm_tally *tally, int64_t cost_us);

/* Tries to show, from the source alone, that nothing has changed. */
enum tm_status tm_poll_quietly(struct tm_run *run, const struct tm_request *request, bool *quiet,
                               struct tm_error *error);

enum tm_status tm_poll(struct tm_run *run, const struct tm_request *request,
                       struct tm_error *error);

/* Appends the condition for the rows from this mark on. Appends nothing if that is all rows. */
void tm_poll_condition(const struct tm_run *run, const struct tm_mark *from, bool thorough,
                       GString *condition);
