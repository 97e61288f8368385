// SPDX-License-Identifier: MIT
/* Builds names, select lists and conditions. */
#include "lib/sql/sql.h"

void tm_sql_name(GString *out, const struct tm_dialect *dialect, const char *name)
{
    g_string_append_c(out, dialect->quote);
    for (; *name; name++) {
        if (*name == dialect->quote)
            g_string_append_c(out, *name);
        g_string_append_c(out, *name);
    }
    g_string_append_c(out, dialect->quote);
}

void tm_sql_relation(GString *out, const struct tm_dialect *dialect,
                     const struct tm_relation *relation)
{
    if (relation->query) {
        g_string_append_printf(out, "(%s\n) ", relation->query);
    } else if (relation->schema) {
        tm_sql_name(out, dialect, relation->schema);
        g_string_append_c(out, '.');
    }
    tm_sql_name(out, dialect, relation->name);
}

void tm_sql_columns(GString *out, const struct tm_dialect *dialect,
                    const struct tm_column *const *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tm_sql_name(g_string_append(out, i > 0 ? ", " : ""), dialect, columns[i]->name);
}

void tm_sql_text(GString *out, const struct tm_dialect *dialect, const char *text)
{
    const struct tm_value value = tm_bytes(TM_TEXT, text, strlen(text));

    dialect->literal(out, &value, NULL);
}

void tm_sql_select(GString *out, const struct tm_dialect *dialect,
                   const struct tm_relation *relation, const struct tm_column *const *columns,
                   const char *const *expressions, size_t count)
{
    g_autoptr(GString) item = g_string_new(NULL);

    for (size_t i = 0; i < count; i++) {
        if (expressions && expressions[i])
            g_string_assign(item, expressions[i]);
        else
            tm_sql_name(g_string_truncate(item, 0), dialect, columns[i]->name);
        g_string_append(out, i > 0 ? ", " : "SELECT ");
        if (dialect->read_as)
            dialect->read_as(out, item->str, columns[i]);
        else
            g_string_append(out, item->str);
        /* Without an alias, ORDER BY would take a column's name for the converted item. */
        g_string_append_printf(out, " AS tidemark_%zu", i);
    }
    tm_sql_relation(g_string_append(out, " FROM "), dialect, relation);
}

void tm_sql_limit(GString *select, const struct tm_dialect *dialect, int64_t rows)
{
    if (dialect->limit)
        dialect->limit(select, rows);
    else
        g_string_append_printf(select, " LIMIT %" G_GINT64_FORMAT, rows);
}

static void compare(GString *out, const struct tm_dialect *dialect, const struct tm_column *column,
                    const char *comparison, struct tm_value value)
{
    tm_sql_name(out, dialect, column->name);
    if (value.kind == TM_NULL)
        g_string_append(out, " IS NULL");
    else
        dialect->literal(g_string_append(out, comparison), &value, column);
}

void tm_sql_after(GString *out, const struct tm_dialect *dialect,
                  const struct tm_column *const *columns, size_t count, const char *cells)
{
    struct tm_value value = tm_cell_next(&cells);

    if (count == 1) {
        compare(out, dialect, columns[0], " > ", value);
    } else if (dialect->row_values) {
        tm_sql_columns(g_string_append_c(out, '('), dialect, columns, count);
        dialect->literal(g_string_append(out, ") > ("), &value, columns[0]);
        for (size_t i = 1; i < count; i++) {
            value = tm_cell_next(&cells);
            dialect->literal(g_string_append(out, ", "), &value, columns[i]);
        }
        g_string_append_c(out, ')');
    } else {
        compare(g_string_append_c(out, '('), dialect, columns[0], " > ", value);
        compare(g_string_append(out, " OR "), dialect, columns[0], " = ", value);
        tm_sql_after(g_string_append(out, " AND "), dialect, columns + 1, count - 1, cells);
        g_string_append_c(out, ')');
    }
}

