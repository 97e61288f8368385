// SPDX-License-Identifier: MIT
/* A watermark value that can be copied and kept. One that is unset is below all others. */
#pragma once

#include "lib/value/batch.h"

#define TM_MARK_BYTES 64

struct tm_mark {
    struct tm_value value; /* Its bytes are in `bytes`; read it with tm_mark_value(). */
    char bytes[TM_MARK_BYTES];
};

/* Unset if the value is too long. */
static inline struct tm_mark tm_mark_of(struct tm_value value)
{
    struct tm_mark mark = {.value = value};

    if (tm_kind_has_bytes(value.kind) && value.size > TM_MARK_BYTES)
        return (struct tm_mark){0};
    if (tm_kind_has_bytes(value.kind) && value.size > 0)
        memcpy(mark.bytes, value.bytes, value.size);
    return mark;
}

static inline struct tm_value tm_mark_value(const struct tm_mark *mark)
{
    return tm_kind_has_bytes(mark->value.kind)
               ? tm_bytes(mark->value.kind, mark->bytes, mark->value.size)
               : mark->value;
}

static inline bool tm_mark_is_set(const struct tm_mark *mark)
{
    return mark->value.kind != TM_NULL;
}

/* Negative if the value is below the mark. A loosely typed column may mix integers and floats. */
static inline int tm_mark_order(struct tm_value value, const struct tm_mark *mark)
{
    struct tm_value other = tm_mark_value(mark);

    if (value.kind == TM_INT && other.kind == TM_FLOAT)
        value = tm_real((double)value.integer);
    if (value.kind == TM_FLOAT && other.kind == TM_INT)
        other = tm_real((double)other.integer);
    if (value.kind != other.kind || value.kind == TM_NULL)
        return (int)value.kind - (int)other.kind;
    return tm_value_compare(&value, &other);
}

static inline int tm_mark_compare(const struct tm_mark *a, const struct tm_mark *b)
{
    return tm_mark_order(tm_mark_value(a), b);
}

static inline void tm_mark_lower(struct tm_mark *mark, const struct tm_mark *other)
{
    if (tm_mark_compare(other, mark) < 0)
        *mark = *other;
}

static inline void tm_mark_raise(struct tm_mark *mark, const struct tm_mark *other)
{
    if (tm_mark_compare(other, mark) > 0)
        *mark = *other;
}
