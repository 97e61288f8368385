// SPDX-License-Identifier: MIT
/* Writes to SQL Server: rows go into a temporary table, and from there in set-based statements. */
#include <xxhash.h>

#include "drivers/sqlserver/tsql.h"

#define STAGE "#tidemark"
/* A request has room for 2,100 parameters, of which the driver takes a few. */
#define MOST_MARKERS 2000

static enum tm_status insert_values(struct odbc *conn, const char *into,
                                    const struct tm_write *write, struct tm_error *error)
{
    g_autofree char *sql = g_strdup_printf("INSERT INTO %s VALUES", into);

    return odbc_run_bound(conn, &(struct odbc_bound){sql, NULL, MOST_MARKERS}, write, NULL, error);
}

static bool may_be_altered(const struct tm_column *column)
{
    const enum tsql_class class = tsql_class_of(column);

    return class == TSQL_NARROW || class == TSQL_OPAQUE ||
           (class == TSQL_LEGACY && column->native[0] != 'n');
}

/* Text is staged as Unicode, in its column's collation. A statement with parameters has a scope of
 * its own, which a temporary table would not outlive, so this one has none. */
static enum tm_status fill_stage(struct odbc *conn, const struct tm_write *write,
                                 struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new("CREATE TABLE " STAGE " (");

    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_column *column = write->columns[i];
        const bool sized = column->max_chars > 0 && column->max_chars <= 2000;

        g_string_append_printf(sql, "%sc%zu ", i > 0 ? ", " : "", i);
        if (column->kind == TM_TEXT)
            g_string_append_printf(sql, "nvarchar(%s)%s", sized ? "4000" : "max",
                                   tsql_collation(column));
        else
            g_string_append(sql, tsql_class_of(column) == TSQL_OPAQUE ? "varbinary(max)"
                                                                      : column->native);
        g_string_append(sql, " NULL");
    }
    TM_TRY(odbc_run(conn, "DROP TABLE IF EXISTS " STAGE, NULL, error));
    TM_TRY(odbc_run(conn, g_string_append_c(sql, ')')->str, NULL, error));
    return insert_values(conn, STAGE, write, error);
}

/* The server puts a question mark, or a like letter, for one that a code page lacks. */
static enum tm_status check_text(struct odbc *conn, const struct tm_write *write,
                                 struct tm_error *error)
{
    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_column *column = write->columns[i];
        g_autofree char *staged = g_strdup_printf("s.c%zu", i);
        g_autoptr(GString) stored = g_string_new(NULL);

        if (column->kind != TM_TEXT || !may_be_altered(column))
            continue;
        if (tsql_class_of(column) == TSQL_OPAQUE)
            tsql_unstage(stored, staged, column);
        else
            g_string_printf(stored, "CAST(%s AS varchar(max))", staged);

        g_autofree char *differs = g_strdup_printf("CAST(%s AS nvarchar(max)) COLLATE " TSQL_EXACT
                                                   " <> %s COLLATE " TSQL_EXACT,
                                                   stored->str, staged);

        TM_TRY(odbc_refuse_staged(conn, STAGE, differs, column,
                                  tsql_class_of(column) == TSQL_OPAQUE
                                      ? "would not read back the same"
                                      : "has a character that the column's code page lacks",
                                  error));
    }
    return TM_OK;
}

static ptrdiff_t find_identity(const struct tm_write *write)
{
    for (size_t i = 0; i < write->column_count; i++)
        if (write->columns[i]->flags & TM_SEQUENCE)
            return (ptrdiff_t)i;
    return -1;
}

/* An identity cannot be updated, even to the value that it has. */
static enum tm_status check_identity(struct odbc *conn, const struct tm_write *write, size_t index,
                                     struct tm_error *error)
{
    g_autoptr(GString) differs = g_string_new("EXISTS (SELECT 1 FROM ");

    tm_sql_relation(differs, &conn->dialect, &write->table->relation);
    tm_sql_keys_match(g_string_append(differs, " AS t WHERE "), &conn->dialect, write);
    tm_sql_name(g_string_append(differs, " AND t."), &conn->dialect, write->columns[index]->name);
    g_string_append_printf(differs, " <> s.c%zu)", index);
    return odbc_refuse_staged(conn, STAGE, differs->str, write->columns[index],
                              "would change an identity", error);
}

/* Two joins that scan the table would each wait for the other's rows, so they take turns. */
static enum tm_status take_turn(struct odbc *conn, const char *table, struct tm_error *error)
{
    g_autofree char *sql =
        g_strdup_printf("EXEC sp_getapplock 'tidemark %" G_GINT64_MODIFIER "x', 'Exclusive'",
                        (guint64)XXH3_64bits(table, strlen(table)));

    return odbc_run(conn, sql, NULL, error);
}

static enum tm_status write_rows(struct odbc *conn, const struct tm_write *write, const char *table,
                                 struct tm_error *error)
{
    const ptrdiff_t identity = find_identity(write);
    bool direct = write->action == TM_INSERT;

    for (size_t i = 0; i < write->column_count; i++)
        direct &= !may_be_altered(write->columns[i]);
    if (direct) {
        g_autoptr(GString) into = g_string_new(table);

        tm_sql_columns(g_string_append(into, " ("), &conn->dialect, write->columns,
                       write->column_count);
        return insert_values(conn, g_string_append_c(into, ')')->str, write, error);
    }
    TM_TRY(fill_stage(conn, write, error));
    TM_TRY(check_text(conn, write, error));
    if (write->action != TM_INSERT)
        TM_TRY(take_turn(conn, table, error));
    if (write->action != TM_INSERT && identity >= (ptrdiff_t)write->key_count)
        TM_TRY(check_identity(conn, write, (size_t)identity, error));
    return odbc_write_staged(conn, write, STAGE, NULL, NULL, error);
}

static enum tm_status allow_identity(struct odbc *conn, const char *table, bool allow,
                                     struct tm_error *error)
{
    g_autofree char *sql =
        g_strdup_printf("SET IDENTITY_INSERT %s %s", table, allow ? "ON" : "OFF");

    return odbc_run(conn, sql, NULL, error);
}

enum tm_status tsql_write(struct odbc *conn, const struct tm_write *write, struct tm_error *error)
{
    const bool identity =
        find_identity(write) >= 0 && (write->action == TM_INSERT || write->action == TM_UPSERT);
    g_autoptr(GString) table = g_string_new(NULL);
    struct tm_error second;

    tm_sql_relation(table, &conn->dialect, &write->table->relation);
    if (identity && allow_identity(conn, table->str, true, error) != TM_OK)
        return error->status == TM_RETRY
                   ? TM_RETRY
                   : tm_hint(error, "writing an identity column needs ALTER on %s", table->str);

    const enum tm_status status = write_rows(conn, write, table->str, error);

    /* The setting outlasts a rollback, and only one table can have it. */
    if (identity && status != TM_RETRY &&
        allow_identity(conn, table->str, false, &second) != TM_OK) {
        if (status == TM_OK)
            *error = second;
        return error->status = TM_RETRY;
    }
    return status;
}
