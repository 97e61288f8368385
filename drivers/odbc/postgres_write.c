// SPDX-License-Identifier: MIT
/* Writes rows to PostgreSQL, from a stage that has one array for each column. */
#include <math.h>

#include "drivers/odbc/postgres.h"

#define STAGE_BYTES ((size_t)1 << 17)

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

        conn->dialect.read_as(condition, cast, write->columns[i]);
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
                               odbc_postgres_staged_type(write->columns[i]), i);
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

enum tm_status odbc_postgres_write(struct odbc *conn, const struct tm_write *write,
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
