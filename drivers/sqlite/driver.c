// SPDX-License-Identifier: MIT
/* The SQLite driver's table, with the operations that are too small for a file of their own. */
#include <time.h>

#include "drivers/sqlite/sqlite.h"
#include "lib/value/datetime.h"

/* There is one writer at a time, so nothing can commit behind a row that has been seen. */
static enum tm_status list_work(struct tm_conn *base, struct tm_listing *listing,
                                struct tm_error *error)
{
    const int64_t now_us = g_get_real_time();
    const time_t now = (time_t)(now_us / TM_SECOND_US);
    struct tm local = {0};

    TM_TRY(tm_sqlite_enter(tm_sqlite_of(base), error));
    localtime_r(&now, &local);
    listing->now_us = now_us - TM_EPOCH_US;
    listing->zone_us = local.tm_gmtoff * TM_SECOND_US;
    listing->stale = false;
    listing->blind = NULL;
    return TM_OK;
}

static void add_key(GString *out, const struct tm_dialect *dialect, const struct tm_table *table)
{
    g_autofree char *index = g_strconcat("_tidemark_key_", table->relation.name, NULL);

    tm_sql_name(g_string_append(out, "CREATE UNIQUE INDEX "), dialect, index);
    tm_sql_name(g_string_append(out, " ON "), dialect, table->relation.name);
    for (size_t i = 0; i < table->key->len; i++)
        tm_sql_name(g_string_append(out, i > 0 ? ", " : " ("), dialect,
                    tm_table_column(table, g_array_index(table->key, size_t, i))->name);
    g_string_append(out, ");\n");
}

static void add_column(GString *out, struct tm_sqlite *conn, const struct tm_dialect *dialect,
                       const struct tm_table *table, const struct tm_column *column)
{
    struct tm_error ignored; /* The statement will meet the same trouble. */
    int64_t strict = 0;

    tm_sqlite_number(conn, "SELECT strict FROM pragma_table_list(?1)", table->relation.name,
                     &strict, &ignored);
    tm_sql_name(g_string_append(out, "ALTER TABLE "), dialect, table->relation.name);
    tm_sql_name(g_string_append(out, " ADD COLUMN "), dialect, column->name);
    g_string_append_printf(out, " %s;\n",
                           strict ? tm_sqlite_strict_type(column->native) : column->native);
}

static void ddl(struct tm_conn *base, const struct tm_ddl *change, GString *out)
{
    /* A definition is stored as it is written, and other tools expect standard quotes. */
    static const struct tm_dialect standard = {.quote = '"'};
    struct tm_table table = *change->table;

    table.relation.schema = NULL;
    switch (change->change) {
    case TM_CREATE_TABLE:
        tm_sql_ddl(&(struct tm_conn){base->driver, &standard},
                   &(struct tm_ddl){TM_CREATE_TABLE, &table, 0}, out);
        break;
    case TM_ADD_KEY:
        add_key(out, &standard, &table);
        break;
    case TM_ADD_COLUMN:
        add_column(out, tm_sqlite_of(base), &standard, &table,
                   tm_table_column(&table, change->column));
        break;
    case TM_WIDEN_COLUMN: /* Declared sizes limit nothing. */
        break;
    }
}

const struct tm_driver tm_sqlite_driver = {
    .name = "sqlite",
    .schemes = (const char *const[]){"sqlite", NULL},
    .max_writers = 1,
    .names_files = true,
    .short_reads = true,
    .identify = tm_sqlite_identify,
    .open = tm_sqlite_open,
    .close = tm_sqlite_close,
    .interrupt = tm_sqlite_interrupt,
    .alive = tm_sqlite_alive,
    .list_tables = tm_sqlite_list_tables,
    .describe = tm_sqlite_describe,
    .shape = tm_sqlite_shape,
    .list_work = list_work,
    .read_start = tm_sqlite_read_start,
    .read_next = tm_sqlite_read_next,
    .choose_type = tm_sqlite_choose_type,
    .ddl = ddl,
    .execute = tm_sqlite_execute,
    .begin = tm_sqlite_begin,
    .commit = tm_sqlite_commit,
    .rollback = tm_sqlite_rollback,
    .write = tm_sqlite_write,
    .receipt_read = tm_sql_receipt_read,
    .receipt_claim = tm_sql_receipt_claim,
    .receipt_advance = tm_sql_receipt_advance,
};
