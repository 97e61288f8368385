// SPDX-License-Identifier: MIT
/* The flavor for PostgreSQL.
 *
 * Its ODBC driver moves instants to the client's zone, makes infinity a date, and sends arrays of
 * parameters as one statement for each row. It holds a result whole, unless it uses a cursor of its
 * own, and then it crashes if the link is cut. So times are selected as text, each column of a
 * write travels as one array value, and the cursor is ours. */
#include <jansson.h>
#include <math.h>

#include "drivers/odbc/odbc.h"
#include "lib/value/datetime.h"

#define STAGE_BYTES ((size_t)1 << 17)

/* Text forms are those of UTC, but a target's defaults and triggers must see its own zone. */
#define IN_UTC "SET LOCAL TimeZone = 'UTC'"
#define IN_OWN_ZONE "SET LOCAL TimeZone TO DEFAULT"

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

static void literal(GString *out, const struct tm_value *value,
                    const struct tm_column *column G_GNUC_UNUSED)
{
    if (value->kind == TM_TEXT || value->kind == TM_ODD_DATE)
        odbc_quote(out, "", value, " || chr(0) || ");
    else if (value->kind == TM_INT)
        tm_value_format(out, value);
    else
        odbc_enclose(out, value->kind == TM_BYTES ? "'\\x" : "'", value, "'");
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

static void append_element(GString *array, const struct tm_value *value)
{
    if (value->kind == TM_FLOAT && isfinite(value->real)) {
        array->len += strlen(g_ascii_dtostr(tm_reserve(array, G_ASCII_DTOSTR_BUF_SIZE),
                                            G_ASCII_DTOSTR_BUF_SIZE, value->real));
    } else if (value->kind == TM_BYTES) {
        tm_append(array, "\\\\x", 3);
        tm_format_hex(array, value->bytes, value->size);
    } else if (value->kind == TM_TEXT) {
        char *to = tm_reserve(array, 2 * (size_t)value->size + 2);

        *to++ = '"';
        for (uint32_t i = 0; i < value->size; i++) {
            if (value->bytes[i] == '"' || value->bytes[i] == '\\')
                *to++ = '\\';
            *to++ = value->bytes[i];
        }
        *to++ = '"';
        array->len = (size_t)(to - array->str);
    } else {
        tm_value_format(array, value);
    }
}

/* One array for each column, of the first rows; those are taken off `rows`. */
static void fill_arrays(GString **arrays, size_t count, struct tm_rows *rows)
{
    for (const char *first = rows->at;
         rows->count > 0 && (size_t)(rows->at - first) < STAGE_BYTES;) {
        const char separator = rows->at == first ? '{' : ',';
        const char *cells = tm_rows_next(rows);

        for (size_t i = 0; i < count; i++) {
            const struct tm_value value = tm_cell_next(&cells);

            tm_append_byte(arrays[i], separator);
            append_element(arrays[i], &value);
        }
    }
    for (size_t i = 0; i < count; i++)
        g_string_append_c(arrays[i], '}');
}

/* Text goes into a type that travels as text only if it reads back the same. */
static enum tm_status check_opaque(struct odbc *conn, const struct tm_write *write,
                                   const char *stage, struct tm_error *error)
{
    for (size_t i = 0; i < write->column_count; i++) {
        if (!(write->columns[i]->flags & TM_OPAQUE))
            continue;

        g_autofree char *cast = g_strdup_printf("CAST(s.c%zu AS %s)", i, write->columns[i]->native);
        g_autoptr(GString) condition = g_string_new(NULL);

        read_as(condition, cast, write->columns[i]);
        g_string_append_printf(condition, " <> s.c%zu", i);
        TM_TRY(odbc_run(conn, IN_UTC, NULL, error));
        TM_TRY(odbc_refuse_staged(conn, stage, condition->str, write->columns[i],
                                  "would not read back the same", error));
        TM_TRY(odbc_run(conn, IN_OWN_ZONE, NULL, error));
    }
    return TM_OK;
}

static enum tm_status find_policed(struct odbc *conn, const struct tm_write *write, bool *policed,
                                   struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new("SELECT 1 WHERE ");
    AUTO_GRID found = {0};

    tm_sql_policed(sql, &conn->dialect, &write->table->relation);
    TM_TRY(odbc_query(conn, sql->str, &found, error));
    *policed = found.rows > 0;
    return TM_OK;
}

static enum tm_status write_staged(struct odbc *conn, const struct tm_write *write,
                                   const char *stage, bool policed, struct tm_error *error)
{
    int64_t present = 0, changed = INT64_MAX;

    if (policed) {
        g_autoptr(GString) sql = g_string_new("SELECT count(*) FROM ");
        AUTO_GRID count = {0};

        tm_sql_relation(sql, &conn->dialect, &write->table->relation);
        g_string_append_printf(sql, " AS t, %s AS s WHERE ", stage);
        tm_sql_keys_match(sql, &conn->dialect, write);
        TM_TRY(odbc_query(conn, sql->str, &count, error));
        present = odbc_number(&count, 0, 0);
    }
    TM_TRY(odbc_write_staged(conn, write, stage, "OVERRIDING SYSTEM VALUE", &changed, error));
    return changed < present ? tm_sql_fail_by_policy(error) : TM_OK;
}

static enum tm_status write_arrays(struct odbc *conn, const struct tm_write *write,
                                   GString **arrays, SQLLEN *sizes, bool policed,
                                   struct tm_error *error)
{
    g_autoptr(GString) stage = g_string_new("(SELECT ");

    for (size_t i = 0; i < write->column_count; i++) {
        g_string_append_printf(stage, "%sunnest(CAST(? AS %s[])) AS c%zu", i > 0 ? ", " : "",
                               type_of(write->columns[i])->staged, i);
        sizes[i] = (SQLLEN)arrays[i]->len;
        TM_TRY(odbc_check(conn,
                          SQLBindParameter(conn->statement, (SQLUSMALLINT)(i + 1), SQL_PARAM_INPUT,
                                           SQL_C_CHAR, SQL_LONGVARCHAR, arrays[i]->len, 0,
                                           arrays[i]->str, sizes[i], &sizes[i]),
                          error));
    }
    g_string_append_c(stage, ')');
    TM_TRY(check_opaque(conn, write, stage->str, error));
    return write_staged(conn, write, stage->str, policed, error);
}

static enum tm_status write_rows(struct odbc *conn, const struct tm_write *write,
                                 struct tm_error *error)
{
    g_autofree GString **arrays = g_new(GString *, write->column_count);
    g_autofree SQLLEN *sizes = g_new(SQLLEN, write->column_count);
    bool policed = false;
    enum tm_status status =
        write->action == TM_INSERT ? TM_OK : find_policed(conn, write, &policed, error);

    for (struct tm_rows rows = write->rows; status == TM_OK && rows.count > 0;) {
        for (size_t i = 0; i < write->column_count; i++)
            arrays[i] = g_string_new(NULL);
        fill_arrays(arrays, write->column_count, &rows);
        status = write_arrays(conn, write, arrays, sizes, policed, error);
        SQLFreeStmt(conn->statement, SQL_RESET_PARAMS);
        for (size_t i = 0; i < write->column_count; i++)
            g_string_free(arrays[i], TRUE);
    }
    return status;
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
        " SET default_transaction_isolation = 'read committed'",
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
    .write = write_rows,
    .advance_sequences = advance_sequences,
};
