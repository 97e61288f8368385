// SPDX-License-Identifier: MIT
/* The entry point for libFuzzer. The first byte of an input chooses the parser. */
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/shared/command.h"
#include "daemon/shared/wire.h"
#include "drivers/registry.h"
#include "lib/base/clock.h"
#include "lib/driver/url.h"
#include "lib/sql/sql.h"
#include "lib/state/key.h"
#include "lib/value/datetime.h"
#include "lib/value/fit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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

static void key(const GString *input)
{
    TM_AUTO_BATCH rows = tm_batch_new();

    g_assert(tm_key_to_row(tm_span_of(input), &rows) == (rows.rows == 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const GString *input) = {configuration, url,   timer, sql,
                                                            control,       value, key,   value};

    if (size > 0) {
        g_autoptr(GString) input = g_string_new_len((const char *)data + 1, (gssize)size - 1);

        parsers[data[0] % G_N_ELEMENTS(parsers)](input);
    }
    return 0;
}
