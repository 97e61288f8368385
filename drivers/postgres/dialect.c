// SPDX-License-Identifier: MIT
/* PostgreSQL's literals, casts and comparisons. */
#include "drivers/postgres/postgres.h"
#include "drivers/postgres/types.h"
#include "lib/sql/sql.h"

enum {
    INET_OID = 869
};

/* The E form means the same whatever standard_conforming_strings says. */
static void quote(GString *out, const char *text, size_t size)
{
    g_string_append(out, size > 0 && memchr(text, '\\', size) ? "E'" : "'");
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\'' || text[i] == '\\')
            g_string_append_c(out, text[i]);
        g_string_append_c(out, text[i]);
    }
    g_string_append_c(out, '\'');
}

/* A quoted literal takes the type of the column that it is compared with. */
static void literal(GString *out, const struct tm_value *value, const struct tm_column *column)
{
    const enum pg_form form = column ? pg_form_of(column) : PG_TEXT;

    if (value->kind == TM_INT) {
        tm_value_format(out, value);
    } else if (form == PG_MONEY) {
        /* Reads run in the C locale, where money has two digits after the point. */
        tm_value_format(g_string_append_c(out, '('), value);
        g_string_append_printf(out, " * 1e%d)::money", column->scale - 2);
    } else {
        g_autoptr(GString) text = g_string_new(NULL);

        tm_value_format(text, value);
        quote(out, text->str, text->len);
        if (form == PG_OTHER)
            g_string_append_printf(out, "::%s", pg_base_of(column).name);
    }
}

static void read_as(GString *out, const char *expression, const struct tm_column *column)
{
    if (pg_form_of(column) != PG_OTHER)
        g_string_append(out, expression);
    else if (pg_base_of(column).oid == INET_OID) /* Its cast adds a mask to every address. */
        g_string_append_printf(out, "textin(inet_out(%s))", expression);
    else
        g_string_append_printf(out, "(%s)::text", expression);
}

static void unstage(GString *out, const char *expression, const struct tm_column *column)
{
    g_string_append(out, expression);
    if (pg_form_of(column) == PG_OTHER)
        g_string_append_printf(out, "::%s", pg_base_of(column).name);
}

static void same_key(GString *out, const char *a, const char *b, const struct tm_column *column)
{
    const bool ordered = column->code & PG_ORDERED;

    if (ordered)
        g_string_append_printf(out, "%s = %s", a, b);
    if (!ordered || (column->code & PG_FOLDS))
        g_string_append_printf(out, "%s%s::text COLLATE \"C\" = %s::text COLLATE \"C\"",
                               ordered ? " AND " : "", a, b);
}

const struct tm_dialect pg_dialect = {
    .quote = '"',
    .max_name_bytes = 63,
    .has_schemas = true,
    .row_values = true,
    .check_at_once = "SET CONSTRAINTS ALL IMMEDIATE",
    .policed = "row_security_active",
    .literal = literal,
    .read_as = read_as,
    .unstage = unstage,
    .same_key = same_key,
};

void pg_sql_oid(GString *out, const struct tm_relation *relation)
{
    g_autoptr(GString) name = g_string_new(NULL);

    tm_sql_relation(name, &pg_dialect, relation);
    tm_sql_text(g_string_append(out, "to_regclass("), &pg_dialect, name->str);
    g_string_append(out, ")::oid");
}
