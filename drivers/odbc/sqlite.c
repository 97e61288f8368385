// SPDX-License-Identifier: MIT
/* The flavor for SQLite, whose types mean what they do in the native driver.
 *
 * Its ODBC driver passes every value as a C string, which cuts text at NUL, rounds floats and
 * loses the storage class. So each value is selected as text, after a letter that gives its class.
 */
#include "drivers/sqlite/sqlite.h"

#include <float.h>
#include <jansson.h>
#include <math.h>

#include "drivers/odbc/odbc.h"

static const struct tm_dialect standard = {.quote = '"'};

/* The library's own reading of a float can be off in the last bit, and scaling by two cannot. */
static void float_literal(GString *out, double real)
{
    int exponent = 0;

    if (!isfinite(real)) {
        g_string_append(out, real < 0 ? "-9e999" : "9e999");
        return;
    }
    g_string_append_printf(out, "(%.0f * 1.0", ldexp(frexp(real, &exponent), DBL_MANT_DIG));
    for (exponent -= DBL_MANT_DIG; exponent != 0; exponent -= CLAMP(exponent, -62, 62))
        g_string_append_printf(out, " %c %" G_GINT64_FORMAT, exponent < 0 ? '/' : '*',
                               INT64_C(1) << MIN(ABS(exponent), 62));
    g_string_append_c(out, ')');
}

static void literal(GString *out, const struct tm_value *value, const struct tm_column *column)
{
    if (value->kind == TM_FLOAT) {
        float_literal(out, value->real);
    } else if (value->kind == TM_DECIMAL) {
        tm_value_format(out, value);
    } else if (value->kind == TM_TEXT && value->size > 0 && memchr(value->bytes, 0, value->size)) {
        odbc_quote(g_string_append_c(out, '('), "", value, " || char(0) || ");
        g_string_append_c(out, ')');
    } else if (value->kind == TM_TEXT) {
        odbc_quote(out, "", value, "");
    } else {
        tm_sqlite_dialect.literal(out, value, column);
    }
}

static void read_as(GString *out, const char *expression,
                    const struct tm_column *column G_GNUC_UNUSED)
{
    g_string_append_printf(
        out,
        "CASE typeof(%1$s) WHEN 'integer' THEN 'i' || %1$s WHEN 'real' THEN printf('r%%!.20e', "
        "%1$s)"
        " WHEN 'blob' THEN 'b' || hex(%1$s) WHEN 'text' THEN iif(instr(%1$s, char(0)),"
        " 'j' || json_quote('' || %1$s), 't' || %1$s) END",
        expression);
}

static bool untag_json(GString *cells, const char *text, size_t size)
{
    json_auto_t *string = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (json_is_string(string))
        tm_cell_put(cells,
                    tm_bytes(TM_TEXT, json_string_value(string), json_string_length(string)));
    return json_is_string(string);
}

static bool untag(GString *cells, char *text, size_t size)
{
    text[size] = '\0';
    switch (*text++) {
    case 'i':
        tm_cell_put(cells, tm_integer(TM_INT, g_ascii_strtoll(text, NULL, 10)));
        return true;
    case 'r':
        tm_cell_put(cells, tm_real(g_ascii_strtod(text, NULL)));
        return true;
    case 't':
        tm_cell_put(cells, tm_bytes(TM_TEXT, text, size - 1));
        return true;
    case 'b':
        odbc_put_hex(cells, text, size - 1);
        return true;
    case 'j':
        return untag_json(cells, text, size - 1);
    default:
        return false;
    }
}

/* The first comparison is the one that an index with another collation serves. */
static void same_key(GString *out, const char *a, const char *b,
                     const struct tm_column *column G_GNUC_UNUSED)
{
    g_string_append_printf(out, "%1$s = %2$s AND %1$s = %2$s COLLATE BINARY", a, b);
}

/* A name in double quotes is taken for a string if it is not found, so backquotes are used. But the
 * driver does not know those, and misreads a name that holds what it looks for. */
static char *reword(const char *sql)
{
    GString *out = g_string_new(NULL);

    for (const char *end; *sql; sql = end) {
        const char quote = *sql;

        if (!strchr("'\"`", quote)) {
            end = sql + strcspn(sql, "'\"`");
        } else {
            for (end = sql; *end == quote; end += *end != '\0')
                end = strchrnul(end + 1, quote);
        }

        const size_t size = (size_t)(end - sql);

        if (quote == '`' && size > 2 && strcspn(sql, "'\"?;{") < size) {
            g_autoptr(GString) name = g_string_new_len(sql + 1, (gssize)size - 2);

            g_string_replace(name, "``", "`", 0);
            tm_sql_name(out, &standard, name->str);
        } else {
            g_string_append_len(out, sql, (gssize)size);
        }
    }
    return g_string_free(out, FALSE);
}

