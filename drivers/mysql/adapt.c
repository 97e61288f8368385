// SPDX-License-Identifier: MIT
/* Catches the values that a column would alter, most of them with no warning from the server. */
#include <float.h>
#include <math.h>

#include "drivers/mysql/types.h"
#include "lib/value/decimal.h"

static const char out_of_range[] = "is out of the column's range";

static const char *adapt_unsigned(const struct tm_column *column, struct tm_value *value,
                                  GString *scratch)
{
    const struct tm_value highest = tm_bytes(TM_DECIMAL, "18446744073709551615", 20);
    const char *point = memchr(value->bytes, '.', value->size);

    (void)column, (void)scratch;
    if (point)
        value->size = (uint32_t)(point - value->bytes);
    if (value->bytes[0] == '-')
        *value = tm_bytes(TM_DECIMAL, "0", 1);
    return tm_decimal_compare(value, &highest) > 0 ? out_of_range : NULL;
}

/* The server would take 24 for 2024. */
static const char *adapt_year(const struct tm_column *column, struct tm_value *value,
                              GString *scratch)
{
    (void)column, (void)scratch;
    return value->integer > 0 && value->integer < 1901 ? out_of_range : NULL;
}

static const char *adapt_zero(const struct tm_column *column, struct tm_value *value,
                              GString *scratch)
{
    (void)column, (void)scratch;
    return value->real == 0 && signbit(value->real)
               ? "is negative zero, whose sign the column would drop"
               : NULL;
}

static double narrowed(const struct tm_column *column, double real)
{
    return column->precision == FLT_MANT_DIG ? (float)real : real;
}

/* FLOAT(m,d) rounds the fraction by itself, which may miss the nearest float by a bit. */
static const char *adapt_fixed_float(const struct tm_column *column, struct tm_value *value,
                                     GString *scratch)
{
    const double unit = pow(10, column->scale), whole = floor(value->real);
    const double kept = narrowed(column, whole + rint((value->real - whole) * unit) / unit);

    if (kept != value->real && narrowed(column, rint(value->real * unit) / unit) != value->real)
        return "has more digits after the point than the column keeps";
    if (value->real == 0)
        return adapt_zero(column, value, scratch);
    value->real = kept;
    return NULL;
}

static bool all_zero(const char *text, const char *end)
{
    for (; text < end; text++)
        if (*text >= '1' && *text <= '9')
            return false;
    return true;
}

static const char *adapt_odd_date(const struct tm_column *column, struct tm_value *value,
                                  GString *scratch)
{
    const size_t kept = column->kind == TM_DATE
                            ? strlen("0000-00-00")
                            : strlen("0000-00-00 00:00:00.") + (size_t)column->scale;
    const char *end = value->bytes + value->size;

    (void)scratch;
    if (value->kind != TM_ODD_DATE)
        return NULL;
    if (column->kind == TM_INSTANT && !all_zero(value->bytes, end))
        return "is not a day of the calendar";
    if (value->size > kept && !all_zero(value->bytes + kept, end))
        return "has more digits of its time than the column keeps";
    return NULL;
}

static const char *adapt_binary(const struct tm_column *column, struct tm_value *value,
                                GString *scratch)
{
    (void)scratch;
    return value->size < column->max_bytes ? "is shorter than the column, which would pad it"
                                           : NULL;
}

/* Appends the next label of a list such as "('a','b''c')" and moves past it; false at the end. */
static bool next_label(const char **list, GString *label)
{
    const char *at = *list;

    if (at[0] == ')' || at[1] != '\'')
        return false;
    for (at += 2; *at && (*at != '\'' || at[1] == '\''); at++) {
        const bool escaped = *at == '\\' && at[1];

        at += escaped || *at == '\'';
        if (escaped && strchr("nr0", *at))
            g_string_append_c(label, (char)(*at == 'n' ? '\n' : *at == 'r' ? '\r' : '\0'));
        else
            g_string_append_c(label, *at);
    }
    *list = at + (*at != '\0');
    return *at != '\0';
}

/* A "?" in the label may stand for a character of four bytes. */
static bool is_label(const GString *label, const char *text, const char *end)
{
    for (size_t i = 0; i < label->len; i++) {
        if (text < end && label->str[i] == '?' && (unsigned char)*text >= 0xF0)
            text += 4;
        else if (text >= end || *text++ != label->str[i])
            return false;
    }
    return text == end;
}

static bool find_label(const char **list, const char *text, const char *end, GString *scratch)
{
    while (next_label(list, g_string_truncate(scratch, 0)))
        if (is_label(scratch, text, end))
            return true;
    return false;
}

/* The server would take "UP" for "up", and "2" for the second label. */
static const char *adapt_enum(const struct tm_column *column, struct tm_value *value,
                              GString *scratch)
{
    const char *list = strchr(column->native, '(');

    return find_label(&list, value->bytes, value->bytes + value->size, scratch)
               ? NULL
               : "is not one of the column's labels";
}

static const char *adapt_set(const struct tm_column *column, struct tm_value *value,
                             GString *scratch)
{
    const char *list = strchr(column->native, '('), *end = value->bytes + value->size;

    for (const char *at = value->bytes; value->size > 0;) {
        const char *comma = memchr(at, ',', (size_t)(end - at));

        if (!find_label(&list, at, comma ? comma : end, scratch))
            return "is not a list of the column's labels in their order";
        if (!comma)
            break;
        at = comma + 1;
    }
    return NULL;
}

static void measure_labels(struct tm_column *column)
{
    g_autoptr(GString) label = g_string_new(NULL);
    const bool is_set = tm_mysql_family(column) == TM_MYSQL_SET;
    uint64_t longest = 1, all = 0;

    for (const char *list = strchr(column->native, '('); next_label(&list, label);) {
        uint64_t chars = 0;

        for (size_t i = 0; i < label->len; i++)
            chars += ((unsigned char)label->str[i] & 0xC0) != 0x80;
        longest = MAX(longest, chars);
        all += chars + (all > 0);
        g_string_truncate(label, 0);
    }
    column->max_chars = is_set ? MAX(all + 1, longest) : longest;
    column->flags |= TM_HOLDS_NUL;
}

void tm_mysql_set_adapt(const struct tm_mysql *my, struct tm_column *column,
                        const struct tm_mysql_declared *declared)
{
    const struct tm_mysql_charset *charset = tm_mysql_charset(column->detail);

    switch (declared->type->family) {
    case TM_MYSQL_INTEGER:
    case TM_MYSQL_BIT:
        column->adapt = column->kind == TM_DECIMAL ? adapt_unsigned : NULL;
        break;
    case TM_MYSQL_YEAR:
        column->adapt = adapt_year;
        break;
    case TM_MYSQL_FLOAT:
        column->adapt = declared->scale >= 0 ? adapt_fixed_float : my->mariadb ? adapt_zero : NULL;
        break;
    case TM_MYSQL_TEMPORAL:
        column->adapt = column->kind != TM_TIME ? adapt_odd_date : NULL;
        break;
    case TM_MYSQL_BINARY:
        column->adapt = adapt_binary;
        break;
    case TM_MYSQL_ENUM:
    case TM_MYSQL_SET:
        measure_labels(column);
        column->adapt = declared->type->family == TM_MYSQL_SET ? adapt_set : adapt_enum;
        break;
    case TM_MYSQL_JSON:
        column->adapt = tm_mysql_adapt_json;
        break;
    default:
        if (!charset->is_utf8 || charset->repertoire != TM_MYSQL_ALL_UNICODE)
            column->adapt = tm_mysql_adapt_charset;
    }
}
