// SPDX-License-Identifier: MIT
/* Rows, packed in one buffer. A row is its size in 4 bytes and then its cells; a cell is its kind
 * in 1 byte and then the value. Digests are taken over cells, so this layout is stored format. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/value/value.h"

struct tm_batch {
    GString *bytes;
    size_t rows;
};

/* A run of whole rows within a batch. */
struct tm_rows {
    const char *at, *end;
    size_t count;
};

static inline struct tm_batch tm_batch_new(void)
{
    return (struct tm_batch){.bytes = g_string_new(NULL)};
}

static inline void tm_batch_free(struct tm_batch *batch)
{
    if (batch->bytes)
        g_string_free(batch->bytes, TRUE);
    *batch = (struct tm_batch){0};
}

/* Declares a batch that is freed with its scope. */
#define TM_AUTO_BATCH __attribute__((cleanup(tm_batch_free))) struct tm_batch

static inline void tm_batch_clear(struct tm_batch *batch)
{
    batch->bytes->len = 0;
    batch->rows = 0;
}

static inline struct tm_rows tm_batch_rows(const struct tm_batch *batch)
{
    return (struct tm_rows){batch->bytes->str, batch->bytes->str + batch->bytes->len, batch->rows};
}

/* Opens a row. Add its cells with tm_cell_put(), and pass the result to tm_row_end(). */
static inline size_t tm_row_begin(struct tm_batch *batch)
{
    tm_reserve(batch->bytes, sizeof(uint32_t));
    batch->bytes->len += sizeof(uint32_t);
    return batch->bytes->len;
}

static inline void tm_row_end(struct tm_batch *batch, size_t begin)
{
    const uint32_t size = (uint32_t)(batch->bytes->len - begin);

    memcpy(batch->bytes->str + begin - sizeof size, &size, sizeof size);
    batch->rows++;
}

/* Takes back the row that was opened at `begin`. */
static inline void tm_row_abandon(struct tm_batch *batch, size_t begin)
{
    batch->bytes->len = begin - sizeof(uint32_t);
}

/* Adds a row whose cells are packed already. */
static inline void tm_row_put(struct tm_batch *batch, const char *cells, size_t size)
{
    const size_t begin = tm_row_begin(batch);

    tm_append(batch->bytes, cells, size);
    tm_row_end(batch, begin);
}

/* Takes the first row off `rows`: returns its cells, which end at rows->at, or NULL. */
static inline const char *tm_rows_next(struct tm_rows *rows)
{
    uint32_t size;

    if (rows->count == 0)
        return NULL;
    memcpy(&size, rows->at, sizeof size);
    const char *cells = rows->at + sizeof size;
    rows->at = cells + size;
    rows->count--;
    return cells;
}

/* Takes at most this many of the first rows off `rows`. */
static inline struct tm_rows tm_rows_take(struct tm_rows *rows, size_t most)
{
    struct tm_rows taken = {.at = rows->at, .count = MIN(most, rows->count)};

    for (size_t i = 0; i < taken.count; i++)
        tm_rows_next(rows);
    taken.end = rows->at;
    return taken;
}

static inline void tm_cell_put(GString *out, struct tm_value value)
{
    const bool has_bytes = tm_kind_has_bytes(value.kind);
    char *to = tm_reserve(out, 11 + (has_bytes ? (size_t)value.size : 0));

    *to++ = (char)value.kind;
    if (has_bytes) {
        memcpy(to, &value.size, 4);
        if (value.size > 0)
            memcpy(to + 4, value.bytes, value.size);
        to += 4 + (size_t)value.size;
    } else if (value.kind != TM_NULL) {
        const uint16_t nanos = (uint16_t)value.nanos;

        memcpy(to, &value.integer, 8);
        memcpy(to + 8, &nanos, 2);
        to += tm_kind_has_nanos(value.kind) ? 10 : 8;
    }
    out->len = (size_t)(to - out->str);
}

/* Reads the cell at *cell, and moves *cell to the next. */
static inline struct tm_value tm_cell_next(const char **cell)
{
    const char *from = *cell;
    struct tm_value value = {.kind = (enum tm_kind)(unsigned char)*from++};

    if (tm_kind_has_bytes(value.kind)) {
        memcpy(&value.size, from, 4);
        value.bytes = from + 4;
        from += 4 + (size_t)value.size;
    } else if (value.kind != TM_NULL) {
        memcpy(&value.integer, from, 8);
        from += 8;
        if (tm_kind_has_nanos(value.kind)) {
            uint16_t nanos;

            memcpy(&nanos, from, 2);
            value.nanos = nanos;
            from += 2;
        }
    }
    *cell = from;
    return value;
}

static inline void tm_cells_read(const char *cells, struct tm_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = tm_cell_next(&cells);
}
