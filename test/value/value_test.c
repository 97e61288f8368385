// SPDX-License-Identifier: MIT
/* Seeded properties of dates, decimals, keys and fitting, held against GLib and plain arithmetic.
 */
#include "lib/state/key.h"
#include "lib/value/convert.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"
#include "lib/value/fit.h"
#include "test/support/harness.h"

static int64_t random_bits(GRand *random)
{
    return (int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >>
           g_rand_int_range(random, 0, 64);
}

START_TEST(the_calendar_agrees_with_glib)
{
    GDate date;
    int64_t wrong = 0;

    g_date_clear(&date, 1);
    for (guint32 day = 1; day < 3000000; day++) {
        const struct tm_civil civil = tm_civil_from_days((int64_t)day - 730120);

        g_date_set_julian(&date, day);
        wrong += civil.year != g_date_get_year(&date) ||
                 civil.month != (int)g_date_get_month(&date) ||
                 civil.day != g_date_get_day(&date) ||
                 tm_days_from_civil(civil) != (int64_t)day - 730120;
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(times_read_back_from_their_text)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    char text[TM_DATETIME_TEXT];

    for (int i = 0; i < 20000; i++) {
        struct tm_value value = tm_integer(TM_DATE + i % 4,
                                           random_bits(random) / (i % 4 == 0   ? 2 * TM_DAY_US
                                                                  : i % 4 == 1 ? 10000
                                                                               : 2)),
                        back;

        value.nanos = i % 4 == 0 ? 0 : (uint32_t)g_rand_int_range(random, 0, 3) * 499;
        *tm_datetime_format(text, &value) = '\0';
        ck_assert_msg(tm_datetime_parse(text, strlen(text), &back) && back.kind == value.kind &&
                          tm_value_compare(&back, &value) == 0,
                      "%s", text);
    }
}
END_TEST

START_TEST(keys_keep_their_order_and_read_back)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int i = 0; i < 20000; i++) {
        const int64_t numbers[] = {random_bits(random), random_bits(random)};
        g_autoptr(GString) a = g_string_new(NULL);
        g_autoptr(GString) b = g_string_new(NULL);
        TM_AUTO_BATCH rows = tm_batch_new();
        const struct tm_value x =
            i % 2 ? tm_integer(TM_INT, numbers[0]) : tm_bytes(TM_BYTES, &numbers[0], (size_t)i % 9);
        const struct tm_value y = i % 2 ? tm_integer(TM_INT, numbers[1])
                                        : tm_bytes(TM_BYTES, &numbers[i % 4 / 2], (size_t)i % 7);

        tm_key_put(a, x);
        tm_key_put(b, y);
        ck_assert_int_eq(tm_span_compare(tm_span_of(a), tm_span_of(b)) < 0,
                         tm_value_compare(&x, &y) < 0);
        ck_assert(tm_key_to_row(tm_span_of(a), &rows));

        const char *cell = rows.bytes->str + sizeof(uint32_t);
        const struct tm_value back = tm_cell_next(&cell);

        ck_assert_int_eq(tm_value_compare(&back, &x), 0);
    }
}
END_TEST

START_TEST(decimals_round_half_away_from_zero)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);

    for (int i = 0; i < 5000; i++) {
        const int thousandths = g_rand_int_range(random, -20000, 20000),
                  tenths = (ABS(thousandths) + 50) / 100;
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GString) rounded = g_string_new(NULL);
        const char *notation = format("%de-3", thousandths);
        struct tm_digits digits;

        ck_assert(tm_decimal_parse(text, notation, strlen(notation)));

        const struct tm_value value = tm_bytes(TM_DECIMAL, text->str, text->len);

        ck_assert(tm_decimal_split(&value, &digits));
        tm_decimal_round(rounded, &digits, 1);
        ck_assert_str_eq(rounded->str, format("%s%d.%d", thousandths < 0 && tenths > 0 ? "-" : "",
                                              tenths / 10, tenths % 10));
    }
}
END_TEST

START_TEST(a_float_becomes_the_decimal_that_it_prints_as)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) printed = g_string_new(NULL);
    g_autoptr(GString) expected = g_string_new(NULL);

    for (int i = 0; i < 50000; i++) {
        g_string_printf(printed, "%" G_GINT64_FORMAT "e-%d", random_bits(random), i % 9);

        struct tm_value value = tm_real(g_ascii_strtod(printed->str, NULL));

        tm_value_format(g_string_truncate(printed, 0), &value);
        tm_decimal_parse(g_string_truncate(expected, 0), printed->str, printed->len);
        if (tm_convert(&value, TM_DECIMAL, false, g_string_truncate(scratch, 0)) ||
            tm_span_compare((struct tm_span){value.bytes, value.size}, tm_span_of(expected)) != 0)
            ck_abort_msg("%s became %.*s", printed->str, (int)value.size, value.bytes);
    }
}
END_TEST

