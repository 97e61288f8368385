// SPDX-License-Identifier: MIT
/* Feeds rows to LOAD DATA LOCAL. A server may ask for any file in reply to any statement, so the
 * name that it gives is never looked at. */
#include "drivers/mysql/load.h"

#include <errmsg.h>

#include "drivers/mysql/format.h"
#include "drivers/mysql/operations.h"
#include "drivers/mysql/types.h"
#include "lib/sql/sql.h"

enum {
    TEXT_BYTES = 64 * 1024,
};

static int open_feed(void **state, const char *name, void *session)
{
    struct tm_mysql_feed *feed = ((struct tm_mysql *)session)->feed;

    (void)name;
    *state = feed;
    if (!feed || feed->opened)
        return 1;
    feed->opened = true;
    return 0;
}

/* Rows are formatted a few at a time, while the server works on those before. */
static int read_feed(void *state, char *buffer, unsigned size)
{
    struct tm_mysql_feed *feed = state;

    if (feed->sent == feed->text->len) {
        feed->sent = feed->text->len = 0;
        while (feed->rows.count > 0 && feed->text->len < TEXT_BYTES)
            tm_mysql_format_line(feed->text, feed->write, tm_rows_next(&feed->rows));
    }

    const size_t taken = MIN(feed->text->len - feed->sent, size);

    memcpy(buffer, feed->text->str + feed->sent, taken);
    feed->sent += taken;
    return (int)taken;
}

static void close_feed(void *state)
{
    (void)state;
}

static int explain_refusal(void *state, char *message, unsigned size)
{
    (void)state;
    g_strlcpy(message, "the server asked for a local file, which Tidemark never sends", size);
    return CR_UNKNOWN_ERROR;
}

void tm_mysql_guard_files(struct tm_mysql *my)
{
    mysql_set_local_infile_handler(my->handle, open_feed, read_feed, close_feed, explain_refusal,
                                   my);
}

/* The file is declared binary, so that bytes need no encoding. Returns a format that turns a field
 * into the column's value, or NULL where its bytes will do. */
static const char *conversion(const struct tm_column *column)
{
    const enum tm_mysql_family family = tm_mysql_family(column);

    if (family == TM_MYSQL_BIT)
        return "CAST(@c%zu AS UNSIGNED)";
    if (family == TM_MYSQL_JSON || family == TM_MYSQL_PLUGIN ||
        !tm_mysql_charset(column->detail)->is_utf8)
        return "CONVERT(@c%zu USING utf8mb4)";
    return NULL;
}

static void append_column(GString *out, const struct tm_write *write, size_t index, bool staged)
{
    if (staged)
        g_string_append_printf(out, "c%zu", index);
    else
        tm_sql_name(out, &tm_mysql_dialect, write->columns[index]->name);
}

void tm_mysql_load_statement(GString *out, const struct tm_write *write, const char *stage)
{
    g_autoptr(GString) assignments = g_string_new(NULL);

    g_string_append(out, "LOAD DATA LOCAL INFILE 'tidemark' INTO TABLE ");
    if (stage)
        g_string_append(out, stage);
    else
        tm_sql_relation(out, &tm_mysql_dialect, &write->table->relation);
    g_string_append(out, " CHARACTER SET binary (");
    for (size_t i = 0; i < write->column_count; i++) {
        const char *format = conversion(write->columns[i]);

        g_string_append(out, i > 0 ? ", " : "");
        if (!format) {
            append_column(out, write, i, stage);
            continue;
        }
        g_string_append_printf(out, "@c%zu", i);
        append_column(g_string_append(assignments, assignments->len > 0 ? ", " : " SET "), write, i,
                      stage);
        g_string_append_printf(g_string_append(assignments, " = "), format, i);
    }
    g_string_append_printf(out, ")%s", assignments->str);
}
