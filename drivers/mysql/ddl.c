// SPDX-License-Identifier: MIT
/* Words table definitions that stay within the limits on the size of a row and of an index. */
#include "drivers/mysql/operations.h"
#include "drivers/mysql/types.h"
#include "drivers/sql/statements.h"

enum {
    MAX_KEY_BYTES = 3072,
    MAX_ROW_BYTES = 65535 - 16, /* Less a hidden key. */
    MAX_PAGE_BYTES = 8126 - 32, /* What InnoDB keeps of a row in its page, less its own fields. */
    MAX_SHORT_BYTES = 255,      /* A longer column can move out of the page, */
    MOVABLE_PAGE_BYTES = 41,    /* unless its value is as short as this. */
    BLOB_ROW_BYTES = 12,
};

/* The most that a column takes up. */
struct size {
    int64_t row, page;
    int64_t length, unit; /* Of a CHAR, a VARCHAR or their binary kin; else 0. */
};

static struct size size_of(const struct tm_column *column, bool in_key)
{
    const struct tm_mysql_declared declared = tm_mysql_declared(column->native);
    const char *charset = strstr(column->native, " CHARACTER SET ");
    struct size size = {.length = MAX(declared.length, 1), .unit = 1};

    switch (declared.type->family) {
    case TM_MYSQL_CHAR:
    case TM_MYSQL_VARCHAR:
        size.unit =
            tm_mysql_charset(charset ? charset + strlen(" CHARACTER SET ") : NULL)->max_bytes;
        break;
    case TM_MYSQL_BINARY:
    case TM_MYSQL_VARBINARY:
        break;
    case TM_MYSQL_TEXT:
    case TM_MYSQL_BLOB:
    case TM_MYSQL_JSON:
    case TM_MYSQL_GEOMETRY:
    case TM_MYSQL_UNKNOWN:
        return (struct size){.row = BLOB_ROW_BYTES, .page = MOVABLE_PAGE_BYTES};
    default:
        return (struct size){.row = declared.type->size, .page = declared.type->size};
    }

    const int64_t bytes = size.length * size.unit;

    size.row = bytes + 2;
    size.page = bytes > MAX_SHORT_BYTES && !in_key ? MOVABLE_PAGE_BYTES : bytes + 1;
    return size;
}

static bool in_key(const struct tm_table *table, size_t index)
{
    for (size_t i = 0; i < table->key->len; i++)
        if (g_array_index(table->key, size_t, i) == index)
            return true;
    return false;
}

/* Replaces the name and length of a string type, and keeps its character set. */
static void retype(struct tm_column *column, const char *type)
{
    g_autofree char *old = column->native;
    const char *length_end = strchr(old, ')');

    column->native = g_strconcat(type, length_end ? length_end + 1 : "", NULL);
}

static bool may_change(const struct tm_ddl *ddl, size_t index)
{
    return ddl->change == TM_CREATE_TABLE || index == ddl->column;
}

/* Shortens the longest of the key's strings by one character. False if there is no need or way. */
static bool shorten_key(const struct tm_ddl *ddl)
{
    struct tm_column *longest = NULL;
    struct size most = {0};
    int64_t bytes = 0;

    for (size_t i = 0; i < ddl->table->key->len; i++) {
        const size_t index = g_array_index(ddl->table->key, size_t, i);
        const struct size size = size_of(tm_table_column(ddl->table, index), true);

        bytes += size.length > 0 ? size.length * size.unit : size.row;
        if (size.length > 1 && size.row > most.row) {
            longest = tm_table_column(ddl->table, index);
            most = size;
        }
    }
    if (bytes <= MAX_KEY_BYTES || !longest)
        return false;

    const bool is_text = tm_mysql_declared(longest->native).type->kind == TM_TEXT;
    g_autofree char *type =
        g_strdup_printf("%s(%d)", is_text ? "varchar" : "varbinary", (int)most.length - 1);

    retype(longest, type);
    return true;
}

static struct size row_size(const struct tm_table *table)
{
    const int64_t null_flags = table->columns->len / 8 + 1;
    struct size total = {.row = null_flags, .page = null_flags};

    for (size_t i = 0; i < table->columns->len; i++) {
        const struct size size = size_of(tm_table_column(table, i), in_key(table, i));

        total.row += size.row;
        total.page += size.page;
    }
    return total;
}

/* Makes TEXT or BLOB of the string for which that saves most. False if there is no need or way. */
static bool lighten_row(const struct tm_ddl *ddl)
{
    const struct size total = row_size(ddl->table);
    struct tm_column *best = NULL;
    int64_t most = 0;

    for (size_t i = 0; i < ddl->table->columns->len; i++) {
        const struct size size = size_of(tm_table_column(ddl->table, i), false);
        const int64_t saved = total.row > MAX_ROW_BYTES     ? size.row - BLOB_ROW_BYTES
                              : total.page > MAX_PAGE_BYTES ? size.page - MOVABLE_PAGE_BYTES
                                                            : 0;

        if (size.length > 0 && saved > most && may_change(ddl, i) && !in_key(ddl->table, i)) {
            best = tm_table_column(ddl->table, i);
            most = saved;
        }
    }
    if (best)
        retype(best, tm_mysql_declared(best->native).type->kind == TM_TEXT ? "text" : "blob");
    return best;
}

static struct tm_table *copy_table(const struct tm_table *table)
{
    struct tm_table *copy = tm_table_new(&table->relation);

    g_array_set_size(copy->columns, table->columns->len);
    for (size_t i = 0; i < table->columns->len; i++)
        tm_column_copy(tm_table_column(copy, i), tm_table_column(table, i));
    g_array_append_vals(copy->key, table->key->data, table->key->len);
    return copy;
}

static void modify_column(GString *out, const struct tm_ddl *ddl)
{
    const struct tm_column *column = tm_table_column(ddl->table, ddl->column);
    const bool not_null = (column->flags & TM_NOT_NULL) || in_key(ddl->table, ddl->column);

    tm_sql_relation(g_string_append(out, "ALTER TABLE "), &tm_mysql_dialect, &ddl->table->relation);
    tm_sql_name(g_string_append(out, " MODIFY COLUMN "), &tm_mysql_dialect, column->name);
    g_string_append_printf(out, " %s %s;\n", column->native, not_null ? "NOT NULL" : "NULL");
}

void tm_mysql_ddl(struct tm_conn *conn, const struct tm_ddl *ddl, GString *out)
{
    const struct tm_mysql *my = tm_mysql_of(conn);
    g_autoptr(tm_table) table = copy_table(ddl->table);
    const struct tm_ddl fitted = {ddl->change, table, ddl->column};

    while (ddl->change != TM_ADD_KEY && (shorten_key(&fitted) || lighten_row(&fitted)))
        continue;
    /* Even CREATE SCHEMA IF NOT EXISTS needs a privilege on the whole database. */
    if (ddl->change == TM_CREATE_TABLE &&
        g_strcmp0(table->relation.schema, my->address.url.database) == 0)
        g_clear_pointer(&table->relation.schema, g_free);

    /* MySQL refuses a table whose worst row would not fit a page, though nearly all rows would. */
    const bool lenient = !my->mariadb && row_size(table).page > MAX_PAGE_BYTES;

    g_string_append(out, lenient ? "SET innodb_strict_mode = 0;\n" : "");
    if (ddl->change == TM_WIDEN_COLUMN)
        modify_column(out, &fitted);
    else
        tm_sql_ddl(conn, &fitted, out);
    g_string_append(out, lenient ? "SET innodb_strict_mode = DEFAULT;\n" : "");
}
