// SPDX-License-Identifier: MIT
/* The flavor for PostgreSQL.
 *
 * Its ODBC driver moves instants to the client's zone, makes infinity a date, and sends arrays of
 * parameters as one statement for each row. It holds a result whole, unless it uses a cursor of its
 * own, and then it crashes if the link is cut. So times are selected as text, each column of a
 * write travels as one array value, and the cursor is ours. */
#include "drivers/odbc/postgres.h"

#include <jansson.h>

#include "lib/value/datetime.h"

/* A column's own code is its place in this table, with FOLDS. The last entry stands for all other
 * types, which travel as text. */
#define FOLDS 0x80U

static const struct pg_type {
    const char *name;   /* As the driver gives it. */
    const char *staged; /* With no size, so that a cast cuts nothing. */
    enum tm_kind kind;
} types[] = {
    {"bool", "bool", TM_BOOL},
    {"int2", "int2", TM_INT},
    {"int4", "int4", TM_INT},
    {"serial", "int4", TM_INT},
    {"int8", "int8", TM_INT},
    {"bigserial", "int8", TM_INT},
    {"float4", "float8", TM_FLOAT},
    {"float8", "float8", TM_FLOAT},
    {"numeric", "numeric", TM_DECIMAL},
    {"date", "date", TM_DATE},
    {"time", "time", TM_TIME},
    {"timestamp", "timestamp", TM_TIMESTAMP},
    {"timestamp without time zone", "timestamp", TM_TIMESTAMP},
    {"timestamptz", "timestamptz", TM_INSTANT},
    {"uuid", "uuid", TM_UUID},
    {"bytea", "bytea", TM_BYTES},
    {"text", "text", TM_TEXT},
    {"varchar", "text", TM_TEXT},
    {"char", "bpchar", TM_TEXT},
    {NULL, "text", TM_TEXT},
};

static const struct pg_type *type_of(const struct tm_column *column)
{
    return &types[odbc_code_of(column).own & ~FOLDS];
}

const char *odbc_postgres_staged_type(const struct tm_column *column)
{
    return type_of(column)->staged;
}

/* The driver takes the size of a column with no limit for 255, and of a time for 0. */
static void set_limits(struct tm_column *column, const struct odbc_type *type)
{
    const char *size = type->declared ? strchr(type->declared, '(') : NULL;
    const int64_t first = size ? g_ascii_strtoll(size + 1, NULL, 10) : 0;
    const int64_t day = column->kind == TM_DATE ? 1 : TM_DAY_US;

    if (column->kind == TM_TEXT) {
        column->max_chars = (uint64_t)first;
    } else if (column->kind == TM_DECIMAL) {
        column->precision = (int32_t)first;
        column->scale = size && strchr(size, ',')
                            ? (int32_t)g_ascii_strtoll(strchr(size, ',') + 1, NULL, 10)
                            : 0;
    } else if (column->kind == TM_TIME) {
        column->max = TM_DAY_US;
    } else if (tm_kind_is_calendar(column->kind)) {
        column->min = tm_days_from_civil((struct tm_civil){-4713, 11, 24}) * day;
        column->max =
            tm_days_from_civil((struct tm_civil){day == 1 ? 5874898 : 294277, 1, 1}) * day - 1;
    }
    if (tm_kind_has_nanos(column->kind))
        column->scale = size ? (int32_t)first : 6;
}

static const char *adapt_jsonb(const struct tm_column *column G_GNUC_UNUSED, struct tm_value *value,
                               GString *scratch G_GNUC_UNUSED)
{
    json_error_t failure;
    json_auto_t *document =
        json_loadb(value->bytes, value->size,
                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &failure);

    return !document && json_error_code(&failure) == json_error_duplicate_key
               ? "has a key twice, and jsonb would keep only one"
               : NULL;
}

