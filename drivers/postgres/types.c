// SPDX-License-Identifier: MIT
/* Says what each of PostgreSQL's types can hold. */
#include "drivers/postgres/types.h"

#include <float.h>
#include <jansson.h>
#include <stdlib.h>

#include "drivers/postgres/numeric.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"

/* From 4714 BC to the years 5874897 and 294276. */
#define FIRST_DAY INT64_C(-2451545)
#define LAST_DAY INT64_C(2145031948)
#define FIRST_US (FIRST_DAY * TM_DAY_US)
#define LAST_US (INT64_C(106751983) * TM_DAY_US - 1)
#define ANY INT64_MIN, INT64_MAX

enum {
    MODIFIER_BIAS = 4, /* Lengths and precisions are stored with this added. */
    NAME_BYTES = 63,
    MONEY_DIGITS = 19,
};

const struct pg_type pg_types[] = {
    [PG_BOOL] = {16, 1000, 1, TM_BOOL, 0, 0, 1},
    [PG_INT2] = {21, 1005, 2, TM_INT, 0, INT16_MIN, INT16_MAX},
    [PG_INT4] = {23, 1007, 4, TM_INT, 0, INT32_MIN, INT32_MAX},
    [PG_INT8] = {20, 1016, 8, TM_INT, 0, ANY},
    [PG_OID] = {26, 1028, 4, TM_INT, 0, 0, UINT32_MAX},
    [PG_FLOAT4] = {700, 1021, 4, TM_FLOAT, TM_NON_FINITE, ANY},
    [PG_FLOAT8] = {701, 1022, 8, TM_FLOAT, TM_NON_FINITE, ANY},
    [PG_NUMERIC] = {1700, 1231, 0, TM_DECIMAL, TM_NON_FINITE, ANY},
    [PG_MONEY] = {790, 791, 8, TM_DECIMAL, 0, ANY},
    [PG_DATE] = {1082, 1182, 4, TM_DATE, TM_NON_FINITE, FIRST_DAY, LAST_DAY},
    [PG_TIME] = {1083, 1183, 8, TM_TIME, 0, 0, TM_DAY_US},
    [PG_TIMESTAMP] = {1114, 1115, 8, TM_TIMESTAMP, TM_NON_FINITE, FIRST_US, LAST_US},
    [PG_TIMESTAMPTZ] = {1184, 1185, 8, TM_INSTANT, TM_NON_FINITE, FIRST_US, LAST_US},
    [PG_UUID] = {2950, 2951, 16, TM_UUID, 0, ANY},
    [PG_BYTEA] = {17, 1001, 0, TM_BYTES, 0, ANY},
    [PG_TEXT] = {25, 1009, 0, TM_TEXT, 0, ANY},
    [PG_VARCHAR] = {1043, 1015, 0, TM_TEXT, 0, ANY},
    [PG_BPCHAR] = {1042, 1014, 0, TM_TEXT, 0, ANY},
    [PG_NAME] = {19, 1003, 0, TM_TEXT, 0, ANY},
    [PG_JSON] = {114, 199, 0, TM_TEXT, TM_JSON, ANY},
    [PG_JSONB] = {3802, 3807, 0, TM_TEXT, TM_JSON, ANY},
    [PG_OTHER] = {25, 1009, 0, TM_TEXT, TM_OPAQUE, ANY},
};

static enum pg_form form_by_oid(Oid oid)
{
    enum pg_form form = PG_BOOL;

    while (form < PG_OTHER && pg_types[form].oid != oid)
        form++;
    return form;
}

/* The low 11 bits, with a sign. */
static int numeric_scale(int modifier)
{
    return (((modifier - MODIFIER_BIAS) & 0x7ff) ^ 0x400) - 0x400;
}

static const char *adapt_to_negative_scale(const struct tm_column *column, struct tm_value *value,
                                           GString *scratch G_GNUC_UNUSED)
{
    const size_t zeros = (size_t)-numeric_scale(pg_base_of(column).modifier);
    struct tm_digits digits;

    if (!tm_decimal_split(value, &digits))
        return NULL;
    for (size_t i = 1; i <= MIN(zeros, digits.whole_size); i++)
        if (digits.whole[digits.whole_size - i] != '0')
            return "has digits that the column's negative scale would round off";
    return NULL;
}

