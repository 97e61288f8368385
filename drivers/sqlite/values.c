// SPDX-License-Identifier: MIT
/* Values on their way into SQLite: as a column will store them, and as literals.
 *
 * A column's affinity silently converts what it is given. So each value is converted here first,
 * exactly or not at all, into one that the affinity leaves alone. */
#include <float.h>
#include <math.h>

#include "drivers/sqlite/sqlite.h"
#include "lib/value/convert.h"
#include "lib/value/decimal.h"

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || (*at >= '\t' && *at <= '\r')))
        at++;
    return at;
}

static const char *skip_sign(const char *at, const char *end)
{
    return at + (at < end && (*at == '+' || *at == '-'));
}

static const char *skip_digits(const char *at, const char *end, bool *any)
{
    for (; at < end && g_ascii_isdigit(*at); at++)
        *any = true;
    return at;
}

/* Whether a numeric affinity would make a number of the text. */
static bool looks_numeric(const struct tm_value *text)
{
    const char *end = text->bytes + text->size;
    bool digits = false;
    const char *at = skip_digits(skip_sign(skip_space(text->bytes, end), end), end, &digits);

    if (at < end && *at == '.')
        at = skip_digits(at + 1, end, &digits);
    if (digits && at < end && (*at == 'e' || *at == 'E')) {
        digits = false;
        at = skip_digits(skip_sign(at + 1, end), end, &digits);
    }
    return digits && skip_space(at, end) == end;
}

static int64_t add_digits(int64_t number, const char *digits, size_t count)
{
    for (size_t i = 0; i < count; i++)
        number = number * 10 + (digits[i] - '0');
    return number;
}