static void refine(struct tm_column *column, struct odbc_code *code, const struct odbc_type *type)
{
    const struct pg_type *known = types;
    /* The driver has one name for char(n) and for the type of a single byte. */
    const char *name = g_strcmp0(type->declared, "\"char\"") == 0 ? "" : type->name;

    while (known->name && !g_str_equal(known->name, name))
        known++;
    code->own = ((unsigned)(known - types) | (strchr(type->traits, 'f') ? FOLDS : 0)) & 255U;
    code->recast = !known->name || (known->kind >= TM_DATE && known->kind <= TM_INSTANT);
    if (known->kind != TM_INT && known->kind != TM_FLOAT)
        odbc_set_kind(column, code, known->kind);
    if (!known->name) {
        column->adapt = g_str_equal(column->native, "jsonb") ? adapt_jsonb : NULL;
        column->flags = g_str_equal(column->native, "json") || g_str_equal(column->native, "jsonb")
                            ? TM_JSON
                            : TM_OPAQUE;
        return;
    }
    if (known->kind == TM_BYTES) /* The driver can overrun its own buffer when it decodes them. */
        code->form = ODBC_HEX;
    set_limits(column, type);
    column->flags |= TM_PAGEABLE | (g_str_equal(known->name, "char") ? TM_PADDED : 0);
    if (known->kind == TM_FLOAT || known->kind == TM_DECIMAL || tm_kind_is_calendar(known->kind))
        column->flags |= TM_NON_FINITE;
}

static void literal(GString *out, const struct tm_value *value, const struct tm_column *column)
{
    if (value->kind == TM_TEXT || value->kind == TM_ODD_DATE)
        odbc_quote(out, "", value, " || chr(0) || ");
    else if (value->kind == TM_INT)
        tm_value_format(out, value);
    else
        odbc_enclose(out, value->kind == TM_BYTES ? "'\\x" : "'", value, "'");
    if (column && !type_of(column)->name) /* A composite value does not take its type by itself. */
        g_string_append_printf(out, "::%s", column->native);
}

static void read_as(GString *out, const char *expression, const struct tm_column *column)
{
    if (g_str_equal(column->native, "inet")) /* Its cast adds a mask to every address. */
        g_string_append_printf(out, "textin(inet_out(%s))", expression);
    else if (column->kind == TM_INSTANT)
        g_string_append_printf(out, "CAST((%s) AT TIME ZONE 'UTC' AS text)", expression);
    else
        g_string_append_printf(out, (bool)odbc_code_of(column).recast ? "CAST(%s AS text)" : "%s",
                               expression);
}

static void unstage(GString *out, const char *expression, const struct tm_column *column)
{
    if (type_of(column)->name)
        g_string_append(out, expression);
    else
        g_string_append_printf(out, "CAST(%s AS %s)", expression, column->native);
}

static void same_key(GString *out, const char *a, const char *b, const struct tm_column *column)
{
    g_string_append_printf(out, "%s = %s", a, b);
    if (!type_of(column)->name || (odbc_code_of(column).own & FOLDS))
        g_string_append_printf(out, " AND %s::text COLLATE \"C\" = %s::text COLLATE \"C\"", a, b);
}

static char *choose_type(struct tm_conn *base G_GNUC_UNUSED, const struct tm_column *source,
                         size_t key_count)
{
    static const char *const plain[] = {
        [TM_BOOL] = "boolean",        [TM_DATE] = "date",       [TM_TIMESTAMP] = "timestamp",
        [TM_INSTANT] = "timestamptz", [TM_DECIMAL] = "numeric", [TM_BYTES] = "bytea",
        [TM_UUID] = "uuid",           [TM_ODD_DATE] = NULL};
    const int32_t precision = source->precision, scale = source->scale;

    if (source->kind == TM_INT)
        return g_strdup(source->min >= INT32_MIN && source->max <= INT32_MAX ? "integer"
                                                                             : "bigint");
    if (source->kind == TM_FLOAT)
        return g_strdup(precision == 24 ? "real" : "double precision");
    if (source->kind == TM_DECIMAL && precision > 0 && precision <= 1000 && scale >= 0 &&
        scale <= precision)
        return g_strdup_printf("numeric(%d,%d)", precision, scale);
    if (source->kind == TM_TIME && source->min >= 0 && source->max <= TM_DAY_US)
        return g_strdup("time");
    if ((source->flags & TM_JSON) && key_count == 0)
        return g_strdup("json");
    if (source->kind == TM_TEXT && source->max_chars > 0 && source->max_chars <= 10000000)
        return g_strdup_printf("varchar(%" G_GUINT64_FORMAT ")", source->max_chars);
    return g_strdup(plain[source->kind] ?: "text");
}

