// SPDX-License-Identifier: MIT
/* Checks values against the limits of target columns. */
#include "lib/value/fit.h"

#include <float.h>
#include <jansson.h>
#include <math.h>

#include "lib/value/batch.h"
#include "lib/value/convert.h"
#include "lib/value/decimal.h"

/* Each step has its own scratch, since it may read what the step before has left. */
enum {
    CONVERTED,
    ROUNDED,
    ADAPTED,
    CANONICAL,
};

static const char out_of_range[] = "is out of the column's range";
static const char not_finite[] = "is not finite, and the column holds only finite values";

void tm_fitter_init(struct tm_fitter *fitter, bool round)
{
    *fitter = (struct tm_fitter){.round = round};
    for (size_t i = 0; i < G_N_ELEMENTS(fitter->scratch); i++)
        fitter->scratch[i] = g_string_new(NULL);
}

void tm_fitter_clear(struct tm_fitter *fitter)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fitter->scratch); i++)
        if (fitter->scratch[i])
            g_string_free(g_steal_pointer(&fitter->scratch[i]), TRUE);
}

/* Whether every byte is from 1 to 127, tried eight at a time. */
static bool is_plain(const char *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t seen = 0, word;

    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++)
            seen |= (unsigned char)text[i] | ((unsigned char)text[i] - 1U);
        return seen < 128;
    }
    for (size_t i = 0; i + sizeof word < size; i += sizeof word) {
        memcpy(&word, text + i, sizeof word);
        seen |= word | (word - ones);
    }
    memcpy(&word, text + size - sizeof word, sizeof word);
    return ((seen | word | (word - ones)) & ones * 128) == 0;
}

static const char *check_encoding(const struct tm_column *column, const struct tm_value *value)
{
    const char *end = value->bytes + value->size;

    for (const char *at = value->bytes; !g_utf8_validate_len(at, (size_t)(end - at), &at); at++) {
        if (*at != '\0')
            return "is not valid UTF-8";
        if (!(column->flags & TM_HOLDS_NUL))
            return "contains a NUL character, which the column cannot hold";
    }
    return NULL;
}

/* How many bytes of the text are within the column's limits. */
static uint32_t fitting_size(const struct tm_column *column, const struct tm_value *value)
{
    const uint64_t max_bytes = column->max_bytes ? column->max_bytes : UINT64_MAX;
    const uint64_t max_chars = column->max_chars ? column->max_chars : UINT64_MAX;
    uint32_t size = 0;

    if (value->size <= MIN(max_bytes, max_chars))
        return value->size;
    for (uint64_t chars = 0; size < value->size && chars < max_chars; chars++) {
        const uint32_t next = size + (uint8_t)g_utf8_skip[(unsigned char)value->bytes[size]];

        if (next > max_bytes)
            break;
        size = next;
    }
    return size;
}

static const char *check_text(const struct tm_fitter *fitter, const struct tm_column *column,
                              struct tm_value *value)
{
    const char *why = is_plain(value->bytes, value->size) ? NULL : check_encoding(column, value);

    if (why)
        return why;

    const uint32_t size = fitting_size(column, value);

    if (size < value->size && !fitter->round)
        return "is longer than the column";
    value->size = size;
    if ((column->flags & TM_PADDED) && size > 0 && value->bytes[size - 1] == ' ' && !fitter->round)
        return "ends in a space, which the column would not keep";
    return NULL;
}

/* Most decimals come with just the column's scale, and then their length says that they fit. */
static bool is_roomy(const struct tm_column *column, const struct tm_value *value)
{
    const int64_t point = (int64_t)value->size - column->scale - 1;

    return column->scale > 0 && point > 0 && point <= column->precision - column->scale &&
           value->bytes[point] == '.' && !(column->flags & TM_UNSIGNED);
}

static const char *check_decimal(const struct tm_fitter *fitter, const struct tm_column *column,
                                 struct tm_value *value)
{
    struct tm_digits digits;