/* Leaves the decimal as it is unless a number says the same. */
static const char *decimal_to_number(struct tm_value *value, GString *scratch)
{
    static const double powers[DBL_DIG + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                               1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    struct tm_value number = *value;
    struct tm_digits digits;

    /* Both terms of the division are exact, so it rounds as reading the digits would. */
    if (tm_decimal_split(value, &digits) && digits.whole_size + digits.fraction_size <= DBL_DIG) {
        const int64_t units = add_digits(add_digits(0, digits.whole, digits.whole_size),
                                         digits.fraction, digits.fraction_size) *
                              (digits.negative ? -1 : 1);

        *value = digits.fraction_size == 0 ? tm_integer(TM_INT, units)
                                           : tm_real((double)units / powers[digits.fraction_size]);
        return NULL;
    }
    if (tm_convert(&number, TM_INT, false, scratch)) {
        number = *value;
        if (tm_convert(&number, TM_FLOAT, false, scratch) || isnan(number.real))
            return "is not a number that SQLite can keep exactly; a TEXT column would hold it";
    }
    *value = number;
    return NULL;
}

static const char *text_to_number(struct tm_value *value, GString *scratch)
{
    struct tm_value decimal = *value;

    if (tm_convert(&decimal, TM_DECIMAL, false, scratch))
        return "is text that the column would turn into a number that reads differently";
    /* The digits are the same, and those of the value itself outlast the scratch. */
    value->kind = TM_DECIMAL;
    return decimal_to_number(value, scratch);
}

static const char *to_numeric(struct tm_value *value, unsigned affinity, GString *scratch)
{
    const char *why = NULL;

    if (value->kind == TM_DECIMAL)
        why = decimal_to_number(value, scratch);
    else if (value->kind == TM_TEXT && looks_numeric(value))
        why = text_to_number(value, scratch);
    if (why)
        return why;
    if (value->kind == TM_INT && affinity == TM_SQLITE_REAL)
        return tm_convert(value, TM_FLOAT, false, scratch);
    if (value->kind != TM_FLOAT)
        return NULL;
    if (value->real == 0 && signbit(value->real))
        return "is negative zero, whose sign a numeric column of SQLite drops";
    if (affinity != TM_SQLITE_REAL && fabs(value->real) < 0x1p63 &&
        trunc(value->real) == value->real)
        *value = tm_integer(TM_INT, (int64_t)value->real);
    return NULL;
}

/* Recoding replaces what is not UTF-8, and also U+FFFE and U+FFFF. */
static bool survives_utf16(const struct tm_value *text)
{
    const char *end = text->bytes + text->size;

    for (const char *at = text->bytes; !g_utf8_validate_len(at, (size_t)(end - at), &at); at++)
        if (*at != '\0')
            return false;
    return !memmem(text->bytes, text->size, "\xef\xbf\xbe", 3) &&
           !memmem(text->bytes, text->size, "\xef\xbf\xbf", 3);
}

static const char *apply_affinity(const struct tm_column *column, struct tm_value *value,
                                  GString *scratch)
{
    const unsigned affinity = column->code & TM_SQLITE_AFFINITY;
    const bool strict = column->code & TM_SQLITE_STRICT;

    if (affinity == TM_SQLITE_TEXT)
        return value->kind == TM_BYTES && !strict ? NULL
                                                  : tm_convert(value, TM_TEXT, false, scratch);
    if (column->kind == TM_BYTES && (strict || value->kind == TM_UUID))
        return tm_convert(value, TM_BYTES, false, scratch);
    switch (value->kind) {
    case TM_BOOL:
        value->kind = TM_INT;
        break;
    case TM_FLOAT:
        if (isnan(value->real))
            return "is NaN, which SQLite would turn into NULL";
        break;
    case TM_DECIMAL:
        if (affinity == TM_SQLITE_NONE && decimal_to_number(value, scratch))
            value->kind = TM_TEXT;
        break;
    case TM_INT:
    case TM_TEXT:
    case TM_BYTES:
        break;
    default: /* Dates, times and UUIDs, whose text never looks like a number. */
        return tm_convert(value, TM_TEXT, false, scratch);
    }
    return affinity == TM_SQLITE_NONE ? NULL : to_numeric(value, affinity, scratch);
}

const char *tm_sqlite_adapt(const struct tm_column *column, struct tm_value *value,
                            GString *scratch)
{
    const char *why = apply_affinity(column, value, scratch);

    if (why)
        return why;
    if ((column->code & TM_SQLITE_STRICT) && value->kind != column->kind)
        return column->kind == TM_INT ? "is not an integer, and the column holds nothing else"
                                      : "is not a number, and the column holds nothing else";
    if ((column->code & TM_SQLITE_UTF16) && value->kind == TM_TEXT && !survives_utf16(value))
        return "is text that a UTF-16 database would not keep";
    return NULL;
}

/* SQL text cannot hold NUL, and the library's own reading of a float can be off in the last bit.
 * Such literals are calls of these two functions. */

static void text_from_bytes(sqlite3_context *call, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    const char *bytes = sqlite3_value_blob(values[0]);

    sqlite3_result_text(call, bytes ?: "", sqlite3_value_bytes(values[0]), SQLITE_TRANSIENT);
}

static void real_from_text(sqlite3_context *call, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    const char *text = (const char *)sqlite3_value_text(values[0]);

    sqlite3_result_double(call, g_ascii_strtod(text ?: "NaN", NULL));
}

int tm_sqlite_add_functions(sqlite3 *db)
{
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY;

    return sqlite3_create_function(db, "tidemark_text", 1, flags, NULL, text_from_bytes, NULL, NULL)
               ?: sqlite3_create_function(db, "tidemark_real", 1, flags, NULL, real_from_text, NULL,
                                          NULL);
}

static void bytes_literal(GString *out, const char *before, const struct tm_value *value,
                          const char *after)
{
    tm_format_hex(g_string_append(out, before), value->bytes, value->size);
    g_string_append(out, after);
}

static void formatted_literal(GString *out, const char *before, const struct tm_value *value,
                              const char *after)
{
    tm_value_format(g_string_append(out, before), value);
    g_string_append(out, after);
}

static void text_literal(GString *out, const struct tm_value *value)
{
    if (value->size > 0 && !g_utf8_validate_len(value->bytes, value->size, NULL)) {
        bytes_literal(out, "tidemark_text(x'", value, "')");
        return;
    }
    tm_append_byte(out, '\'');
    for (uint32_t i = 0; i < value->size; i++) {
        if (value->bytes[i] == '\'')
            tm_append_byte(out, '\'');
        tm_append_byte(out, value->bytes[i]);
    }
    g_string_append_c(out, '\'');
}

static void literal(GString *out, const struct tm_value *value,
                    const struct tm_column *column G_GNUC_UNUSED)
{
    switch (value->kind) {
    case TM_BOOL:
    case TM_INT:
        formatted_literal(out, "", value, "");
        break;
    case TM_FLOAT:
    case TM_DECIMAL:
        formatted_literal(out, "tidemark_real('", value, "')");
        break;
    case TM_TEXT:
    case TM_ODD_DATE:
        text_literal(out, value);
        break;
    case TM_BYTES:
        bytes_literal(out, "x'", value, "'");
        break;
    default:
        formatted_literal(out, "'", value, "'");
    }
}

/* A name in backquotes is never taken for a string, even where those in double quotes are. */
const struct tm_dialect tm_sqlite_dialect = {.quote = '`', .row_values = true, .literal = literal};
