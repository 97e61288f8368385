// SPDX-License-Identifier: MIT
/* Catches the values that a column would alter, most of them with no warning from the server. */
#include <float.h>
#include <jansson.h>
#include <math.h>

#include "drivers/mysql/types.h"
#include "lib/value/convert.h"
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

    (void)scratch;
    if (kept != value->real && narrowed(column, rint(value->real * unit) / unit) != value->real)
        return "has more digits after the point than the column keeps";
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

/* MySQL keeps a number in a document as an integer of 64 bits, or else as a double. */
static bool json_keeps_number(const char *text, size_t size, GString *scratch)
{
    struct tm_value number = tm_bytes(TM_TEXT, text, size);
    g_autofree char *digits = size > DBL_DIG ? g_strndup(text, size) : NULL;

    if (!digits && !memchr(text, 'e', size) && !memchr(text, 'E', size))
        return true;
    if (digits && (g_ascii_string_to_signed(digits, 10, INT64_MIN, INT64_MAX, NULL, NULL) ||
                   g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, NULL, NULL)))
        return true;
    return !tm_convert(&number, TM_FLOAT, false, scratch);
}

static const char *adapt_json(const struct tm_column *column, struct tm_value *value,
                              GString *scratch)
{
    const char *end = value->bytes + value->size;
    json_error_t problem;
    json_auto_t *document = json_loadb(value->bytes, value->size,
                                       JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL |
                                           JSON_REJECT_DUPLICATES,
                                       &problem);

    (void)column;
    if (!document && json_error_code(&problem) != json_error_null_byte_in_key)
        return json_error_code(&problem) == json_error_duplicate_key
                   ? "has a key twice, and the column would keep only one"
                   : "is not a JSON document that the column can hold";
    for (const char *at = value->bytes; at < end; at++) {
        const char *first = at;

        if (*at == '"') {
            for (at++; at < end && *at != '"'; at++)
                at += *at == '\\';
        } else if (*at == '-' || g_ascii_isdigit(*at)) {
            while (at + 1 < end && (g_ascii_isalnum(at[1]) || strchr("+-.", at[1])))
                at++;
            if (!json_keeps_number(first, (size_t)(at + 1 - first), scratch))
                return "has a number with more digits than MySQL's JSON keeps";
        }
    }
    return NULL;
}

void tm_mysql_set_adapt(struct tm_column *column, const struct tm_mysql_declared *declared)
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
        column->adapt = declared->scale >= 0 ? adapt_fixed_float : NULL;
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
        column->adapt = adapt_json;
        break;
    default:
        if (!charset->is_utf8 || charset->repertoire != TM_MYSQL_ALL_UNICODE)
            column->adapt = tm_mysql_adapt_charset;
    }
}