static const char *adapt_to_money(const struct tm_column *column, struct tm_value *value,
                                  GString *scratch G_GNUC_UNUSED)
{
    int64_t units;

    return pg_money_units(value, column->scale, &units) ? NULL : "is out of the column's range";
}

/* Whatever else is wrong with a document, the server says. */
static const char *adapt_to_jsonb(const struct tm_column *column G_GNUC_UNUSED,
                                  struct tm_value *value, GString *scratch G_GNUC_UNUSED)
{
    json_error_t problem;
    json_auto_t *document =
        json_loadb(value->bytes, value->size,
                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &problem);

    return !document && json_error_code(&problem) == json_error_duplicate_key
               ? "has a key twice, and the column would keep only one"
               : NULL;
}

static void limit_numeric(struct tm_column *column, int modifier)
{
    const int precision = (modifier - MODIFIER_BIAS) >> 16;
    const int scale = numeric_scale(modifier);

    column->precision = scale < 0 ? precision - scale : MAX(precision, scale);
    column->scale = MAX(scale, 0);
    if (scale < 0)
        column->adapt = adapt_to_negative_scale;
}

static void set_limits(struct tm_column *column, int modifier)
{
    const enum pg_form form = pg_form_of(column);

    if (column->kind == TM_FLOAT) {
        column->precision = form == PG_FLOAT4 ? FLT_MANT_DIG : DBL_MANT_DIG;
    } else if (tm_kind_has_nanos(column->kind)) {
        column->scale = modifier < 0 ? 6 : modifier;
    } else if (form == PG_MONEY) {
        column->precision = MONEY_DIGITS;
        column->adapt = adapt_to_money;
    } else if (form == PG_JSONB) {
        column->flags |= TM_KEEPS_OWN;
        column->adapt = adapt_to_jsonb;
    } else if (form == PG_NAME) {
        column->max_chars = column->max_bytes = NAME_BYTES;
    } else if (form == PG_NUMERIC && modifier >= 0) {
        limit_numeric(column, modifier);
    } else if ((form == PG_VARCHAR || form == PG_BPCHAR) && modifier >= 0) {
        column->max_chars = (uint64_t)(modifier - MODIFIER_BIAS);
        column->flags |= form == PG_BPCHAR ? TM_PADDED : 0;
    }
}

void pg_set_type(struct tm_column *column, struct pg_base base)
{
    const enum pg_form form = form_by_oid(base.oid);
    const struct pg_type *type = &pg_types[form];

    column->code |= form;
    column->kind = type->kind;
    column->flags |= type->flags;
    column->min = type->min;
    column->max = type->max;
    column->scale = form == PG_MONEY ? column->scale : 0;
    column->detail = g_strdup_printf("%u %d %s", base.oid, base.modifier, base.name);
    set_limits(column, base.modifier);
}

struct pg_base pg_base_of(const struct tm_column *column)
{
    char *rest;
    const Oid oid = (Oid)g_ascii_strtoull(column->detail, &rest, 10);
    const int modifier = (int)g_ascii_strtoll(rest, &rest, 10);

    return (struct pg_base){oid, modifier, rest + 1};
}

bool pg_has_type(const PGresult *result, int field, const struct tm_column *column)
{
    const struct pg_base base = pg_base_of(column);

    return PQftype(result, field) == base.oid && PQfmod(result, field) == base.modifier;
}

bool pg_reads_as(const PGresult *result, int field, const struct tm_column *column)
{
    const enum pg_form form = pg_form_of(column);
    const Oid oid = PQftype(result, field);

    if (form != PG_OTHER && PQftable(result, field) != InvalidOid)
        return pg_has_type(result, field, column);
    /* An expression such as max() loses the modifier, and makes text of varchar. */
    return oid == pg_types[form].oid ||
           ((form == PG_VARCHAR || form == PG_NAME) && oid == pg_types[PG_TEXT].oid);
}
