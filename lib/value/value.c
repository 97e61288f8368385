// SPDX-License-Identifier: MIT
/* Prints and orders values. */
#include "lib/value/value.h"

#include <math.h>

#include "lib/base/buffer.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"

char *tm_format_int(char *to, int64_t integer)
{
    char digits[20];
    size_t first = sizeof digits;
    uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;

    do {
        digits[--first] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (integer < 0)
        *to++ = '-';
    return mempcpy(to, digits + first, sizeof digits - first);
}

void tm_format_hex(GString *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *from = bytes;
    char *to = tm_reserve(out, size * 2);

    for (size_t i = 0; i < size; i++) {
        *to++ = digits[from[i] >> 4];
        *to++ = digits[from[i] & 15];
    }
    *to = '\0';
    out->len += size * 2;
}

static void format_real(GString *out, double real)
{
    static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    if (!isfinite(real)) {
        g_string_append(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, formats[i], real), NULL) == real)
            break;
    g_string_append(out, text);
}

static void format_uuid(GString *out, const char *bytes)
{
    static const size_t groups[] = {4, 2, 2, 2, 6};

    for (size_t i = 0; i < G_N_ELEMENTS(groups); bytes += groups[i++]) {
        if (i > 0)
            tm_append_byte(out, '-');
        tm_format_hex(out, bytes, groups[i]);
    }
}

void tm_value_format(GString *out, const struct tm_value *value)
{
    char *to = tm_reserve(out, TM_DATETIME_TEXT);

    switch (value->kind) {
    case TM_NULL:
        g_string_append(out, "NULL");
        break;
    case TM_BOOL:
        g_string_append(out, value->integer ? "true" : "false");
        break;
    case TM_INT:
        out->len += (size_t)(tm_format_int(to, value->integer) - to);
        break;
    case TM_FLOAT:
        format_real(out, value->real);
        break;
    case TM_DATE:
    case TM_TIME:
    case TM_TIMESTAMP:
    case TM_INSTANT:
        out->len += (size_t)(tm_datetime_format(to, value) - to);
        break;
    case TM_BYTES:
        g_string_append(out, "\\x");
        tm_format_hex(out, value->bytes, value->size);
        break;
    case TM_UUID:
        format_uuid(out, value->bytes);
        break;
    case TM_DECIMAL:
    case TM_TEXT:
    case TM_ODD_DATE:
        tm_append(out, value->bytes, value->size);
        break;
    }
    tm_buffer_text(out);
}

char *tm_value_show(const struct tm_value *value, size_t limit)
{
    g_autoptr(GString) text = g_string_new(NULL);

    tm_value_format(text, value);
    if (text->len > limit)
        g_string_append(g_string_truncate(text, limit), "...");
    return g_utf8_make_valid(text->str, (gssize)text->len);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int tm_value_compare(const struct tm_value *a, const struct tm_value *b)
{
    if (a->kind == TM_DECIMAL)
        return tm_decimal_compare(a, b);
    if (a->kind == TM_FLOAT)
        return ORDER(a->real, b->real);
    if (tm_kind_has_bytes(a->kind)) {
        const size_t shared = MIN(a->size, b->size);
        const int order = shared > 0 ? memcmp(a->bytes, b->bytes, shared) : 0;

        return order != 0 ? order : ORDER(a->size, b->size);
    }
    return a->integer != b->integer ? ORDER(a->integer, b->integer) : ORDER(a->nanos, b->nanos);
}
