// SPDX-License-Identifier: MIT
/* Converts between kinds of value. */
#include "lib/value/convert.h"

#include <errno.h>
#include <math.h>

#include "lib/base/buffer.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"

static const char not_a_number[] = "is not a number";
static const char not_a_time[] = "is not a date or time of the column's kind";

static bool is_word(const struct tm_value *value, const char *word)
{
    return value->size == strlen(word) && g_ascii_strncasecmp(value->bytes, word, value->size) == 0;
}

/* Prices and the like. Both terms of the division are exact, so it rounds as reading the digits
 * would, and no two numbers of 15 digits read as the same float. */
static bool put_short_decimal(GString *out, double real)
{
    double power = 1;

    for (size_t scale = 0; scale <= 6 && real != 0 && fabs(real) * power < 1e15; scale++) {
        const int64_t units = (int64_t)(fabs(real) * power + 0.5), one = (int64_t)power;

        if ((double)units / power == fabs(real)) {
            char *to = tm_reserve(out, 32);

            *to = '-';
            to = tm_format_int(to + (real < 0), units / one);
            /* The leading 1 keeps the fraction's zeros, and gives way to the point. */
            tm_format_int(to, one + units % one);
            *to = '.';
            out->len = (size_t)(to - out->str) + (scale > 0 ? scale + 1 : 0);
            return true;
        }
        power *= 10;
    }
    return false;
}

static void put_shortest_decimal(GString *out, const struct tm_value *real)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    if (put_short_decimal(out, real->real))
        return;
    tm_value_format(out, real);
    g_strlcpy(text, out->str, sizeof text);
    tm_decimal_parse(g_string_truncate(out, 0), text, strlen(text));
}

/* A float stands for the shortest decimal that reads back as it, so 0.1 is 0.1. */
static const char *to_decimal(struct tm_value *value, GString *scratch)
{
    if (value->kind == TM_DECIMAL)
        return NULL;
    if (value->kind == TM_BOOL || value->kind == TM_INT) {
        value->kind = TM_INT;
        tm_value_format(scratch, value);
    } else if (value->kind == TM_FLOAT) {
        put_shortest_decimal(scratch, value);
    } else if (value->kind != TM_TEXT || !tm_decimal_parse(scratch, value->bytes, value->size)) {
        return not_a_number;
    } else if (scratch->len != value->size ||
               memcmp(scratch->str, value->bytes, value->size) != 0) {
        return "is text that would not read the same as a number";
    }
    *value = tm_bytes(TM_DECIMAL, scratch->str, scratch->len);
    return NULL;
}

static const char *to_int(struct tm_value *value, bool round, GString *scratch)
{
    struct tm_digits digits;
    int64_t integer = 0;

    if (value->kind == TM_BOOL || value->kind == TM_INT) {
        value->kind = TM_INT;
        return NULL;
    }
    if (value->kind == TM_FLOAT && fabs(value->real) < 0x1p63 &&
        trunc(value->real) == value->real) {
        *value = tm_integer(TM_INT, (int64_t)value->real);
        return NULL;
    }
    const char *why = to_decimal(value, scratch);
    if (why || !tm_decimal_split(value, &digits))
        return why ? why : not_a_number;
    if (digits.fraction_size > 0 && !round)
        return "has a fraction, and the column holds whole numbers";

    const int sign = digits.negative ? -1 : 1;
    bool overflow = false;

    for (size_t i = 0; i < digits.whole_size && !overflow; i++)
        overflow = __builtin_mul_overflow(integer, 10, &integer) ||
                   __builtin_add_overflow(integer, sign * (digits.whole[i] - '0'), &integer);
    if (overflow || (digits.fraction_size > 0 && digits.fraction[0] >= '5' &&
                     __builtin_add_overflow(integer, sign, &integer)))
        return "is out of the column's range";
    *value = tm_integer(TM_INT, integer);
    return NULL;
}

static const char *to_bool(struct tm_value *value, GString *scratch)
{
    if (value->kind == TM_TEXT && (is_word(value, "true") || is_word(value, "false")))
        *value = tm_integer(TM_INT, is_word(value, "true"));
    if (to_int(value, false, scratch) || value->integer < 0 || value->integer > 1)
        return "is neither true nor false";
    value->kind = TM_BOOL;
    return NULL;
}

