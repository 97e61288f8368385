// SPDX-License-Identifier: MIT
/* Writes log lines whole, with no control character that a name or value could bring. */
#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

static int threshold = LOG_INFO;
static bool timed, journal;

void tm_log_open(int level, bool with_time)
{
    threshold = level;
    journal = g_log_writer_is_journald(fileno(stderr));
    timed = with_time && !journal;
}

static void add_line(GString *out, int level, const char *subject, const char *text)
{
    const time_t now = time(NULL);
    struct tm fields;
    char stamp[32];

    if (journal)
        g_string_append_printf(out, "<%d>", level);
    if (timed && strftime(stamp, sizeof stamp, "%F %T ", localtime_r(&now, &fields)) > 0)
        g_string_append(out, stamp);
    if (subject) {
        tm_append_printable(out, subject);
        g_string_append(out, ": ");
    }
    tm_append_printable(out, text);
    g_string_append_c(out, '\n');
}

static void emit(int level, const char *subject, const char *text, const char *hint)
{
    if (level > threshold)
        return;

    g_autoptr(GString) lines = g_string_new(NULL);

    add_line(lines, level, subject, text);
    if (*hint)
        add_line(lines, level, "hint", hint);
    fputs(lines->str, stderr);
}

void tm_log(int level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    emit(level, NULL, text, "");
}

void tm_log_error(int level, const char *subject, const struct tm_error *error)
{
    emit(level, subject, error->message, error->hint);
}
