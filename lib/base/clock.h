// SPDX-License-Identifier: MIT
/* Time for scheduling, in microseconds, and durations as people write them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TM_MILLISECOND G_TIME_SPAN_MILLISECOND
#define TM_SECOND G_TIME_SPAN_SECOND
#define TM_MINUTE G_TIME_SPAN_MINUTE
#define TM_HOUR G_TIME_SPAN_HOUR
#define TM_DAY G_TIME_SPAN_DAY

/* Reads "250ms", "10 s", "1.5h" or "2 minutes", of at most ten years. */
bool tm_duration_parse(const char *text, int64_t *duration_us);

/* A new string such as "0.4s", "12s" or "3m". */
char *tm_duration_show(int64_t duration_us);

/* A new string in RFC 3339 form for a Unix time; NULL for 0. */
char *tm_time_show(int64_t unix_us);
