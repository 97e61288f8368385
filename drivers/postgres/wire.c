// SPDX-License-Identifier: MIT
/* The loops that every value read from or written to PostgreSQL goes through. */
#include "drivers/postgres/wire.h"

#include "drivers/postgres/bytes.h"
#include "drivers/postgres/numeric.h"
#include "drivers/postgres/types.h"

#define NULL_LENGTH UINT32_MAX
#define JSONB_VERSION 1

union float_bits {
    float real;
    uint32_t bits;
};

static int64_t widen_date(int32_t days)
{
    return days == INT32_MAX ? TM_FOREVER : days == INT32_MIN ? TM_NEVER : days;
}

static bool decode_sized(GString *out, const struct tm_column *column, const char *field,
                         size_t size, GString *scratch)
{
    const enum pg_form form = pg_form_of(column);

    if (form == PG_NUMERIC || form == PG_MONEY) {
        scratch->len = 0;
        if (form == PG_MONEY)
            pg_money_decode(scratch, (int64_t)pg_get64(field), column->scale);
        else if (!pg_numeric_decode(scratch, field, size))
            return false;
        field = scratch->str;
        size = scratch->len;
    } else if (form == PG_JSONB) {
        if (size-- == 0 || *field++ != JSONB_VERSION)
            return false;
    } else if (column->flags & TM_PADDED) {
        while (size > 0 && field[size - 1] == ' ')
            size--;
    }
    tm_cell_put(out, tm_bytes(pg_types[form].kind, field, size));
    return true;
}

static bool decode(GString *out, const struct tm_column *column, const char *field, size_t size,
                   GString *scratch)
{
    const enum pg_form form = pg_form_of(column);
    const struct pg_type *type = &pg_types[form];

    if (type->size != 0 && size != (size_t)type->size)
        return false;
    switch (form) {
    case PG_BOOL:
        tm_cell_put(out, tm_integer(TM_BOOL, *field != 0));
        return true;
    case PG_INT2:
        tm_cell_put(out, tm_integer(TM_INT, (int16_t)pg_get16(field)));
        return true;
    case PG_INT4:
        tm_cell_put(out, tm_integer(TM_INT, (int32_t)pg_get32(field)));
        return true;
    case PG_OID:
        tm_cell_put(out, tm_integer(TM_INT, pg_get32(field)));
        return true;
    case PG_FLOAT4:
        tm_cell_put(out, tm_real((union float_bits){.bits = pg_get32(field)}.real));
        return true;
    case PG_DATE:
        tm_cell_put(out, tm_integer(TM_DATE, widen_date((int32_t)pg_get32(field))));
        return true;
    /* These have the same 64 bits on both sides, epoch and infinities included. */
    case PG_INT8:
    case PG_FLOAT8:
    case PG_TIME:
    case PG_TIMESTAMP:
    case PG_TIMESTAMPTZ:
        tm_cell_put(out, tm_integer(type->kind, (int64_t)pg_get64(field)));
        return true;
    default:
        return decode_sized(out, column, field, size, scratch);
    }
}

static bool decode_fields(GString *out, const char *at, const char *end,
                          const struct tm_column *const *columns, size_t count, GString *scratch)
{
    for (size_t i = 0; i < count; i++) {
        if (end - at < 4)
            return false;

        const uint32_t size = pg_get32(at);

        at += 4;
        if (size == NULL_LENGTH)
            tm_cell_put(out, (struct tm_value){.kind = TM_NULL});
        else if (size <= (size_t)(end - at) && decode(out, columns[i], at, size, scratch))
            at += size;
        else
            return false;
    }
    return at == end;
}

bool pg_decode_row(struct tm_batch *batch, const char *row, size_t size,
                   const struct tm_column *const *columns, size_t count, GString *scratch)
{
    if (size < 2 || pg_get16(row) != count)
        return false;

    const size_t begin = tm_row_begin(batch);

    if (!decode_fields(batch->bytes, row + 2, row + size, columns, count, scratch)) {
        tm_row_abandon(batch, begin);
        return false;
    }
    tm_row_end(batch, begin);
    return true;
}

/* Returns the end of what it wrote, or NULL. */
static inline char *encode_value(char *to, const struct tm_column *column,
                                 const struct tm_value *value)
{
    int64_t units;

    switch (pg_form_of(column)) {
    case PG_BOOL:
        *to = (char)value->integer;
        return to + 1;
    case PG_INT2:
        return pg_put16(to, (uint16_t)value->integer);
    case PG_INT4:
    case PG_OID:
        return pg_put32(to, (uint32_t)value->integer);
    case PG_FLOAT4:
        return pg_put32(to, (union float_bits){.real = (float)value->real}.bits);
    case PG_DATE:
        return pg_put32(to, (uint32_t)CLAMP(value->integer, INT32_MIN, INT32_MAX));
    case PG_INT8:
    case PG_FLOAT8:
    case PG_TIME:
    case PG_TIMESTAMP:
    case PG_TIMESTAMPTZ:
        return pg_put64(to, (uint64_t)value->integer);
    case PG_NUMERIC:
        return pg_numeric_encode(to, value);
    case PG_MONEY:
        return pg_money_units(value, column->scale, &units) ? pg_put64(to, (uint64_t)units) : NULL;
    case PG_JSONB:
        *to = JSONB_VERSION;
        return mempcpy(to + 1, value->bytes, value->size);
    default:
        return mempcpy(to, value->bytes, value->size);
    }
}

/* Takes the cell at *cell. */
static inline bool encode(GString *out, const struct tm_column *column, const char **cell)
{
    const struct tm_value value = tm_cell_next(cell);
    char *length = tm_reserve(out, 4 + PG_NUMERIC_EXTRA + (size_t)value.size);
    char *end = value.kind == TM_NULL ? length + 4 : encode_value(length + 4, column, &value);

    if (!end)
        return false;
    pg_put32(length, value.kind == TM_NULL ? NULL_LENGTH : (uint32_t)(end - length - 4));
    out->len = (size_t)(end - out->str);
    return true;
}

bool pg_encode_row(GString *out, const char *cells, const struct tm_column *const *columns,
                   size_t count)
{
    pg_put16(tm_reserve(out, 2), (uint16_t)count);
    out->len += 2;
    for (size_t i = 0; i < count; i++)
        if (!encode(out, columns[i], &cells))
            return false;
    return true;
}

bool pg_encode_arrays(GString *const *arrays, struct tm_rows rows,
                      const struct tm_column *const *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        /* Dimensions, "may hold NULL", type, length, first index. */
        const uint32_t header[] = {GUINT32_TO_BE(1), GUINT32_TO_BE(1),
                                   GUINT32_TO_BE(pg_types[pg_form_of(columns[i])].oid),
                                   GUINT32_TO_BE((uint32_t)rows.count), GUINT32_TO_BE(1)};

        tm_append(arrays[i], header, sizeof header);
    }
    for (const char *cells; (cells = tm_rows_next(&rows));)
        for (size_t i = 0; i < count; i++)
            if (!encode(arrays[i], columns[i], &cells))
                return false;
    return true;
}