/* CREATE SCHEMA IF NOT EXISTS needs a right on the database even when it does nothing. */
static void ddl(struct tm_conn *base, const struct tm_ddl *change, GString *out)
{
    const char *schema = change->table->relation.schema;

    if (change->change != TM_CREATE_TABLE || !schema) {
        tm_sql_ddl(base, change, out);
        return;
    }

    g_autoptr(GString) block = g_string_new("BEGIN IF to_regnamespace(quote_ident(");

    tm_sql_text(block, base->dialect, schema);
    tm_sql_name(g_string_append(block, ")) IS NULL THEN CREATE SCHEMA IF NOT EXISTS "),
                base->dialect, schema);
    tm_sql_text(g_string_append(out, "DO "), base->dialect,
                g_string_append(block, "; END IF; END")->str);
    tm_sql_create_table(g_string_append(out, ";\n"), base->dialect, change->table);
    g_string_append(out, ";\n");
}

/* The table's columns are those that have a sequence. */
static enum tm_status advance_sequences(struct odbc *conn, const struct tm_table *table,
                                        struct tm_error *error)
{
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) sql = g_string_new(NULL);

    tm_sql_relation(name, &conn->dialect, &table->relation);
    for (size_t i = 0; i < table->columns->len; i++) {
        const char *column = tm_table_column(table, i)->name;
        AUTO_GRID moved = {0};

        tm_sql_name(g_string_assign(sql, "SELECT setval(s, top) FROM (SELECT max("), &conn->dialect,
                    column);
        g_string_append_printf(sql, ") AS top FROM %s) m, CAST(pg_get_serial_sequence(", name->str);
        tm_sql_text(sql, &conn->dialect, name->str);
        tm_sql_text(g_string_append(sql, ", "), &conn->dialect, column);
        g_string_append(
            sql,
            ") AS regclass) s JOIN pg_sequence q ON q.seqrelid = s WHERE q.seqincrement > 0"
            " AND top <= q.seqmax AND top >= coalesce(pg_sequence_last_value(s) + 1, q.seqstart)");
        TM_TRY(odbc_query(conn, sql->str, &moved, error));
    }
    return TM_OK;
}

/* Every transaction locks its own virtual id from its start, and anyone may see that. */
static enum tm_status list_work(struct odbc *conn, struct tm_listing *listing,
                                struct tm_error *error)
{
    AUTO_GRID running = {0};
    AUTO_GRID prepared = {0};
    AUTO_GRID clock = {0};

    TM_TRY(
        odbc_query(conn,
                   "SELECT l.pid, l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)"
                   " WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND l.granted"
                   " AND a.datname = current_database() AND a.usesysid IS NOT NULL"
                   " AND a.application_name <> '" ODBC_SOURCE_NAME "'",
                   &running, error));
    TM_TRY(odbc_query(
        conn,
        "SELECT '', transaction::text FROM pg_prepared_xacts WHERE database = current_database()",
        &prepared, error));
    TM_TRY(odbc_query(
        conn,
        "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8, pg_is_in_recovery()::int",
        &clock, error));
    odbc_add_work(listing, &running);
    odbc_add_work(listing, &prepared);
    listing->now_us = odbc_number(&clock, 0, 0) - TM_EPOCH_US;
    listing->zone_us = conn->zone_us;
    if (odbc_number(&clock, 0, 1))
        listing->blind =
            "a standby does not show the primary's transactions; read from the primary";
    return TM_OK;
}

static const struct odbc_rule rules[] = {
    {TM_MISSING, .state = "42P01"},  {TM_MISSING, .state = "3F000"}, {TM_STALE, .state = "42703"},
    {TM_RETRY, .state = "57"},       {TM_RETRY, .state = "53300"},   {TM_RETRY, .state = "55P03"},
    {TM_UNFIT, .state = "P0001"},    {TM_UNFIT, .state = "54000"},   {TM_UNFIT, .state = "428C9"},
    {TM_CONFLICT, .state = "23P01"}, {TM_ORPHAN, .state = "23001"},  {TM_OK, .state = NULL},
};

