// SPDX-License-Identifier: MIT
/* Declared types: what one suggests about a column's values, and which to give a new column. */
#include <float.h>

#include "drivers/sqlite/sqlite.h"
#include "lib/value/datetime.h"

/* A 64-bit integer holds any number of this many digits. */
#define INTEGER_DIGITS 18

struct pattern {
    const char *like;
    unsigned meaning;
};

/* SQLite's own rules, in their order. */
static const struct pattern affinities[] = {
    {"%INT%", TM_SQLITE_INTEGER}, {"%CHAR%", TM_SQLITE_TEXT}, {"%CLOB%", TM_SQLITE_TEXT},
    {"%TEXT%", TM_SQLITE_TEXT},   {"%BLOB%", TM_SQLITE_NONE}, {"", TM_SQLITE_NONE},
    {"%REAL%", TM_SQLITE_REAL},   {"%FLOA%", TM_SQLITE_REAL}, {"%DOUB%", TM_SQLITE_REAL},
    {"%", TM_SQLITE_NUMERIC},
};

/* Text comes last because every value has a text form. */
static const struct pattern kinds[] = {
    {"", TM_NULL},
    {"ANY", TM_NULL},
    {"%POINT%", TM_TEXT},
    {"INTERVAL%", TM_TEXT},
    {"%INT%", TM_INT},
    {"%SERIAL", TM_INT},
    {"BOOL%", TM_BOOL},
    {"TIMESTAMPTZ%", TM_INSTANT},
    {"TIMESTAMP% WITH TIME ZONE", TM_INSTANT},
    {"DATETIMEOFFSET%", TM_INSTANT},
    {"%DATETIME%", TM_TIMESTAMP},
    {"TIMESTAMP%", TM_TIMESTAMP},
    {"DATE", TM_DATE},
    {"TIME", TM_TIME},
    {"TIME(%", TM_TIME},
    {"DECIMAL%", TM_DECIMAL},
    {"NUMERIC%", TM_DECIMAL},
    {"NUMBER%", TM_DECIMAL},
    {"%MONEY", TM_DECIMAL},
    {"%CHAR%", TM_TEXT},
    {"%TEXT%", TM_TEXT},
    {"%BLOB%", TM_BYTES},
    {"%BINARY%", TM_BYTES},
    {"BYTEA", TM_BYTES},
    {"%REAL%", TM_FLOAT},
    {"%FLOA%", TM_FLOAT},
    {"%DOUB%", TM_FLOAT},
    {"%", TM_TEXT},
};

static unsigned match(const struct pattern *patterns, const char *declared)
{
    while (sqlite3_strlike(patterns->like, declared, 0) != 0)
        patterns++;
    return patterns->meaning;
}

/* A declared type can be any text, if it is quoted. */
static char *as_sql(const char *declared)
{
    static const struct tm_dialect standard = {.quote = '"'};
    GString *quoted = g_string_new(NULL);
    bool plain =
        g_regex_match_simple("^([a-z_]\\w*( +[a-z_]\\w*)* *(\\( *\\d+ *(, *\\d+ *)?\\))?)?\\z",
                             declared, G_REGEX_CASELESS | G_REGEX_RAW, 0);

    for (const char *word = declared; plain && *word; word += strspn(word, " (")) {
        const size_t size = strcspn(word, " (");

        plain = !sqlite3_keyword_check(word, (int)size);
        word += size;
    }
    if (plain)
        g_string_append(quoted, declared);
    else
        tm_sql_name(quoted, &standard, declared);
    return g_string_free(quoted, FALSE);
}

/* No declared size is enforced, so none is reported. The ranges are those of ISO 8601 text, and
 * only guide the choice of a type elsewhere. */
static void set_limits(struct tm_column *column)
{
    const int64_t first_day = tm_days_from_civil((struct tm_civil){1, 1, 1});
    const int64_t last_day = tm_days_from_civil((struct tm_civil){9999, 12, 31});

    column->scale = tm_kind_has_nanos(column->kind) ? 6 : 0;
    if (column->kind == TM_FLOAT) {
        column->precision = DBL_MANT_DIG;
        column->flags |= TM_NON_FINITE;
    } else if (column->kind == TM_TIME) {
        column->min = 0;
        column->max = TM_DAY_US;
    } else if (tm_kind_is_calendar(column->kind)) {
        const int64_t day = column->kind == TM_DATE ? 1 : TM_DAY_US;

        column->min = first_day * day;
        column->max = (last_day + 1) * day - 1;
    }
}

void tm_sqlite_type_column(struct tm_column *column, const char *declared, uint32_t bits)
{
    column->detail = g_strdup(declared ?: "");
    column->native = as_sql(column->detail);
    column->engine = tm_sqlite_driver.name;
    column->kind = (enum tm_kind)match(kinds, column->detail);
    column->flags = TM_LOOSE | TM_HOLDS_NUL;
    column->adapt = tm_sqlite_adapt;
    /* In a STRICT table, ANY takes each value as it comes. */
    if (column->kind == TM_NULL && (bits & TM_SQLITE_STRICT))
        column->code = TM_SQLITE_NONE | (bits & ~(uint32_t)TM_SQLITE_STRICT);
    else
        column->code = match(affinities, column->detail) | bits;
    set_limits(column);
}

/* Digits that a number cannot keep need text affinity, which the word TEXT in a type gives. */
static char *decimal_type(const struct tm_column *source)
{
    const int32_t precision = source->precision, scale = source->scale;

    if (precision == 0 || scale < 0 || scale > precision)
        return g_strdup("DECIMAL_TEXT");
    return g_strdup_printf("%s(%d,%d)",
                           precision <= (scale == 0 ? INTEGER_DIGITS : DBL_DIG) ? "NUMERIC"
                                                                                : "DECIMAL_TEXT",
                           precision, scale);
}

char *tm_sqlite_choose_type(struct tm_conn *base G_GNUC_UNUSED, const struct tm_column *source,
                            size_t key_count G_GNUC_UNUSED)
{
    static const char *const types[] = {
        [TM_NULL] = "",      [TM_BOOL] = "BOOLEAN",       [TM_INT] = "INTEGER",
        [TM_FLOAT] = "REAL", [TM_DATE] = "DATE",          [TM_TIME] = "TIME",
        [TM_TEXT] = "TEXT",  [TM_TIMESTAMP] = "DATETIME", [TM_INSTANT] = "TIMESTAMPTZ",
        [TM_BYTES] = "BLOB", [TM_UUID] = "TEXT",          [TM_ODD_DATE] = "TEXT",
    };

    /* Outside a STRICT table, ANY would turn text into numbers. */
    if (source->kind != TM_NULL && g_strcmp0(source->engine, tm_sqlite_driver.name) == 0)
        return g_strdup(source->native);
    return source->kind == TM_DECIMAL ? decimal_type(source) : g_strdup(types[source->kind]);
}

const char *tm_sqlite_strict_type(const char *declared)
{
    static const char *const types[] = {
        [TM_SQLITE_NONE] = "ANY",        [TM_SQLITE_TEXT] = "TEXT", [TM_SQLITE_NUMERIC] = "ANY",
        [TM_SQLITE_INTEGER] = "INTEGER", [TM_SQLITE_REAL] = "REAL",
    };

    return types[match(affinities, declared)];
}
