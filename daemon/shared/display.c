// SPDX-License-Identifier: MIT
/* Lays out tables and draws progress. */
#include "daemon/shared/display.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define BAR_WIDTH 24
#define LINE_EVERY_US (10 * TM_SECOND)

const struct heading written_headings[] = {
    {"STREAM", "stream", PLAIN, false},
    {"READ", "rows_read", NUMBER, false},
    {"WRITTEN", "rows_written", NUMBER, false},
    {"DELETED", "rows_deleted", NUMBER, true},
    {"SET ASIDE", "rejected", NUMBER, false},
    {"OUTCOME", "outcome", PLAIN, true},
    {0},
};

static char *raw_text(json_t *value, enum style style)
{
    if (!value || json_is_null(value))
        return g_strdup("-");
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    if (style == SECONDS)
        return tm_duration_show((int64_t)(json_number_value(value) * TM_SECOND));
    if (style == BYTES)
        return g_format_size((guint64)json_integer_value(value));
    if (!json_is_object(value))
        return json_dumps(value, JSON_ENCODE_ANY);

    GString *pairs = g_string_new(NULL);
    const char *key;
    json_t *member;

    json_object_foreach (value, key, member) {
        g_autofree char *text = json_is_null(member) ? g_strdup("NULL") : raw_text(member, PLAIN);

        g_string_append_printf(pairs, "%s%s=%s", pairs->len > 0 ? ", " : "", key, text);
    }
    return g_string_free(pairs, FALSE);
}

static char *printable(const char *text)
{
    GString *out = g_string_new(NULL);

    tm_append_printable(out, text);
    return g_string_free(out, FALSE);
}

static int width_of(const char *text)
{
    int width = 0;

    for (; *text; text = g_utf8_next_char(text))
        width += 1 + g_unichar_iswide(g_utf8_get_char(text)) -
                 g_unichar_iszerowidth(g_utf8_get_char(text));
    return width;
}

/* Adds the column to each line, the first of which is the headings'. */
static void add_column(const struct heading *heading, const json_t *rows, GPtrArray *lines)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    bool shown = !heading->optional;
    int width = 0;

    for (size_t i = 0; i < lines->len; i++) {
        g_autofree char *text =
            i == 0 ? g_strdup(heading->title)
                   : raw_text(json_object_get(json_array_get(rows, i - 1), heading->key),
                              heading->style);

        g_ptr_array_add(cells, printable(text));
        shown |= i > 0 && !g_str_equal(text, "-") && !g_str_equal(text, "0");
        width = MAX(width, width_of(cells->pdata[i]));
    }
    for (size_t i = 0; shown && i < lines->len; i++) {
        const int pad = width - width_of(cells->pdata[i]);
        const bool right = heading->style != PLAIN;

        g_string_append_printf(lines->pdata[i], "%*s%s%*s  ", right ? pad : 0, "",
                               (char *)cells->pdata[i], right ? 0 : pad, "");
    }
}

void display_table(const struct heading *headings, const json_t *rows)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new();

    for (size_t i = 0; i <= json_array_size(rows); i++)
        g_ptr_array_add(lines, g_string_new(NULL));
    for (; headings->title; headings++)
        add_column(headings, rows, lines);
    for (size_t i = 0; i < lines->len; i++) {
        g_autofree char *line = g_string_free(lines->pdata[i], FALSE);

        puts(g_strchomp(line));
    }
}

void display_line(const char *subject, const char *text)
{
    g_autofree char *whole = g_strconcat(subject ? subject : "", subject ? ": " : "", text, NULL);
    g_autofree char *line = printable(whole);

    puts(line);
}

void meter_show(struct meter *meter, int64_t rows, int64_t total)
{
    const int64_t now_us = g_get_monotonic_time();
    const bool terminal = isatty(STDERR_FILENO);

    if (meter->began_us == 0 || rows < meter->last_rows)
        *meter = (struct meter){now_us, meter->shown_us ? meter->shown_us : now_us, rows, rows,
                                meter->drawn};
    meter->last_rows = rows;
    if (rows == meter->first_rows || (!terminal && now_us - meter->shown_us < LINE_EVERY_US))
        return;

    const double rate =
        (double)(rows - meter->first_rows) * TM_SECOND / (double)MAX(now_us - meter->began_us, 1);
    g_autoptr(GString) line = g_string_new(terminal ? "\r\033[K" : "");

    for (int i = 0; terminal && total >= rows && i < BAR_WIDTH; i++)
        g_string_append_printf(line, "%s%c%s", i == 0 ? "[" : "",
                               i < rows * BAR_WIDTH / total ? '#' : '.',
                               i == BAR_WIDTH - 1 ? "] " : "");
    g_string_append_printf(line, "%" G_GINT64_FORMAT " rows, %.0f a second", rows, rate);
    if (total >= rows) {
        g_autofree char *left =
            tm_duration_show((int64_t)((double)(total - rows) / rate * TM_SECOND));

        g_string_append_printf(line, ", %d%%, %s left", (int)(rows * 100 / total), left);
    }
    /* On a terminal the cursor goes back, so that a log line takes the bar's place. */
    fputs(g_string_append_c(line, terminal ? '\r' : '\n')->str, stderr);
    meter->shown_us = now_us;
    meter->drawn = terminal;
}

void meter_clear(struct meter *meter)
{
    if (meter->drawn)
        fputs("\r\033[K", stderr);
    meter->drawn = false;
}