/* Both ways of fitting, on either side of each limit. */
START_TEST(a_decimal_fits_if_its_digits_do)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    g_autoptr(GString) text = g_string_new(NULL);
    struct tm_fitter fitter;

    tm_fitter_init(&fitter, false);
    for (int i = 0; i < 20000; i++) {
        const int whole = g_rand_int_range(random, 0, 5), places = g_rand_int_range(random, 0, 4);
        const bool negative = whole + places > 0 && g_rand_boolean(random);
        const struct tm_column column = {.kind = TM_DECIMAL,
                                         .flags = i % 2 ? TM_UNSIGNED : 0,
                                         .precision = i / 2 % 4 + 3,
                                         .scale = i / 8 % 4};
        const bool fits = whole <= column.precision - column.scale && places <= column.scale &&
                          !(negative && column.flags);

        g_string_printf(text, "%s%.*s%s%.*s", negative ? "-" : "", MAX(whole, 1),
                        whole > 0 ? "9999" : "0", places > 0 ? "." : "", places, "999");

        struct tm_value value = tm_bytes(TM_DECIMAL, text->str, text->len);

        if (tm_fit_unchanged(&fitter, (const struct tm_column *[]){&column}, &value, 1) != fits ||
            (tm_fit(&fitter, &column, &value) == NULL) != fits)
            ck_abort_msg("%s in (%d, %d)", text->str, column.precision, column.scale);
    }
    tm_fitter_clear(&fitter);
}
END_TEST

static const struct {
    struct tm_column column;
    const char *text, *fitted; /* NULL if it does not fit. */
} fits[] = {
    {{.kind = TM_INT, .min = INT64_MIN, .max = INT64_MAX},
     "-9223372036854775808",
     "-9223372036854775808"},
    {{.kind = TM_INT, .min = INT64_MIN, .max = INT64_MAX}, "9223372036854775808", NULL},
    {{.kind = TM_INT, .max = 127}, "007", NULL},
    {{.kind = TM_INT, .max = 127}, "1.5", NULL},
    {{.kind = TM_FLOAT, .precision = 53}, "0.1", "0.1"},
    {{.kind = TM_FLOAT, .precision = 53}, "9007199254740993", NULL},
    {{.kind = TM_FLOAT, .precision = 53}, "NaN", NULL},
    {{.kind = TM_FLOAT, .precision = 24}, "16777217", NULL},
    {{.kind = TM_DECIMAL, .precision = 4, .scale = 2}, "99.990", "99.990"},
    {{.kind = TM_DECIMAL, .precision = 4, .scale = 2}, "100", NULL},
    {{.kind = TM_DATE, .min = INT64_MIN, .max = INT64_MAX}, "2023-02-29", NULL},
    {{.kind = TM_DATE, .min = INT64_MIN, .max = INT64_MAX}, "2024-02-29 00:00:01", NULL},
    {{.kind = TM_INSTANT, .max = INT64_MAX, .scale = 3},
     "2024-02-29T01:00:00.125+02:00",
     "2024-02-28 23:00:00.125+00:00"},
    {{.kind = TM_INSTANT, .max = INT64_MAX, .scale = 2}, "2024-02-29T01:00:00.125Z", NULL},
    {{.kind = TM_TEXT, .max_chars = 2}, "éé", "éé"},
    {{.kind = TM_TEXT, .max_bytes = 3}, "éé", NULL},
    {{.kind = TM_TEXT}, "long enough \xff", NULL},
    {{.kind = TM_TEXT, .flags = TM_PADDED}, "a ", NULL},
};

START_TEST(a_value_fits_exactly_or_not_at_all)
{
    struct tm_value value = tm_bytes(TM_TEXT, fits[_i].text, strlen(fits[_i].text));
    struct tm_fitter fitter;

    tm_fitter_init(&fitter, false);

    g_autofree char *fitted =
        tm_fit(&fitter, &fits[_i].column, &value) ? NULL : tm_value_show(&value, 100);

    ck_assert_pstr_eq(fitted, fits[_i].fitted);
    tm_fitter_clear(&fitter);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("value");
    TCase *tests = test_case(suite, "value");

    tcase_add_test(tests, the_calendar_agrees_with_glib);
    tcase_add_test(tests, times_read_back_from_their_text);
    tcase_add_test(tests, keys_keep_their_order_and_read_back);
    tcase_add_test(tests, decimals_round_half_away_from_zero);
    tcase_add_test(tests, a_float_becomes_the_decimal_that_it_prints_as);
    tcase_add_test(tests, a_decimal_fits_if_its_digits_do);
    tcase_add_loop_test(tests, a_value_fits_exactly_or_not_at_all, 0, (int)G_N_ELEMENTS(fits));
    return suite;
}
