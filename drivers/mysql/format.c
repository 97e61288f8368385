// SPDX-License-Identifier: MIT
/* Writes values as text for the server. */
#include "drivers/mysql/format.h"

#include <math.h>

#include "drivers/mysql/types.h"
#include "lib/value/datetime.h"

/* The powers of ten that a double holds exactly. */
static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* Finds digits that, divided by 10 to the `places`, read back as a positive number. Up to 15 digits
 * are proved by one division, which is rounded as the server's parser rounds. Otherwise 17 or 18
 * always do, and 128 bits give them exactly. */
static bool find_digits(double real, int64_t *digits, int *places)
{
#ifdef __SIZEOF_INT128__
    if (real < 1e-4 || real >= 1e14)
        return false;

    int exponent;
    const uint64_t mantissa = (uint64_t)(frexp(real, &exponent) * 0x1p53);
    const int tens = (int)tm_floor_div((int64_t)(exponent - 1) * 30103, 100000); /* Or one more. */

    *places = 13 - tens;
    *digits = (int64_t)(real * powers[*places] + 0.5); // NOLINT(bugprone-incorrect-roundings)
    if ((double)*digits / powers[*places] != real) {
        *places += 3;

        const int half = *places / 2;
        const __uint128_t scaled =
            (__uint128_t)mantissa * (uint64_t)powers[half] * (uint64_t)powers[*places - half];

        *digits = (int64_t)(((scaled >> (52 - exponent)) + 1) >> 1);
    }
    for (; *places >= 4 && *digits % 10000 == 0; *places -= 4)
        *digits /= 10000;
    return true;
#else
    (void)real, (void)digits, (void)places;
    return false;
#endif
}

/* Always with an exponent, which makes it a double in a statement. */
static char *format_real(char *to, double real)
{
    int64_t digits = 0;
    int places = 0;

    if (real != 0 && !find_digits(fabs(real), &digits, &places))
        return to + strlen(g_ascii_formatd(to, G_ASCII_DTOSTR_BUF_SIZE, "%.16e", real));
    if (signbit(real))
        *to++ = '-';
    to = tm_format_int(to, digits);
    *to++ = 'e';
    return tm_format_int(to, -places);
}

void tm_mysql_format_plain(GString *out, const struct tm_value *value)
{
    char *const start = tm_reserve(out, MAX(TM_DATETIME_TEXT, G_ASCII_DTOSTR_BUF_SIZE));
    char *end;

    switch (value->kind) {
    case TM_BOOL:
    case TM_INT:
        end = tm_format_int(start, value->integer);
        break;
    case TM_FLOAT:
        end = format_real(start, value->real);
        break;
    case TM_DATE:
    case TM_TIME:
    case TM_TIMESTAMP:
        end = tm_datetime_format(start, value);
        break;
    case TM_INSTANT: /* Sessions are in UTC. */
        end = tm_datetime_format(
            start, &(struct tm_value){.kind = TM_TIMESTAMP, .integer = value->integer});
        break;
    default:
        tm_value_format(out, value);
        return;
    }
    out->len += (size_t)(end - start);
}

/* Whether a word may hold a byte that needs an escape: one below 11, a quote or a backslash. */
static inline bool needs_care(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 255;
    const uint64_t quotes = word ^ (ones * '\''), backslashes = word ^ (ones * '\\');

    return ((word - ones * 11) | (quotes - ones) | (backslashes - ones)) & ~word & ones * 128;
}

/* The same escapes serve in a string literal and in a loaded file. */
static void append_escaped(GString *out, const struct tm_value *value)
{
    static const char escapes[256] = {
        ['\0'] = '0', ['\t'] = 't', ['\n'] = 'n', ['\''] = '\'', ['\\'] = '\\'};
    char *to = tm_reserve(out, 2 * (size_t)value->size);
    uint64_t word;

    for (size_t at = 0; at < value->size;) {
        if (at + sizeof word <= value->size) {
            memcpy(&word, value->bytes + at, sizeof word);
            if (!needs_care(word)) {
                to = mempcpy(to, &word, sizeof word);
                at += sizeof word;
                continue;
            }
        }
        for (const size_t end = MIN(at + sizeof word, value->size); at < end; at++) {
            const char escape = escapes[(unsigned char)value->bytes[at]];

            if (escape) {
                *to++ = '\\';
                *to++ = escape;
            } else {
                *to++ = value->bytes[at];
            }
        }
    }
    out->len = (size_t)(to - out->str);
}

static void append_bare(GString *out, const struct tm_value *value)
{
    if (value->kind == TM_TEXT || value->kind == TM_BYTES)
        append_escaped(out, value);
    else
        tm_mysql_format_plain(out, value);
}

void tm_mysql_format_line(GString *out, const struct tm_write *write, const char *cells)
{
    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_value value = tm_cell_next(&cells);

        if (value.kind == TM_NULL)
            tm_append(out, "\\N", 2);
        else if (tm_mysql_family(write->columns[i]) == TM_MYSQL_YEAR && value.integer == 0)
            tm_append(out, "0000", 4); /* "0" is the year 2000. */
        else
            append_bare(out, &value);
        tm_append_byte(out, i + 1 < write->column_count ? '\t' : '\n');
    }
}

void tm_mysql_format_values(GString *out, const struct tm_write *write, const char *cells,
                            bool named)
{
    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_value value = tm_cell_next(&cells);

        if (i > 0)
            tm_append_byte(out, ',');
        if (value.kind == TM_NULL) {
            tm_append(out, "NULL", 4);
        } else if (tm_mysql_is_number(value.kind)) {
            tm_mysql_format_plain(out, &value);
        } else {
            if (value.kind == TM_BYTES)
                tm_append(out, "_binary", 7);
            tm_append_byte(out, '\'');
            append_bare(out, &value);
            tm_append_byte(out, '\'');
        }
        if (named)
            g_string_append_printf(out, " AS c%zu", i);
    }
}
