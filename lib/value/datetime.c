// SPDX-License-Identifier: MIT
/* Counts days, and prints and reads dates and times. */
#include "lib/value/datetime.h"

#include <string.h>

/* The calendar repeats every 400 years. Years are counted from March, which puts the leap day
 * last; 2000-03-01, day 60, starts such a cycle. */
enum {
    CYCLE_DAYS = 146097,
    CYCLE_START = 60,
};

static int64_t days_before_year(int64_t year_of_cycle)
{
    return year_of_cycle * 365 + year_of_cycle / 4 - year_of_cycle / 100 + year_of_cycle / 400;
}

static const int32_t days_before_month[] = {0,   31,  61,  92,  122, 153, 184,
                                            214, 245, 275, 306, 337, 367};

int64_t tm_days_from_civil(struct tm_civil date)
{
    const int64_t year = (int64_t)date.year - 2000 - (date.month < 3);
    const int64_t cycle = tm_floor_div(year, 400);

    return CYCLE_START + cycle * CYCLE_DAYS + days_before_year(year - cycle * 400) +
           days_before_month[(date.month + 9) % 12] + date.day - 1;
}

struct tm_civil tm_civil_from_days(int64_t days)
{
    const int64_t cycle = tm_floor_div(days - CYCLE_START, CYCLE_DAYS);
    const int64_t day_of_cycle = days - CYCLE_START - cycle * CYCLE_DAYS;
    int64_t year = day_of_cycle / 365;

    year -= days_before_year(year) > day_of_cycle;
    const int32_t day = (int32_t)(day_of_cycle - days_before_year(year));
    int32_t month = day / 31;

    month += days_before_month[month + 1] <= day;
    return (struct tm_civil){.year = (int32_t)(2000 + cycle * 400 + year + (month >= 10)),
                             .month = (month + 2) % 12 + 1,
                             .day = day - days_before_month[month] + 1};
}

bool tm_civil_valid(struct tm_civil date)
{
    return date.month >= 1 && date.month <= 12 && date.day >= 1 && date.day <= 31 &&
           (date.day <= 28 || tm_civil_from_days(tm_days_from_civil(date)).day == date.day);
}

static char *put_digits(char *to, uint64_t number, int width)
{
    for (int i = width; i-- > 0; number /= 10)
        to[i] = (char)('0' + number % 10);
    return to + width;
}

static char *put_clock(char *to, uint64_t micros, uint32_t nanos)
{
    const uint64_t seconds = micros / TM_SECOND_US;
    const uint64_t fraction = micros % TM_SECOND_US * 1000 + nanos;
    const uint64_t hours = seconds / 3600;

    to = hours > 99 ? tm_format_int(to, (int64_t)hours) : put_digits(to, hours, 2);
    *to++ = ':';
    to = put_digits(to, seconds / 60 % 60, 2);
    *to++ = ':';
    to = put_digits(to, seconds % 60, 2);
    if (fraction > 0) {
        *to++ = '.';
        for (to = put_digits(to, fraction, 9); to[-1] == '0';)
            to--;
    }
    return to;
}

static char *put_text(char *to, const char *text)
{
    return mempcpy(to, text, strlen(text));
}

char *tm_datetime_format(char *to, const struct tm_value *value)
{
    const int64_t count = value->integer;

    if (value->kind == TM_TIME && count >= 0)
        return put_clock(to, (uint64_t)count, value->nanos);
    if (value->kind == TM_TIME)
        return put_clock(put_text(to, "-"), 0 - (uint64_t)count - (value->nanos > 0),
                         (1000 - value->nanos) % 1000);
    if (count == TM_FOREVER || count == TM_NEVER)
        return put_text(to, count < 0 ? "-infinity" : "infinity");

    const int64_t days = value->kind == TM_DATE ? count : tm_floor_div(count, TM_DAY_US);
    const struct tm_civil date = tm_civil_from_days(days);
    const int64_t year = date.year > 0 ? date.year : 1 - (int64_t)date.year;

    to = year > 9999 ? tm_format_int(to, year) : put_digits(to, (uint64_t)year, 4);
    *to++ = '-';
    to = put_digits(to, (uint64_t)date.month, 2);
    *to++ = '-';
    to = put_digits(to, (uint64_t)date.day, 2);
    if (value->kind != TM_DATE) {
        *to++ = ' ';
        to = put_clock(to, (uint64_t)count - (uint64_t)days * TM_DAY_US, value->nanos);
    }
    if (value->kind == TM_INSTANT)
        to = put_text(to, "+00:00");
    return date.year > 0 ? to : put_text(to, " BC");
}

