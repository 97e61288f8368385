// SPDX-License-Identifier: MIT
/* Copies and compares column descriptions. */
#include "lib/value/column.h"

void tm_column_copy(struct tm_column *to, const struct tm_column *from)
{
    *to = *from;
    to->name = g_strdup(from->name);
    to->native = g_strdup(from->native);
    to->detail = g_strdup(from->detail);
}

void tm_column_clear(struct tm_column *column)
{
    g_clear_pointer(&column->name, g_free);
    g_clear_pointer(&column->native, g_free);
    g_clear_pointer(&column->detail, g_free);
}

static bool limit_holds(uint64_t wide, uint64_t narrow)
{
    return wide == 0 || (narrow != 0 && narrow <= wide);
}

static bool decimal_holds(const struct tm_column *wide, int32_t precision, int32_t scale)
{
    return wide->precision == 0 || (precision != 0 && wide->scale >= scale &&
                                    wide->precision - wide->scale >= precision - scale);
}

bool tm_column_holds(const struct tm_column *wide, const struct tm_column *narrow)
{
    if (wide->kind == TM_DECIMAL && narrow->kind == TM_INT)
        return decimal_holds(wide, narrow->max > UINT32_MAX ? 19 : 10, 0);
    if (wide->kind != narrow->kind)
        return wide->kind == TM_TEXT && !(wide->flags & (TM_JSON | TM_OPAQUE)) &&
               wide->max_chars == 0;
    switch (wide->kind) {
    case TM_INT:
        return wide->min <= narrow->min && wide->max >= narrow->max;
    case TM_FLOAT:
        return wide->precision >= narrow->precision;
    case TM_DECIMAL:
        return decimal_holds(wide, narrow->precision, narrow->scale);
    case TM_TEXT:
    case TM_BYTES:
        if (narrow->max_chars != 0)
            return limit_holds(wide->max_chars, narrow->max_chars) &&
                   limit_holds(wide->max_bytes, narrow->max_chars);
        return limit_holds(wide->max_chars, narrow->max_bytes) &&
               limit_holds(wide->max_bytes, narrow->max_bytes);
    default:
        return wide->scale >= narrow->scale;
    }
}