#define TABLE_OID "to_regclass(quote_ident(%1$s) || '.' || quote_ident(%2$s))"

const struct odbc_flavor odbc_postgres = {
    .id = FLAVOR_POSTGRES,
    .dbms = "PostgreSQL",
    .dialect = {.quote = '"',
                .max_name_bytes = 63,
                .has_schemas = true,
                .row_values = true,
                .check_at_once = "SET CONSTRAINTS ALL IMMEDIATE",
                .policed = "row_security_active",
                .literal = literal,
                .read_as = read_as,
                .unstage = unstage,
                .same_key = same_key},
    .rules = rules,
    .batches = true,
    .cursors = true,
    .late_key = true,
    .session =
        "SET client_encoding = 'UTF8'; SET standard_conforming_strings = on; SET DateStyle = ISO;"
        " SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;"
        " SET client_min_messages = error; SET jit = off; SET cursor_tuple_fraction = 1;"
        " SET default_transaction_isolation = 'read committed'; SET array_nulls = on;"
        " SET xmloption = content",
    .read_only = "SET default_transaction_read_only = on; SET TimeZone = 'UTC';"
                 " SET application_name = '" ODBC_SOURCE_NAME "'",
    .begin = "BEGIN",
    .open_cursor = IN_UTC "; DECLARE tidemark NO SCROLL CURSOR FOR ",
    .close_cursor = "CLOSE tidemark; " IN_OWN_ZONE,
    .schema = "SELECT current_schema(), extract(timezone FROM now())::int",
    .tables =
        "SELECT nspname, relname, CASE WHEN relkind IN ('v', 'm') THEN 'VIEW' WHEN EXISTS (SELECT "
        "FROM"
        " pg_inherits WHERE inhrelid = c.oid) THEN 'PARTITION' ELSE 'TABLE' END FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f')"
        " AND (nspname = %1$s AND relname = %2$s OR %2$s IS NULL AND nspname !~ "
        "'^(pg_|information_schema$)')",
    /* The recursion takes domains off each type. */
    .columns =
        "SELECT attname, (NOT attnotnull)::int,"
        " CASE WHEN atthasdef AND attgenerated = '' THEN 'y' END,"
        " (WITH RECURSIVE b(base, modifier, depth) AS (SELECT atttypid, atttypmod, 0 UNION ALL"
        " SELECT typbasetype, typtypmod, depth + 1 FROM b JOIN pg_type ON oid = base"
        " WHERE typtype = 'd') SELECT format_type(base, modifier) FROM b"
        " ORDER BY depth DESC LIMIT 1),"
        " concat(CASE WHEN attgenerated <> '' THEN 'g' END,"
        " CASE WHEN NOT collisdeterministic THEN 'f' END,"
        " CASE WHEN pg_get_serial_sequence(attrelid::regclass::text, attname) > '' THEN 's' END)"
        " FROM pg_attribute LEFT JOIN pg_collation c ON c.oid = attcollation"
        " WHERE attrelid = " TABLE_OID " AND attnum > 0 AND NOT attisdropped",
    .indexes = "SELECT indexrelid, (NOT indisunique)::int, attname, CASE WHEN indpred IS NOT NULL "
               "THEN 'y' END"
               " FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY k(number, place)"
               " LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number"
               " WHERE indrelid = " TABLE_OID " AND indisvalid AND place <= indnkeyatts"
               " ORDER BY NOT indisprimary, indexrelid, place",
    .parents =
        "SELECT DISTINCT nspname, relname FROM pg_constraint JOIN pg_class c ON c.oid = confrelid"
        " JOIN pg_namespace n ON n.oid = relnamespace WHERE conrelid = " TABLE_OID,
    .refine = refine,
    .list_work = list_work,
    .choose_type = choose_type,
    .ddl = ddl,
    .write = odbc_postgres_write,
    .advance_sequences = advance_sequences,
};