struct scan {
    const char *at, *end;
};

static bool take(struct scan *scan, const char *text)
{
    const size_t size = strlen(text);

    if ((size_t)(scan->end - scan->at) < size || memcmp(scan->at, text, size) != 0)
        return false;
    scan->at += size;
    return true;
}

static bool take_number(struct scan *scan, int fewest, int most, int32_t *number)
{
    int count = 0;

    for (*number = 0; count < most && scan->at < scan->end && g_ascii_isdigit(*scan->at); count++)
        *number = *number * 10 + (*scan->at++ - '0');
    return count >= fewest;
}

static bool take_clock(struct scan *scan, int hour_digits, struct tm_value *clock)
{
    int32_t hours, minutes, seconds = 0, fraction = 0;

    if (!take_number(scan, 2, hour_digits, &hours) || !take(scan, ":") ||
        !take_number(scan, 2, 2, &minutes) || minutes > 59)
        return false;
    if (take(scan, ":")) {
        if (!take_number(scan, 2, 2, &seconds) || seconds > 59)
            return false;
        if (take(scan, ".")) {
            const char *first = scan->at;

            if (!take_number(scan, 1, 9, &fraction))
                return false;
            for (ptrdiff_t digits = scan->at - first; digits < 9; digits++)
                fraction *= 10;
        }
    }
    *clock = tm_integer(TM_TIME, (((int64_t)hours * 60 + minutes) * 60 + seconds) * TM_SECOND_US +
                                     fraction / 1000);
    clock->nanos = (uint32_t)(fraction % 1000);
    return true;
}

/* Takes a zone, if there is one, and makes the time stamp an instant. */
static bool take_zone(struct scan *scan, struct tm_value *value)
{
    const bool behind = take(scan, "-") || take(scan, " -");
    int32_t hours = 0, minutes = 0;

    if (behind || take(scan, "+") || take(scan, " +")) {
        if (!take_number(scan, 2, 2, &hours) || hours > 23)
            return false;
        if ((take(scan, ":") || scan->at < scan->end) &&
            (!take_number(scan, 2, 2, &minutes) || minutes > 59))
            return false;
    } else if (!take(scan, "Z")) {
        return true;
    }
    value->kind = TM_INSTANT;
    value->integer += (behind ? 1 : -1) * ((int64_t)hours * 60 + minutes) * 60 * TM_SECOND_US;
    return true;
}

static bool parse_time(struct scan scan, struct tm_value *value)
{
    const bool negative = take(&scan, "-");

    if (!take_clock(&scan, 6, value) || scan.at != scan.end)
        return false;
    if (negative) {
        value->integer = -value->integer - (value->nanos > 0);
        value->nanos = (1000 - value->nanos) % 1000;
    }
    return true;
}

static bool parse_date(struct scan scan, struct tm_value *value)
{
    const bool before_christ = scan.end - scan.at > 3 && memcmp(scan.end - 3, " BC", 3) == 0;
    struct tm_civil date;
    int64_t midnight;

    scan.end -= before_christ ? 3 : 0;
    if (!take_number(&scan, 4, 7, &date.year) || date.year == 0 || !take(&scan, "-") ||
        !take_number(&scan, 2, 2, &date.month) || !take(&scan, "-") ||
        !take_number(&scan, 2, 2, &date.day))
        return false;
    if (before_christ)
        date.year = 1 - date.year;
    if (!tm_civil_valid(date))
        return false;

    const int64_t days = tm_days_from_civil(date);

    *value = tm_integer(TM_DATE, days);
    if (scan.at == scan.end)
        return true;
    if (!(take(&scan, " ") || take(&scan, "T")) || !take_clock(&scan, 2, value) ||
        value->integer >= TM_DAY_US)
        return false;
    value->kind = TM_TIMESTAMP;
    return take_zone(&scan, value) && scan.at == scan.end &&
           !__builtin_mul_overflow(days, TM_DAY_US, &midnight) &&
           !__builtin_add_overflow(value->integer, midnight, &value->integer);
}

bool tm_datetime_parse(const char *text, size_t size, struct tm_value *value)
{
    const struct scan whole = {text, text + size};
    struct scan scan = whole;
    const bool negative = take(&scan, "-");
    struct tm_value parsed;

    if (take(&scan, "infinity") && scan.at == scan.end)
        parsed = tm_integer(TM_TIMESTAMP, negative ? TM_NEVER : TM_FOREVER);
    else if (!parse_date(whole, &parsed) && !parse_time(whole, &parsed))
        return false;
    *value = parsed;
    return true;
}