static void among_values(GString *out, const struct tm_dialect *dialect,
                         const struct tm_column *column, struct tm_rows rows)
{
    const char *separator = "";
    bool null = false;

    tm_sql_name(g_string_append_c(out, '('), dialect, column->name);
    g_string_append(out, " IN (");
    for (const char *cells; (cells = tm_rows_next(&rows)); separator = ", ") {
        const struct tm_value value = tm_cell_next(&cells);

        g_string_append(out, separator);
        null |= value.kind == TM_NULL;
        if (value.kind == TM_NULL)
            g_string_append(out, "NULL");
        else
            dialect->literal(out, &value, column);
    }
    g_string_append_c(out, ')');
    if (null)
        compare(g_string_append(out, " OR "), dialect, column, "", (struct tm_value){0});
    g_string_append_c(out, ')');
}

/* Nested by halves, since parsers limit the depth of an expression. */
static void among_rows(GString *out, const struct tm_dialect *dialect,
                       const struct tm_column *const *columns, size_t count, struct tm_rows *rows,
                       size_t row_count)
{
    g_string_append_c(out, '(');
    if (row_count > 1) {
        among_rows(out, dialect, columns, count, rows, row_count / 2);
        g_string_append(out, " OR ");
        among_rows(out, dialect, columns, count, rows, row_count - row_count / 2);
    } else {
        const char *cells = tm_rows_next(rows);

        for (size_t i = 0; cells && i < count; i++)
            compare(g_string_append(out, i > 0 ? " AND " : ""), dialect, columns[i], " = ",
                    tm_cell_next(&cells));
    }
    g_string_append_c(out, ')');
}

void tm_sql_among(GString *out, const struct tm_dialect *dialect,
                  const struct tm_column *const *columns, size_t count, struct tm_rows rows)
{
    if (count == 1)
        among_values(out, dialect, columns[0], rows);
    else
        among_rows(out, dialect, columns, count, &rows, rows.count);
}

static const char *past(const char *from, const char *closing)
{
    const char *found = strstr(from, closing);

    return found ? found + strlen(closing) : from + strlen(from);
}

/* The end of the quoted text, or else of the character, that starts at `at`. */
static const char *past_token(const struct tm_dialect *dialect, const char *at)
{
    const char quote = *at++;

    if (quote == '$' && *at == '$')
        return past(at + 1, "$$");
    if (quote == '[' && dialect->brackets)
        return past(at, "]");
    if (quote != '\'' && quote != '"' && quote != '`')
        return at;
    while (*at && *at != quote)
        at += dialect->backslash_escapes && quote != '`' && at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at != '\0');
}

char *tm_sql_take(const struct tm_dialect *dialect, const char **script)
{
    const char *sql = *script, *at = sql, *end = sql;

    for (bool ended = false; *at;) {
        if (g_str_has_prefix(at, "--") || (*at == '#' && dialect->backslash_escapes))
            at = past(at, "\n");
        else if (at[0] == '/' && at[1] == '*')
            at = past(at + 2, "*/");
        else if (*at == ';' || g_ascii_isspace(*at))
            ended |= *at++ == ';';
        else if (ended)
            break;
        else
            end = at = past_token(dialect, at);
    }
    *script = at;
    return g_strndup(sql, (size_t)(end - sql));
}

char *tm_sql_trim(const struct tm_dialect *dialect, const char *sql)
{
    g_autofree char *first = tm_sql_take(dialect, &sql);

    return *sql ? NULL : g_steal_pointer(&first);
}

enum tm_status tm_sql_read_all(struct tm_conn *conn, const struct tm_read *read,
                               struct tm_batch *rows, struct tm_error *error)
{
    TM_TRY(conn->driver->read_start(conn, read, error));
    for (bool done = false; !done;)
        TM_TRY(conn->driver->read_next(conn, rows, SIZE_MAX, &done, error));
    return TM_OK;
}

void tm_sql_policed(GString *out, const struct tm_dialect *dialect,
                    const struct tm_relation *relation)
{
    g_autoptr(GString) name = g_string_new(NULL);

    tm_sql_relation(name, dialect, relation);
    g_string_append_printf(out, "%s(", dialect->policed);
    tm_sql_text(out, dialect, name->str);
    g_string_append_c(out, ')');
}

enum tm_status tm_sql_fail_by_policy(struct tm_error *error)
{
    tm_fail(error, TM_UNFIT, "row-level security keeps this account from changing the row");
    return tm_hint(error, "add a policy for UPDATE and DELETE, or give the role BYPASSRLS");
}
