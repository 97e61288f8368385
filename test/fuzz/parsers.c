// SPDX-License-Identifier: MIT
/* The entry point for libFuzzer. The first byte of an input chooses the parser. */
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/shared/command.h"
#include "daemon/shared/wire.h"
#include "drivers/mysql/cells.h"
#include "drivers/postgres/types.h"
#include "drivers/postgres/wire.h"
#include "drivers/registry.h"
#include "lib/base/clock.h"
#include "lib/driver/url.h"
#include "lib/sql/sql.h"
#include "lib/state/key.h"
#include "lib/value/datetime.h"
#include "lib/value/fit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void show_first(const struct tm_batch *batch)
{
    const char *cell = batch->bytes->str + sizeof(uint32_t);
    const struct tm_value value = tm_cell_next(&cell);

    g_free(tm_value_show(&value, 100));
}

static void configuration(const GString *input)
{
    struct tm_error error;

    /* These would make it read other files. */
    if (strstr(input->str, "@include") || strstr(input->str, "password_file"))
        return;
    g_file_set_contents_full("fuzzed.conf", input->str, (gssize)input->len,
                             G_FILE_SET_CONTENTS_NONE, 0600, NULL);

    struct tm_config *config = tm_config_read("fuzzed.conf", tm_drivers, &error);

    g_clear_pointer(&config, tm_config_unref);
}

static void url(const GString *input)
{
    struct tm_error error;

    for (const struct tm_driver *const *driver = tm_drivers; *driver; driver++) {
        g_autofree char *text = g_strconcat((*driver)->schemes[0],
                                            (*driver)->names_files ? ":" : "://", input->str, NULL);
        g_autofree char *hidden = tm_url_without_password(text);
        g_autofree char *identity = NULL;

        g_assert(strlen(hidden) <= strlen(text));
        (*driver)->identify(&(struct tm_endpoint){text, NULL, (char *)"/"}, &identity, &error);
    }
}

static void timer(const GString *input)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier("Australia/Lord_Howe");
    struct tm_error error;
    struct tm_cron cron;
    int64_t duration_us = 0;

    g_assert(!tm_duration_parse(input->str, &duration_us) || duration_us >= 0);
    if (tm_cron_parse(input->str, &cron, &error) == TM_OK)
        g_assert(tm_cron_next(&cron, zone, 20000 * TM_DAY) > 20000 * TM_DAY);
}

static void sql(const GString *input)
{
    struct tm_relation relation;

    g_free(tm_sql_trim(&(struct tm_dialect){.backslash_escapes = input->len % 2}, input->str));
    tm_relation_parse(&relation, input->str);
    tm_relation_clear(&relation);
}

static void control(const GString *input)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
        write(ends[1], input->str, input->len) < 0)
        g_assert_not_reached();
    close(ends[1]);
    for (json_t *message; (message = wire_receive(ends[0], buffer, 1000, INT64_MAX));
         json_decref(message))
        command_find(json_string_value(json_object_get(message, "command")));
    close(ends[0]);
}

/* Text as any source may send it, into every kind of column, and from there into every other. */
static void value(const GString *input)
{
    struct tm_fitter first, second;

    tm_fitter_init(&first, input->len % 2);
    tm_fitter_init(&second, input->len % 3);
    for (int i = 0; i < TM_UUID * TM_UUID; i++) {
        const struct tm_column wide = {.kind = 1 + i / TM_UUID,
                                       .flags = TM_NON_FINITE | TM_HOLDS_NUL,
                                       .min = INT64_MIN,
                                       .max = INT64_MAX,
                                       .scale = 9};
        const struct tm_column narrow = {.kind = 1 + i % TM_UUID,
                                         .min = INT64_MIN,
                                         .max = INT64_MAX,
                                         .precision = 24,
                                         .scale = 2,
                                         .max_chars = 5,
                                         .max_bytes = 7};
        struct tm_value text = tm_bytes(TM_TEXT, input->str, input->len);

        if (!tm_fit(&first, &wide, &text) && !tm_fit(&second, &narrow, &text))
            g_free(tm_value_show(&text, 100));
    }
    tm_fitter_clear(&first);
    tm_fitter_clear(&second);
}

/* The second byte chooses the column's type. What is decoded must print. */
static void postgres_row(const GString *input)
{
    const enum pg_form form = (unsigned char)input->str[0] % (PG_OTHER + 1);
    const struct tm_column column = {.code = form, .scale = 2};
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autofree char *row = g_memdup2(input->str + 1, input->len - (input->len > 0));
    TM_AUTO_BATCH batch = tm_batch_new();

    if (row && pg_decode_row(&batch, row, input->len - 1, (const struct tm_column *[]){&column}, 1,
                             scratch))
        show_first(&batch);
}

static void mysql_row(const GString *input)
{
    static const struct tm_mysql_slot slots[] = {
        {.form = MYSQL_TYPE_LONGLONG, .kind = TM_INT},
        {.form = MYSQL_TYPE_LONGLONG, .kind = TM_DECIMAL, .is_unsigned = true},
        {.form = MYSQL_TYPE_TIME, .kind = TM_TIME},
        {.form = MYSQL_TYPE_DATETIME, .kind = TM_DATE},
        {.form = MYSQL_TYPE_DATETIME, .kind = TM_TIMESTAMP},
        {.form = MYSQL_TYPE_STRING, .kind = TM_DECIMAL},
        {.form = MYSQL_TYPE_STRING, .kind = TM_UUID},
    };
    struct tm_mysql_slot slot = slots[(unsigned char)input->str[0] % G_N_ELEMENTS(slots)];
    g_autoptr(GString) scratch = g_string_new(NULL);
    TM_AUTO_BATCH batch = tm_batch_new();

    tm_mysql_slot_parse(&slot, input->len > 0 ? input->str + 1 : NULL,
                        input->len - (input->len > 0));
    if (tm_mysql_put_row(&batch, &slot, 1, scratch))
        show_first(&batch);
}

static void key(const GString *input)
{
    TM_AUTO_BATCH rows = tm_batch_new();

    g_assert(tm_key_to_row(tm_span_of(input), &rows) == (rows.rows == 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const GString *input) = {
        configuration, url, timer, sql, control, value, key, postgres_row, mysql_row};

    if (size > 0) {
        g_autoptr(GString) input = g_string_new_len((const char *)data + 1, (gssize)size - 1);

        parsers[data[0] % G_N_ELEMENTS(parsers)](input);
    }
    return 0;
}

/* libconfig 1.5 does not free the string at which it meets a syntax error. */
const char *known_leaks(void) __asm__("__lsan_default_suppressions");

const char *known_leaks(void)
{
    return "leak:libconfig.so\n";
}
