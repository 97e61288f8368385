// SPDX-License-Identifier: MIT
/* Words table definitions and set-based writes. */
#include "drivers/sql/statements.h"

void tm_sql_define_column(GString *out, const struct tm_dialect *dialect,
                          const struct tm_column *column)
{
    tm_sql_name(out, dialect, column->name);
    g_string_append_printf(out, " %s %s", column->native,
                           column->flags & TM_NOT_NULL ? "NOT NULL" : "NULL");
}

static void define_key(GString *out, const struct tm_dialect *dialect, const struct tm_table *table)
{
    for (size_t i = 0; i < table->key->len; i++)
        tm_sql_name(g_string_append(out, i > 0 ? ", " : "PRIMARY KEY ("), dialect,
                    tm_table_column(table, g_array_index(table->key, size_t, i))->name);
    g_string_append_c(out, ')');
}

void tm_sql_create_table(GString *out, const struct tm_dialect *dialect,
                         const struct tm_table *table)
{
    tm_sql_relation(g_string_append(out, "CREATE TABLE "), dialect, &table->relation);
    for (size_t i = 0; i < table->columns->len; i++)
        tm_sql_define_column(g_string_append(out, i > 0 ? ",\n  " : " (\n  "), dialect,
                             tm_table_column(table, i));
    if (table->key->len > 0)
        define_key(g_string_append(out, ",\n  "), dialect, table);
    g_string_append(out, "\n)");
    if (dialect->table_options)
        g_string_append_printf(out, " %s", dialect->table_options);
}

void tm_sql_ddl(struct tm_conn *conn, const struct tm_ddl *ddl, GString *out)
{
    const struct tm_dialect *dialect = conn->dialect;
    const struct tm_column *column = tm_table_column(ddl->table, ddl->column);

    if (ddl->change != TM_CREATE_TABLE)
        tm_sql_relation(g_string_append(out, "ALTER TABLE "), dialect, &ddl->table->relation);
    switch (ddl->change) {
    case TM_CREATE_TABLE:
        if (ddl->table->relation.schema) {
            tm_sql_name(g_string_append(out, "CREATE SCHEMA IF NOT EXISTS "), dialect,
                        ddl->table->relation.schema);
            g_string_append(out, ";\n");
        }
        tm_sql_create_table(out, dialect, ddl->table);
        break;
    case TM_ADD_KEY:
        define_key(g_string_append(out, " ADD "), dialect, ddl->table);
        break;
    case TM_ADD_COLUMN:
        tm_sql_define_column(g_string_append(out, " ADD COLUMN "), dialect, column);
        break;
    case TM_WIDEN_COLUMN:
        tm_sql_name(g_string_append(out, " ALTER COLUMN "), dialect, column->name);
        g_string_append_printf(out, " SET DATA TYPE %s", column->native);
        break;
    }
    g_string_append(out, ";\n");
}

static void staged(GString *out, const struct tm_dialect *dialect, const struct tm_write *write,
                   size_t index)
{
    char name[32];

    g_snprintf(name, sizeof name, "s.c%zu", index);
    if (dialect->unstage)
        dialect->unstage(out, name, write->columns[index]);
    else
        g_string_append(out, name);
}

void tm_sql_keys_match(GString *out, const struct tm_dialect *dialect, const struct tm_write *write)
{
    g_autoptr(GString) a = g_string_new(NULL);
    g_autoptr(GString) b = g_string_new(NULL);

    for (size_t i = 0; i < write->key_count; i++) {
        tm_sql_name(g_string_assign(a, "t."), dialect, write->columns[i]->name);
        staged(g_string_truncate(b, 0), dialect, write, i);
        g_string_append(out, i > 0 ? " AND " : "");
        if (dialect->same_key)
            dialect->same_key(out, a->str, b->str, write->columns[i]);
        else
            g_string_append_printf(out, "%s = %s", a->str, b->str);
    }
}

static void target(GString *out, const char *before, const struct tm_dialect *dialect,
                   const struct tm_write *write)
{
    tm_sql_relation(g_string_append(out, before), dialect, &write->table->relation);
    g_string_append(out, " AS t");
}

/* Brings in the stage, after a word such as JOIN, and the condition, after a word such as ON. */
static void meet_stage(GString *out, const struct tm_dialect *dialect, const struct tm_write *write,
                       const char *join, const char *stage, const char *on)
{
    g_string_append_printf(out, " %s %s AS s %s ", join, stage, on);
    tm_sql_keys_match(out, dialect, write);
}

static bool is_updated(const struct tm_dialect *dialect, const struct tm_write *write, size_t index)
{
    return index >= write->key_count &&
           !(dialect->counters_stay && (write->columns[index]->flags & TM_SEQUENCE));
}

bool tm_sql_updates_any(const struct tm_dialect *dialect, const struct tm_write *write)
{
    for (size_t i = 0; i < write->column_count; i++)
        if (is_updated(dialect, write, i))
            return true;
    return false;
}

void tm_sql_update_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage)
{
    if (dialect->update_by_alias)
        g_string_append(out, "UPDATE t");
    else
        target(out, "UPDATE ", dialect, write);
    if (dialect->joined_writes)
        meet_stage(out, dialect, write, "JOIN", stage, "ON");
    for (size_t i = 0, set = 0; i < write->column_count; i++) {
        if (!is_updated(dialect, write, i))
            continue;
        g_string_append(out, set++ > 0 ? ", " : " SET ");
        tm_sql_name(g_string_append(out, dialect->joined_writes ? "t." : ""), dialect,
                    write->columns[i]->name);
        staged(g_string_append(out, " = "), dialect, write, i);
    }
    if (dialect->update_by_alias) {
        target(out, " FROM ", dialect, write);
        meet_stage(out, dialect, write, "JOIN", stage, "ON");
    } else if (!dialect->joined_writes) {
        meet_stage(out, dialect, write, "FROM", stage, "WHERE");
    }
}

void tm_sql_insert_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage, const char *modifier)
{
    tm_sql_relation(g_string_append(out, "INSERT INTO "), dialect, &write->table->relation);
    tm_sql_columns(g_string_append(out, " ("), dialect, write->columns, write->column_count);
    g_string_append_printf(out, ") %s SELECT ", modifier ? modifier : "");
    for (size_t i = 0; i < write->column_count; i++)
        staged(g_string_append(out, i > 0 ? ", " : ""), dialect, write, i);
    g_string_append_printf(out, " FROM %s AS s", stage);
    if (write->action == TM_UPSERT) {
        target(out, " WHERE NOT EXISTS (SELECT 1 FROM ", dialect, write);
        tm_sql_keys_match(g_string_append(out, " WHERE "), dialect, write);
        g_string_append_c(out, ')');
    }
}

void tm_sql_delete_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage)
{
    const bool joined = dialect->joined_writes || dialect->update_by_alias;

    target(out, joined ? "DELETE t FROM " : "DELETE FROM ", dialect, write);
    meet_stage(out, dialect, write, joined ? "JOIN" : "USING", stage, joined ? "ON" : "WHERE");
}