static const char *to_float(struct tm_value *value, bool round, GString *scratch)
{
    if (value->kind == TM_INT) {
        const double real = (double)value->integer;

        if (!round && (real >= 0x1p63 || (int64_t)real != value->integer))
            return "has more digits than a floating-point column keeps";
        *value = tm_real(real);
        return NULL;
    }

    g_autoptr(GString) text = g_string_new(NULL);

    if (value->kind == TM_BOOL)
        g_string_append_c(text, value->integer ? '1' : '0');
    else if ((value->kind != TM_TEXT && value->kind != TM_DECIMAL) ||
             !tm_decimal_parse(text, value->bytes, value->size))
        return not_a_number;

    const struct tm_value wanted = tm_bytes(TM_DECIMAL, text->str, text->len);
    struct tm_value back = *value = tm_real(g_ascii_strtod(text->str, NULL));

    if (errno == ERANGE && isinf(value->real))
        return "is out of the column's range";
    to_decimal(&back, scratch);
    if (!round && tm_decimal_compare(&wanted, &back) != 0)
        return "has more digits than a floating-point column keeps";
    return NULL;
}

/* Between a wall clock and an instant the wall clock is taken to be UTC. */
static const char *to_time(struct tm_value *value, enum tm_kind kind, bool round)
{
    if (value->kind == TM_ODD_DATE)
        return "is not a day of the calendar";
    if (value->kind == TM_TEXT && !tm_datetime_parse(value->bytes, value->size, value))
        return not_a_time;
    if (value->kind == kind)
        return NULL;
    if (kind == TM_TIME || !tm_kind_is_calendar(value->kind))
        return not_a_time;

    const bool finite = value->integer != TM_FOREVER && value->integer != TM_NEVER;

    if (finite && value->kind == TM_DATE &&
        __builtin_mul_overflow(value->integer, TM_DAY_US, &value->integer))
        return "is out of the column's range";
    if (finite && kind == TM_DATE) {
        if (!round && (value->integer % TM_DAY_US != 0 || value->nanos != 0))
            return "has a time of day, and the column holds dates";
        *value = tm_integer(TM_DATE, tm_floor_div(value->integer, TM_DAY_US));
    }
    value->kind = kind;
    return NULL;
}

static const char *to_uuid(struct tm_value *value, GString *scratch)
{
    char text[37] = "";

    if (value->kind == TM_BYTES && value->size == 16) {
        value->kind = TM_UUID;
        return NULL;
    }
    if (value->kind == TM_TEXT && value->size == sizeof text - 1)
        memcpy(text, value->bytes, value->size);
    if (!g_uuid_string_is_valid(text))
        return "is not a UUID";
    for (const char *at = text; *at; at += 2) {
        at += *at == '-';
        tm_append_byte(scratch,
                       (char)(g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1])));
    }
    *value = tm_bytes(TM_UUID, scratch->str, scratch->len);
    return NULL;
}

static void to_text(struct tm_value *value, GString *scratch)
{
    tm_value_format(scratch, value);
    *value = tm_bytes(TM_TEXT, scratch->str, scratch->len);
}

const char *tm_convert(struct tm_value *value, enum tm_kind kind, bool round, GString *scratch)
{
    if (value->kind == kind)
        return NULL;
    g_string_truncate(scratch, 0);
    switch (kind) {
    case TM_BOOL:
        return to_bool(value, scratch);
    case TM_INT:
        return to_int(value, round, scratch);
    case TM_FLOAT:
        return to_float(value, round, scratch);
    case TM_DECIMAL:
        return to_decimal(value, scratch);
    case TM_DATE:
    case TM_TIME:
    case TM_TIMESTAMP:
    case TM_INSTANT:
        return to_time(value, kind, round);
    case TM_UUID:
        return to_uuid(value, scratch);
    case TM_BYTES:
        if (!tm_kind_has_bytes(value->kind))
            to_text(value, scratch);
        value->kind = TM_BYTES;
        return NULL;
    case TM_TEXT:
        to_text(value, scratch);
        return NULL;
    default:
        return "is of a kind that the column does not hold";
    }
}
