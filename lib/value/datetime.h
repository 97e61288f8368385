// SPDX-License-Identifier: MIT
/* The calendar, and the text form of dates and times. No time zone is ever consulted. */
#pragma once

#include "lib/value/value.h"

#define TM_SECOND_US INT64_C(1000000)
#define TM_DAY_US (86400 * TM_SECOND_US)
/* 2000-01-01 in Unix time. */
#define TM_EPOCH_US (946684800 * TM_SECOND_US)
/* Enough for any date or time as text. */
#define TM_DATETIME_TEXT 56

struct tm_civil {
    int32_t year; /* 0 is 1 BC */
    int32_t month, day;
};

int64_t tm_days_from_civil(struct tm_civil date);
struct tm_civil tm_civil_from_days(int64_t days);
bool tm_civil_valid(struct tm_civil date);

/* Division that rounds down, for a positive divisor. */
static inline int64_t tm_floor_div(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

/* Writes a DATE, TIME, TIMESTAMP or INSTANT as tm_value_format() does, and returns the end. */
char *tm_datetime_format(char *to, const struct tm_value *value);

/* Reads what tm_datetime_format() writes, and the usual ISO 8601 variants ("T", "Z", an offset,
 * no seconds). The text decides the kind. */
bool tm_datetime_parse(const char *text, size_t size, struct tm_value *value);