/* For an expression the driver makes up a type, which is not taken. */
static void refine(struct tm_column *column, struct odbc_code *code, const struct odbc_type *type)
{
    const bool guessed = !type->declared && g_str_equal(type->name, "varchar");

    g_free(column->native);
    *column = (struct tm_column){.name = column->name, .min = INT64_MIN, .max = INT64_MAX};
    tm_sqlite_type_column(column, guessed ? "" : type->declared ?: type->name,
                          (strchr(type->traits, 'S') ? TM_SQLITE_STRICT : 0) |
                              (strchr(type->traits, 'U') ? TM_SQLITE_UTF16 : 0));
    /* Under a collation of the column's own, which no pragma gives, keys may tie. */
    column->flags |= type->declared && !strchr(type->traits, 'C') ? TM_PAGEABLE : 0;
    code->own = column->code & 255U;
    code->form = ODBC_TAGGED;
    code->recast = true;
}

static char *choose_type(struct tm_conn *base, const struct tm_column *source, size_t key_count)
{
    if (odbc_is_own(source, FLAVOR_SQLITE))
        return g_strdup(source->kind == TM_NULL ? "" : source->native);
    return tm_sqlite_choose_type(base, source, key_count);
}

static void ddl(struct tm_conn *base, const struct tm_ddl *change, GString *out)
{
    if (change->change == TM_ADD_KEY)
        tm_sqlite_driver.ddl(base, change, out);
    else if (change->change != TM_WIDEN_COLUMN) /* Declared sizes limit nothing. */
        odbc_ddl(&(struct tm_conn){base->driver, &standard}, change, out);
}

static const struct odbc_rule rules[] = {
    {TM_RETRY, .number = SQLITE_BUSY},
    {TM_RETRY, .number = SQLITE_LOCKED},
    {TM_RETRY, .number = SQLITE_INTERRUPT},
    {TM_CONFLICT, .number = SQLITE_CONSTRAINT, .words = "unique constraint failed"},
    {TM_ORPHAN, .number = SQLITE_CONSTRAINT, .words = "foreign key constraint failed"},
    {TM_UNFIT, .number = SQLITE_CONSTRAINT},
    {TM_UNFIT, .number = SQLITE_MISMATCH},
    {TM_UNFIT, .number = SQLITE_TOOBIG},
    {TM_DENIED, .number = SQLITE_READONLY},
    {TM_MISSING, .words = "no such table"},
    {TM_STALE, .words = "no such column"},
    {TM_STALE, .words = "has no column named"},
    {TM_OK, .state = NULL},
};

const struct odbc_flavor odbc_sqlite = {
    .id = FLAVOR_SQLITE,
    .dbms = "SQLite",
    .dialect = {.quote = '`',
                .row_values = true,
                .brackets = true,
                .literal = literal,
                .read_as = read_as,
                .same_key = same_key},
    .rules = rules,
    .no_arrays = true,
    .max_writers = 1,
    .readers_block = true,
    .cancel_elsewhere = true,
    .session = "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL",
    .read_only = "PRAGMA query_only = ON",
    .refresh = "SELECT 1 FROM sqlite_schema WHERE 0",
    /* A table's own ON CONFLICT clause could drop or replace a row. */
    .insert = "INSERT OR ABORT INTO ",
    .update = "UPDATE OR ABORT ",
    .begin = "BEGIN IMMEDIATE",
    .tables = "SELECT %1$s, name, upper(type) FROM sqlite_schema WHERE type IN ('table', 'view')"
              " AND name NOT LIKE 'sqlite\\_%%' ESCAPE '\\' AND (%2$s IS NULL OR name = %2$s "
              "COLLATE NOCASE)",
    .columns =
        "SELECT name, NOT (\"notnull\" OR alias), coalesce(dflt_value, iif(alias, 'rowid', NULL)), "
        "type,"
        " iif(hidden > 1, 'g', '') || (SELECT iif(strict, 'S', '') FROM pragma_table_list(%2$s))"
        " || iif(NOT alias AND EXISTS (SELECT 1 FROM sqlite_schema AS s WHERE s.name = %2$s"
        " AND sql LIKE '%%collate%%'), 'C', '')"
        " || (SELECT iif(encoding = 'UTF-8', '', 'U') FROM pragma_encoding), %1$s"
        " FROM (SELECT *, pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(%2$s) WHERE origin = "
        "'pk')"
        " AS alias FROM pragma_table_xinfo(%2$s))",
    .indexes = "SELECT '(primary)', 0, name, %1$s, 0 AS rank, pk AS place FROM "
               "pragma_table_xinfo(%2$s) WHERE pk"
               " UNION ALL SELECT l.name, NOT l.\"unique\", i.name, nullif(l.partial, 0), l.seq + "
               "1, i.seqno"
               " FROM pragma_index_list(%2$s) l, pragma_index_info(l.name) i ORDER BY rank, place",
    .parents = "SELECT DISTINCT %1$s, s.name FROM pragma_foreign_key_list(%2$s) f"
               " JOIN sqlite_schema s ON s.name = f.\"table\" COLLATE NOCASE",
    .reword = reword,
    .refine = refine,
    .untag = untag,
    .list_work = odbc_local_clock,
    .choose_type = choose_type,
    .ddl = ddl,
    .write = odbc_write_rows,
};
