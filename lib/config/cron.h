// SPDX-License-Identifier: MIT
/* Five-field cron schedules. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct tm_cron {
    uint64_t minutes, hours, days, months, weekdays; /* One bit for each value; 0: no schedule. */
    bool either_day; /* Day and weekday were both given, so one of them is enough. */
};

enum tm_status tm_cron_parse(const char *text, struct tm_cron *cron, struct tm_error *error);

/* The first firing after a Unix time, or INT64_MAX. A time that the clocks skip fires as they jump;
 * one that they repeat fires once, unless the schedule is for every hour. */
int64_t tm_cron_next(const struct tm_cron *cron, GTimeZone *zone, int64_t after_us);
