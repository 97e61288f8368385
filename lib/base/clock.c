// SPDX-License-Identifier: MIT
/* Reads and shows durations. */
#include "lib/base/clock.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *words[6];
    int64_t size_us;
} units[] = {
    {{"ms", "msec", "millisecond", "milliseconds"}, TM_MILLISECOND},
    {{"s", "sec", "secs", "second", "seconds"}, TM_SECOND},
    {{"m", "min", "mins", "minute", "minutes"}, TM_MINUTE},
    {{"h", "hr", "hour", "hours"}, TM_HOUR},
    {{"d", "day", "days"}, TM_DAY},
};

bool tm_duration_parse(const char *text, int64_t *duration_us)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    g_autofree char *number = g_strndup(lower, strspn(lower, "0123456789."));
    const char *unit = g_strchug(lower + strlen(number));
    char *end = NULL;
    const double count = g_ascii_strtod(number, &end);

    if (end == number || *end)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        const double size = count * (double)units[i].size_us;

        if ((g_strv_contains(units[i].words, unit) || (!*unit && count == 0)) &&
            size <= 3650.0 * TM_DAY) {
            *duration_us = llround(size);
            return true;
        }
    }
    return false;
}

char *tm_duration_show(int64_t duration_us)
{
    size_t unit = G_N_ELEMENTS(units) - 1;

    if (duration_us < 10 * TM_SECOND)
        return g_strdup_printf("%.1fs", (double)MAX(duration_us, 0) / TM_SECOND);
    while (duration_us < 2 * units[unit].size_us)
        unit--;
    return g_strdup_printf("%" G_GINT64_FORMAT "%s", duration_us / units[unit].size_us,
                           units[unit].words[0]);
}

char *tm_time_show(int64_t unix_us)
{
    const time_t seconds = unix_us / TM_SECOND;
    struct tm fields;
    char text[32];

    if (unix_us == 0 || strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &fields)) == 0)
        return NULL;
    return g_strdup_printf("%s.%03dZ", text, (int)(unix_us % TM_SECOND / TM_MILLISECOND));
}
