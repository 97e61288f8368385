// SPDX-License-Identifier: MIT
/* A numeric is four 16-bit fields (count of groups, weight of the first, sign, digits after the
 * point) and then groups of four decimal digits, aligned on the point. */
#include "drivers/postgres/numeric.h"

#include "drivers/postgres/bytes.h"
#include "lib/value/decimal.h"

enum {
    HEADER = 8,
    GROUP = 4,
    MAX_SCALE = 0x3fff,
    POSITIVE = 0x0000,
    NEGATIVE = 0x4000,
    NOT_A_NUMBER = 0xc000,
    PLUS_INFINITY = 0xd000,
    MINUS_INFINITY = 0xf000,
};

static char *put_group(char *to, const char *groups, int count, int index)
{
    const unsigned group = index >= 0 && index < count ? pg_get16(groups + 2 * (size_t)index) : 0;

    to[0] = (char)('0' + group / 1000 % 10);
    to[1] = (char)('0' + group / 100 % 10);
    to[2] = (char)('0' + group / 10 % 10);
    to[3] = (char)('0' + group % 10);
    return to + GROUP;
}

bool pg_numeric_decode(GString *out, const char *bytes, size_t size)
{
    if (size < HEADER || size != HEADER + 2 * (size_t)pg_get16(bytes))
        return false;

    const char *groups = bytes + HEADER;
    const int count = pg_get16(bytes), weight = (int16_t)pg_get16(bytes + 2);
    const int sign = pg_get16(bytes + 4), scale = pg_get16(bytes + 6);

    if (sign != POSITIVE && sign != NEGATIVE) {
        g_string_append(out, sign == NOT_A_NUMBER    ? "NaN"
                             : sign == PLUS_INFINITY ? "Infinity"
                                                     : "-Infinity");
        return sign == NOT_A_NUMBER || sign == PLUS_INFINITY || sign == MINUS_INFINITY;
    }

    char *to = tm_reserve(out, (size_t)(MAX(weight, 0) + 6) * GROUP + (size_t)scale);

    if (sign == NEGATIVE)
        *to++ = '-';
    to = tm_format_int(to, weight >= 0 && count > 0 ? pg_get16(groups) : 0);
    for (int i = 1; i <= weight; i++)
        to = put_group(to, groups, count, i);
    if (scale > 0) {
        *to++ = '.';
        for (int i = 0; i * GROUP < scale; i++)
            put_group(to + (ptrdiff_t)i * GROUP, groups, count, weight + 1 + i);
        to += scale;
    }
    out->len = (size_t)(to - out->str);
    return true;
}

static char *put_header(char *to, size_t count, int weight, int sign, size_t scale)
{
    to = pg_put16(to, (uint16_t)count);
    to = pg_put16(to, (uint16_t)weight);
    to = pg_put16(to, (uint16_t)sign);
    return pg_put16(to, (uint16_t)scale);
}

/* Packs digits into groups, as if `filled` zeros came before them, and pads the last. */
static char *put_digits(char *to, const char *digits, size_t size, size_t filled)
{
    unsigned group = 0;

    for (size_t i = 0; i < size || filled > 0; i++) {
        group = group * 10 + (i < size ? (unsigned)(digits[i] - '0') : 0);
        if (++filled == GROUP) {
            to = pg_put16(to, (uint16_t)group);
            group = 0;
            filled = 0;
        }
    }
    return to;
}

char *pg_numeric_encode(char *to, const struct tm_value *value)
{
    const bool negative = value->bytes[0] == '-';
    const char *whole = value->bytes + negative, *end = value->bytes + value->size;

    if (!g_ascii_isdigit(*whole))
        return put_header(to, 0, 0,
                          *whole == 'N' ? NOT_A_NUMBER
                          : negative    ? MINUS_INFINITY
                                        : PLUS_INFINITY,
                          0);

    const char *point = memchr(whole, '.', (size_t)(end - whole));
    const size_t whole_size = (size_t)((point ? point : end) - whole);
    const size_t scale = point ? (size_t)(end - point - 1) : 0;
    const size_t whole_groups = (whole_size + GROUP - 1) / GROUP;

    if (whole_groups > INT16_MAX + 1 || scale > MAX_SCALE)
        return NULL;
    to = put_header(to, whole_groups + (scale + GROUP - 1) / GROUP, (int)whole_groups - 1,
                    negative ? NEGATIVE : POSITIVE, scale);
    to = put_digits(to, whole, whole_size, whole_groups * GROUP - whole_size);
    return put_digits(to, end - scale, scale, 0);
}

void pg_money_decode(GString *out, int64_t units, int32_t scale)
{
    const uint64_t magnitude = units < 0 ? 0 - (uint64_t)units : (uint64_t)units;
    char digits[40];
    const int size =
        g_snprintf(digits, sizeof digits, "%0*" G_GUINT64_FORMAT, scale + 1, magnitude);

    if (units < 0)
        tm_append_byte(out, '-');
    tm_append(out, digits, (size_t)(size - scale));
    if (scale > 0)
        tm_append_byte(out, '.');
    tm_append(out, digits + size - scale, (size_t)scale);
}

bool pg_money_units(const struct tm_value *value, int32_t scale, int64_t *units)
{
    struct tm_digits digits;

    *units = 0;
    if (!tm_decimal_split(value, &digits) || digits.fraction_size > (size_t)scale)
        return false;
    for (size_t i = 0; i < digits.whole_size + (size_t)scale; i++) {
        const size_t place = i - digits.whole_size;
        const int digit = i < digits.whole_size          ? digits.whole[i] - '0'
                          : place < digits.fraction_size ? digits.fraction[place] - '0'
                                                         : 0;

        if (__builtin_mul_overflow(*units, 10, units) ||
            __builtin_add_overflow(*units, digits.negative ? -digit : digit, units))
            return false;
    }
    return true;
}
