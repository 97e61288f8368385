// SPDX-License-Identifier: MIT
/* Reads cron schedules and finds their next firing. */
#include "lib/config/cron.h"

#include "lib/base/clock.h"
#include "lib/value/datetime.h"

#define EVERY_HOUR ((UINT64_C(1) << 24) - 1)

struct field {
    const char *what;
    unsigned low, high;
    const char *names; /* Three letters each, from `low`. */
};

static const struct field fields[] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static bool read_value(const struct field *field, const char *text, guint64 *value)
{
    for (size_t i = 0; strlen(text) == 3 && field->names[i]; i += 3) {
        if (g_ascii_strncasecmp(text, field->names + i, 3) == 0) {
            *value = field->low + i / 3;
            return true;
        }
    }
    return g_ascii_string_to_unsigned(text, 10, field->low, field->high, value, NULL);
}

static char *cut_at(char *text, char separator)
{
    char *rest = strchr(text, separator);

    if (rest)
        *rest++ = '\0';
    return rest;
}

static bool read_range(const struct field *field, char *text, uint64_t *bits)
{
    const char *step_text = cut_at(text, '/');
    const char *last_text = cut_at(text, '-');
    guint64 first = field->low, last = field->high, step = 1;

    if (step_text && !g_ascii_string_to_unsigned(step_text, 10, 1, field->high, &step, NULL))
        return false;
    if (last_text || !g_str_equal(text, "*")) {
        if (!read_value(field, text, &first) || (last_text && !read_value(field, last_text, &last)))
            return false;
        if (!last_text && !step_text)
            last = first;
        if (field->high == 7 && last == 0 && first > 0)
            last = 7;
    }
    for (guint64 value = first; value <= last; value += step)
        *bits |= UINT64_C(1) << value;
    return first <= last;
}

enum tm_status tm_cron_parse(const char *text, struct tm_cron *cron, struct tm_error *error)
{
    g_autofree char *copy = g_strdup(text);
    uint64_t bits[G_N_ELEMENTS(fields)] = {0};
    char *words[G_N_ELEMENTS(fields) + 1];
    char *rest = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = strtok_r(i == 0 ? copy : NULL, " \t", &rest);
    if (!words[4] || words[5]) {
        tm_fail(error, TM_FAILED, "a schedule has five fields: minute, hour, day, month, weekday");
        return tm_hint(error, "\"30 2 * * mon-fri\" is 02:30 on working days");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_auto(GStrv) ranges = g_strsplit(words[i], ",", -1);

        for (size_t j = 0; ranges[j]; j++) {
            if (!read_range(&fields[i], ranges[j], &bits[i])) {
                tm_fail(error, TM_FAILED, "\"%s\" is not a %s", words[i], fields[i].what);
                return tm_hint(error, "use *, %u to %u, ranges (a-b), steps (*/n) and lists (a,b)",
                               fields[i].low, fields[i].high);
            }
        }
    }
    *cron = (struct tm_cron){bits[0],
                             bits[1],
                             bits[2],
                             bits[3],
                             bits[4] | bits[4] >> 7,
                             words[2][0] != '*' && words[4][0] != '*'};

    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();

    if (tm_cron_next(cron, utc, 0) == INT64_MAX)
        return tm_fail(error, TM_FAILED, "the schedule names a day that never comes");
    return TM_OK;
}

static bool has(uint64_t bits, int64_t value)
{
    return bits >> value & 1;
}

/* Minutes count from 1970 on the wall clock. */
static bool day_matches(const struct tm_cron *cron, int64_t minute)
{
    const int64_t day = minute / 1440;
    const struct tm_civil date = tm_civil_from_days(day - TM_EPOCH_US / TM_DAY_US);
    const bool by_date = has(cron->days, date.day);
    const bool by_week = has(cron->weekdays, (day + 4) % 7);

    return has(cron->months, date.month) &&
           (cron->either_day ? by_date || by_week : by_date && by_week);
}

static int64_t wall_minute(GTimeZone *zone, int64_t minute)
{
    const int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, minute * 60);

    return minute + g_time_zone_get_offset(zone, interval) / 60;
}

int64_t tm_cron_next(const struct tm_cron *cron, GTimeZone *zone, int64_t after_us)
{
    const int64_t start = MAX(after_us, TM_DAY) / TM_MINUTE;
    const int64_t leap_cycle = INT64_C(29) * 366 * 1440;
    int64_t highest = 0; /* The latest that the wall clock has shown. */

    for (int64_t minute = start - 180; minute <= start; minute++)
        highest = MAX(highest, wall_minute(zone, minute));
    for (int64_t minute = start + 1; minute < start + leap_cycle; minute++) {
        const int64_t wall = wall_minute(zone, minute);

        for (int64_t shown = cron->hours == EVERY_HOUR ? wall : highest + 1; shown <= wall; shown++)
            if (has(cron->minutes, shown % 60) && has(cron->hours, shown / 60 % 24) &&
                day_matches(cron, shown))
                return minute * TM_MINUTE;
        highest = MAX(highest, wall);
        if (!day_matches(cron, wall) && wall % 1440 < 1200) {
            minute += 1200 - wall % 1440;
        } else if (!day_matches(cron, wall) && !day_matches(cron, wall + 1440)) {
            minute += 720;
        }
    }
    return INT64_MAX;
}
