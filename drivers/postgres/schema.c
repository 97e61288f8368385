// SPDX-License-Identifier: MIT
/* Chooses the types of created columns, words DDL, and moves sequences. */
#include <float.h>

#include "drivers/postgres/postgres.h"
#include "drivers/postgres/types.h"
#include "drivers/sql/statements.h"

enum {
    MAX_PRECISION = 1000,
    MAX_VARCHAR = 10485760,
};

static bool within(const struct tm_column *source, enum pg_form form)
{
    return source->min >= pg_types[form].min && source->max <= pg_types[form].max;
}

/* Spelled as the server will describe it. */
static char *type_by_kind(const struct tm_column *source)
{
    const int digits = CLAMP(source->scale, 0, 6);

    switch (source->kind) {
    case TM_BOOL:
        return g_strdup("boolean");
    case TM_INT:
        return g_strdup(within(source, PG_INT2)   ? "smallint"
                        : within(source, PG_INT4) ? "integer"
                                                  : "bigint");
    case TM_FLOAT:
        return g_strdup(source->precision == FLT_MANT_DIG ? "real" : "double precision");
    case TM_DECIMAL:
        if (source->precision == 0 || source->precision > MAX_PRECISION)
            return g_strdup("numeric");
        return g_strdup_printf("numeric(%d,%d)", source->precision, source->scale);
    case TM_DATE:
        return g_strdup("date");
    case TM_TIME:
        return within(source, PG_TIME) ? g_strdup_printf("time(%d) without time zone", digits)
                                       : g_strdup("interval");
    case TM_TIMESTAMP:
        return g_strdup_printf("timestamp(%d) without time zone", digits);
    case TM_INSTANT:
        return g_strdup_printf("timestamp(%d) with time zone", digits);
    case TM_BYTES:
        return g_strdup("bytea");
    case TM_UUID:
        return g_strdup("uuid");
    default:
        if (source->max_chars == 0 || source->max_chars > MAX_VARCHAR)
            return g_strdup("text");
        return g_strdup_printf("character varying(%d)", (int)source->max_chars);
    }
}

/* The source's own type if it exists here, else the one under its domain, else text. */
static const char *like_type(struct pg_conn *conn, const struct tm_column *source, bool in_key)
{
    const char *under = pg_base_of(source).name;

    if (in_key && !(source->code & PG_ORDERED))
        return "text";
    if (!(source->code & PG_CUSTOM) || pg_knows(conn, "to_regtype", source->native))
        return source->native;
    return !g_str_equal(under, source->native) && pg_knows(conn, "to_regtype", under) ? under
                                                                                      : "text";
}

char *pg_choose_type(struct tm_conn *base, const struct tm_column *source, size_t key_count)
{
    struct pg_conn *conn = pg_conn_of(base);

    /* There a length would count bytes. */
    if (conn->raw_bytes && source->kind == TM_TEXT && source->max_chars > 0 &&
        source->max_bytes != source->max_chars)
        return g_strdup("text");
    if (g_str_equal(source->engine, base->driver->name))
        return g_strdup(like_type(conn, source, key_count > 0));
    /* Unlike jsonb, json keeps every document as it is. It cannot be indexed. */
    if (source->kind == TM_TEXT && (source->flags & TM_JSON) && key_count == 0)
        return g_strdup("json");
    return type_by_kind(source);
}

void pg_ddl(struct tm_conn *base, const struct tm_ddl *ddl, GString *out)
{
    const char *schema = ddl->table->relation.schema;
    const size_t start = out->len;

    tm_sql_ddl(base, ddl, out);
    if (ddl->change != TM_CREATE_TABLE || !schema)
        return;

    g_autoptr(GString) name = g_string_new(NULL);

    /* CREATE SCHEMA IF NOT EXISTS needs a right on the database even when it does nothing. */
    tm_sql_name(name, &pg_dialect, schema);
    if (pg_knows(pg_conn_of(base), "to_regnamespace", name->str)) {
        const char *after = strstr(out->str + start, name->str) + name->len + strlen(";\n");

        g_string_erase(out, (gssize)start, after - (out->str + start));
    }
}

/* The sequences behind identities and defaults, and which way each counts. */
static const char sequences_sql[] =
    "SELECT a.attname, s.seqrelid::regclass, s.seqrelid, s.seqincrement > 0, s.seqmin, s.seqmax "
    "FROM pg_attribute a, LATERAL (SELECT objid FROM pg_depend WHERE classid = "
    "'pg_class'::regclass AND refclassid = classid AND refobjid = a.attrelid AND refobjsubid = "
    "a.attnum AND deptype = 'i' UNION SELECT d.refobjid FROM pg_attrdef f JOIN pg_depend d ON "
    "d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.refclassid = "
    "'pg_class'::regclass WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum) q(id) "
    "JOIN pg_sequence s ON s.seqrelid = q.id WHERE has_sequence_privilege(s.seqrelid, 'SELECT') "
    "AND has_sequence_privilege(s.seqrelid, 'UPDATE') AND a.attrelid = ";
enum {
    SEQUENCE_COLUMN,
    SEQUENCE_NAME,
    SEQUENCE_OID,
    SEQUENCE_RISES,
    SEQUENCE_MIN,
    SEQUENCE_MAX,
};

static void word_advance(GString *sql, const struct tm_table *table, const PGresult *found, int row)
{
    const bool rises = pg_flag(found, row, SEQUENCE_RISES);
    g_autoptr(GString) column = g_string_new(NULL);

    tm_sql_name(column, &pg_dialect, PQgetvalue(found, row, SEQUENCE_COLUMN));
    g_string_append_printf(sql, "SELECT setval(%s, m.reached) FROM (SELECT %s(%s)::int8 FROM ",
                           PQgetvalue(found, row, SEQUENCE_OID), rises ? "max" : "min",
                           column->str);
    tm_sql_relation(sql, &pg_dialect, &table->relation);
    g_string_append_printf(sql,
                           " WHERE %s BETWEEN %s AND %s) m(reached), %s s WHERE m.reached %s "
                           "s.last_value OR m.reached = s.last_value AND NOT s.is_called;",
                           column->str, PQgetvalue(found, row, SEQUENCE_MIN),
                           PQgetvalue(found, row, SEQUENCE_MAX),
                           PQgetvalue(found, row, SEQUENCE_NAME), rises ? ">" : "<");
}

/* A sequence that the account may not move is left alone. */
enum tm_status pg_advance_sequences(struct tm_conn *base, const struct tm_table *table,
                                    struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(sequences_sql);
    g_autoptr(PGresult) found = NULL;

    pg_sql_oid(sql, &table->relation);
    TM_TRY(pg_ask(pg_conn_of(base), sql->str, &found, 1, error));
    g_string_truncate(sql, 0);
    for (int row = 0; row < PQntuples(found); row++) {
        const ptrdiff_t index = tm_table_find(table, PQgetvalue(found, row, SEQUENCE_COLUMN));
        const struct tm_column *column = index < 0 ? NULL : tm_table_column(table, (size_t)index);

        if (column && (column->flags & TM_SEQUENCE) &&
            (column->kind == TM_INT || pg_form_of(column) == PG_NUMERIC))
            word_advance(sql, table, found, row);
    }
    return sql->len > 0 ? pg_execute(base, sql->str, NULL, error) : TM_OK;
}
