// SPDX-License-Identifier: MIT
/* Readies documents for MySQL's binary JSON, which keeps a number as an integer of 64 bits or else
 * as a double. Its parser multiplies or divides the digits by a power of ten, and so misses the
 * nearest double unless both are exact: it takes 0.9999999999999999 for 1. */
#include <float.h>
#include <jansson.h>
#include <math.h>

#include "drivers/mysql/types.h"
#include "lib/value/convert.h"

enum {
    EXACT_POWERS = 22, /* Of ten, in a double. */
};

/* Appends the number in a spelling whose digits and power of ten are both exact, if it has one. */
static bool respell(GString *out, double real)
{
    for (int places = -EXACT_POWERS; places <= EXACT_POWERS; places++) {
        const double power = pow(10, abs(places));
        const double digits = rint(places < 0 ? real / power : real * power);

        if (fabs(digits) < 0x1p63 && (places < 0 ? digits * power : digits / power) == real) {
            g_string_append_printf(out, "%.0fe%d", digits, -places);
            return true;
        }
    }
    return false;
}

static bool append_number(GString *out, const char *text, size_t size)
{
    if (size > DBL_DIG || memchr(text, 'e', size) || memchr(text, 'E', size)) {
        g_autofree char *digits = g_strndup(text, size);
        g_autoptr(GString) scratch = g_string_new(NULL);
        struct tm_value number = tm_bytes(TM_TEXT, text, size);

        if (!g_ascii_string_to_signed(digits, 10, INT64_MIN, INT64_MAX, NULL, NULL) &&
            !g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, NULL, NULL))
            return !tm_convert(&number, TM_FLOAT, false, scratch) && respell(out, number.real);
    }
    tm_append(out, text, size);
    return true;
}

static bool starts_number(char byte)
{
    return byte == '-' || g_ascii_isdigit(byte);
}

/* The end of the string, the number or the other single byte that starts here. */
static const char *token_end(const char *at, const char *end)
{
    const char first = *at++;

    if (first == '"') {
        while (at < end && *at != '"')
            at += 1 + (*at == '\\');
        return MIN(at + 1, end);
    }
    while (starts_number(first) && at < end && (g_ascii_isalnum(*at) || strchr("+-.", *at)))
        at++;
    return at;
}

const char *tm_mysql_adapt_json(const struct tm_column *column, struct tm_value *value,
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
    for (const char *at = value->bytes, *next; at < end; at = next) {
        next = token_end(at, end);
        if (!starts_number(*at))
            tm_append(scratch, at, (size_t)(next - at));
        else if (!append_number(scratch, at, (size_t)(next - at)))
            return "has a number that MySQL's JSON would not keep exactly";
    }
    *value = tm_bytes(TM_TEXT, scratch->str, scratch->len);
    return NULL;
}