    if (is_roomy(column, value))
        return NULL;
    if (!tm_decimal_split(value, &digits))
        return column->flags & TM_NON_FINITE ? NULL : not_finite;
    if (digits.negative && (column->flags & TM_UNSIGNED))
        return out_of_range;
    if (column->precision == 0)
        return NULL;
    if ((int64_t)digits.fraction_size > column->scale) {
        GString *text = g_string_truncate(fitter->scratch[ROUNDED], 0);

        tm_decimal_round(text, &digits, column->scale);
        const struct tm_value rounded = tm_bytes(TM_DECIMAL, text->str, text->len);
        if (!fitter->round && tm_decimal_compare(value, &rounded) != 0)
            return "has more digits after the point than the column keeps";
        *value = rounded;
        tm_decimal_split(value, &digits);
    }
    return (int64_t)digits.whole_size > MAX(column->precision - column->scale, 0) ? out_of_range
                                                                                  : NULL;
}

/* A number that came as digits fits a 4-byte float if six digits say it all. */
static const char *check_float(const struct tm_fitter *fitter, const struct tm_column *column,
                               struct tm_value *value, bool from_digits)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    if (!isfinite(value->real))
        return column->flags & TM_NON_FINITE ? NULL : not_finite;
    if (value->real < 0 && (column->flags & TM_UNSIGNED))
        return out_of_range;
    if (column->precision != FLT_MANT_DIG)
        return NULL;
    if (fabs(value->real) > FLT_MAX)
        return out_of_range;

    const double narrow = (float)value->real;

    if (narrow != value->real && !fitter->round &&
        !(from_digits &&
          g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.6g", narrow), NULL) == value->real))
        return "has more digits than a 4-byte float keeps";
    value->real = narrow;
    return NULL;
}

static const char *check_time(const struct tm_fitter *fitter, const struct tm_column *column,
                              struct tm_value *value)
{
    static const int64_t step_ns[] = {1000000000, 100000000, 10000000, 1000000, 100000,
                                      10000,      1000,      100,      10,      1};

    if (value->kind != TM_TIME && (value->integer == TM_FOREVER || value->integer == TM_NEVER))
        return column->flags & TM_NON_FINITE ? NULL : not_finite;
    if (value->integer < column->min || value->integer > column->max)
        return out_of_range;
    if (value->kind == TM_DATE || (column->scale >= 6 && value->nanos == 0))
        return NULL;

    const int64_t step = step_ns[CLAMP(column->scale, 0, 9)];
    const int64_t micros = (value->integer % 1000000 + 1000000) % 1000000;
    const int64_t nanos = micros * 1000 + value->nanos;

    if (nanos % step == 0)
        return NULL;
    if (!fitter->round)
        return "has more digits of a second than the column keeps";

    const int64_t rounded = (nanos + step / 2) / step * step;

    value->nanos = (uint32_t)(rounded % 1000);
    if (__builtin_add_overflow(value->integer, rounded / 1000 - micros, &value->integer))
        return out_of_range;
    return value->integer > column->max ? out_of_range : NULL;
}

static const char *check_limits(const struct tm_fitter *fitter, const struct tm_column *column,
                                struct tm_value *value, bool converted)
{
    switch (value->kind) {
    case TM_INT:
        return value->integer < column->min || value->integer > column->max ? out_of_range : NULL;
    case TM_FLOAT:
        return check_float(fitter, column, value, converted);
    case TM_DECIMAL:
        return check_decimal(fitter, column, value);
    case TM_TEXT:
        return check_text(fitter, column, value);
    case TM_BYTES:
        return column->max_bytes && value->size > column->max_bytes ? "is longer than the column"
                                                                    : NULL;
    case TM_DATE:
    case TM_TIME:
    case TM_TIMESTAMP:
    case TM_INSTANT:
        return check_time(fitter, column, value);
    default:
        return NULL;
    }
}

static const char *check(const struct tm_fitter *fitter, const struct tm_column *column,
                         struct tm_value *value)
{
    const bool converted = value->kind != column->kind;
    const char *why =
        converted ? tm_convert(value, column->kind, fitter->round, fitter->scratch[CONVERTED])
                  : NULL;

    return why ?: check_limits(fitter, column, value, converted);
}

static bool is_zero_date(const struct tm_value *value)
{
    for (uint32_t i = 0; i < value->size; i++)
        if (value->bytes[i] >= '1' && value->bytes[i] <= '9')
            return false;
    return true;
}

/* A loose column has no limits to round to, but the nearest float is a number that it keeps. */
static const char *adapt(const struct tm_fitter *fitter, const struct tm_column *column,
                         struct tm_value *value)
{
    struct tm_value number = *value;
    const char *why = column->adapt(column, value, g_string_truncate(fitter->scratch[ADAPTED], 0));

    if (!why || !fitter->round || !(column->flags & TM_LOOSE) ||
        (number.kind != TM_DECIMAL && number.kind != TM_INT) ||
        tm_convert(&number, TM_FLOAT, true, fitter->scratch[CONVERTED]))
        return why;
    *value = number;
    return column->adapt(column, value, g_string_truncate(fitter->scratch[ADAPTED], 0));
}

const char *tm_fit(struct tm_fitter *fitter, const struct tm_column *column, struct tm_value *value)
{
    const bool odd = value->kind == TM_ODD_DATE;

    if (odd && !(column->flags & TM_ODD_DATES) && is_zero_date(value)) {
        fitter->zero_dates++;
        *value = (struct tm_value){.kind = TM_NULL};
    }
    if (value->kind == TM_NULL)
        return column->flags & TM_NOT_NULL ? "is NULL, which the column does not allow" : NULL;
    if (!(column->flags & TM_LOOSE) && !(odd && (column->flags & TM_ODD_DATES))) {
        const char *why = check(fitter, column, value);

        if (why)
            return why;
    }
    return column->adapt ? adapt(fitter, column, value) : NULL;
}

__attribute__((flatten)) bool tm_fit_unchanged(struct tm_fitter *fitter,
                                               const struct tm_column *const *columns,
                                               const struct tm_value *values, size_t count)
{
    fitter->round = false;
    for (size_t i = 0; i < count; i++) {
        struct tm_value value = {values[i].kind, {values[i].size}, {values[i].integer}};

        if (value.kind == TM_NULL
                ? columns[i]->flags & TM_NOT_NULL
                : value.kind != columns[i]->kind ||
                      check_limits(fitter, columns[i], &value, false) ||
                      (columns[i]->adapt && adapt(fitter, columns[i], &value)) ||
                      value.kind != values[i].kind || value.size != values[i].size ||
                      value.integer != values[i].integer)
            return false;
    }
    return true;
}

/* Servers reorder and respace documents. One that cannot be parsed is compared as it is. */
static void canonical_json(struct tm_value *value, GString *scratch)
{
    json_auto_t *document =
        json_loadb(value->bytes, value->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (!document)
        document = json_loadb(value->bytes, value->size,
                              JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);

    g_autofree char *text = json_dumps(document, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);

    if (text)
        *value = tm_bytes(TM_TEXT, g_string_assign(scratch, text)->str, strlen(text));
}

void tm_fit_canonical(struct tm_fitter *fitter, GString *out, const struct tm_column *column,
                      struct tm_value value)
{
    GString *scratch = fitter->scratch[CANONICAL];
    struct tm_digits digits;

    if (value.kind == TM_DECIMAL && tm_decimal_split(&value, &digits)) {
        if (digits.whole_size + digits.fraction_size == 0)
            value = tm_bytes(TM_DECIMAL, "0", 1);
        else
            value.size = (uint32_t)((digits.fraction_size ? digits.fraction + digits.fraction_size
                                                          : digits.whole + digits.whole_size) -
                                    value.bytes);
    } else if (value.kind == TM_FLOAT && isnan(value.real)) {
        value.real = NAN;
    } else if (value.kind == TM_TEXT && (column->flags & TM_PADDED)) {
        while (value.size > 0 && value.bytes[value.size - 1] == ' ')
            value.size--;
    } else if (value.kind == TM_TEXT && (column->flags & TM_JSON)) {
        canonical_json(&value, scratch);
    } else if (value.kind == TM_ODD_DATE) {
        while (value.size > 0 && strchr("0-:. ", value.bytes[value.size - 1]))
            value.size--;
    }
    tm_cell_put(out, value);
}
