// SPDX-License-Identifier: MIT
/* Encodes keys. Keeping their order lets a load in key order append to the ledger. */
#include "lib/state/key.h"

#include <xxhash.h>

#include "lib/value/decimal.h"

/* A byte that gives sign and length, and then only the bytes that matter, highest first. */
static void put_integer(GString *key, int64_t integer)
{
    const uint64_t magnitude = integer < 0 ? ~(uint64_t)integer : (uint64_t)integer;
    const int size = magnitude == 0 ? 0 : 8 - __builtin_clzll(magnitude) / 8;
    char *to = tm_reserve(key, 9);

    *to++ = (char)(integer < 0 ? 0x7f - size : 0x80 + size);
    for (int i = size; i-- > 0;)
        *to++ = (char)((uint64_t)integer >> 8 * i);
    key->len += 1 + (size_t)size;
}

/* Ends with two zeros; a zero within is followed by a one. */
static void put_bytes(GString *key, const char *bytes, size_t size)
{
    for (const char *zero; size > 0 && (zero = memchr(bytes, 0, size)); bytes = zero + 1) {
        tm_append(key, bytes, (size_t)(zero - bytes));
        tm_append(key, "\0\1", 2);
        size -= (size_t)(zero - bytes) + 1;
    }
    tm_append(key, bytes, size);
    tm_append(key, "\0\0", 2);
}

void tm_key_put(GString *key, struct tm_value value)
{
    struct tm_digits digits;

    tm_append_byte(key, (char)value.kind);
    if (value.kind == TM_DECIMAL) {
        const bool finite = tm_decimal_split(&value, &digits);

        put_integer(key, finite ? (int64_t)digits.whole_size : -1);
        if (finite && memchr(value.bytes, '.', value.size))
            value.size = (uint32_t)(digits.fraction + digits.fraction_size - value.bytes) -
                         (digits.fraction_size == 0);
    }
    if (value.kind == TM_FLOAT && value.real == 0)
        value.real = 0;
    if (tm_kind_has_bytes(value.kind))
        put_bytes(key, value.bytes, value.size);
    else if (value.kind != TM_NULL)
        put_integer(key, value.integer);
    if (tm_kind_has_nanos(value.kind))
        put_integer(key, value.nanos);
}

static int take_byte(struct tm_span *key)
{
    if (key->size == 0)
        return -1;
    key->size--;
    return (unsigned char)*key->bytes++;
}

static bool take_integer(struct tm_span *key, int64_t *integer)
{
    const int head = take_byte(key);
    const size_t size = (size_t)(head < 0x80 ? 0x7f - head : head - 0x80);
    uint64_t bits = head < 0x80 ? UINT64_MAX : 0;

    if (size > MIN(key->size, 8))
        return false;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | (uint64_t)take_byte(key);
    *integer = (int64_t)bits;
    return true;
}

static bool take_bytes(struct tm_span *key, GString *out)
{
    for (int byte; (byte = take_byte(key)) >= 0; tm_append_byte(out, (char)byte))
        if (byte == 0 && take_byte(key) == 0)
            return true;
    return false;
}

static bool take_value(struct tm_span *key, struct tm_value *value, GString *scratch)
{
    int64_t extra = 0;

    *value = (struct tm_value){.kind = (enum tm_kind)take_byte(key)};
    if (value->kind > TM_ODD_DATE || (value->kind == TM_DECIMAL && !take_integer(key, &extra)))
        return false;
    if (tm_kind_has_bytes(value->kind)) {
        const bool whole = take_bytes(key, g_string_truncate(scratch, 0));

        *value = tm_bytes(value->kind, scratch->str, scratch->len);
        return whole;
    }
    if ((value->kind != TM_NULL && !take_integer(key, &value->integer)) ||
        (tm_kind_has_nanos(value->kind) && !take_integer(key, &extra)))
        return false;
    value->nanos = (uint32_t)extra;
    return true;
}

bool tm_key_to_row(struct tm_span key, struct tm_batch *rows)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    const size_t begin = tm_row_begin(rows);
    struct tm_value value;

    while (key.size > 0) {
        if (!take_value(&key, &value, scratch)) {
            tm_row_abandon(rows, begin);
            return false;
        }
        tm_cell_put(rows->bytes, value);
    }
    tm_row_end(rows, begin);
    return true;
}

struct tm_span tm_key_shorten(struct tm_span key, char room[TM_MAX_KEY])
{
    if (key.size < TM_MAX_KEY)
        return key;

    const XXH128_hash_t hash = XXH3_128bits(key.bytes, key.size);

    memcpy(mempcpy(room, key.bytes, TM_MAX_KEY - sizeof hash), &hash, sizeof hash);
    return (struct tm_span){room, TM_MAX_KEY};
}
