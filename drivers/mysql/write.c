// SPDX-License-Identifier: MIT
/* Writes rows in bulk. Keyed writes join the target with a stage: a temporary table for many rows,
 * else a subquery of literals. REPLACE and ON DUPLICATE KEY UPDATE are never used, since they act
 * on whichever row any unique index finds. */
#include "drivers/mysql/arrays.h"
#include "drivers/mysql/format.h"
#include "drivers/mysql/load.h"
#include "drivers/mysql/operations.h"
#include "drivers/mysql/script.h"
#include "drivers/mysql/types.h"
#include "drivers/sql/statements.h"

enum {
    BULK_BYTES = 32 * 1024,        /* Less than this is not worth further round trips. */
    STATEMENT_BYTES = 1024 * 1024, /* Longer statements only cost the server memory. */
};

/* Appends rows as "(1,'a'),(2,'b')" while `out` stays within `limit`; with `force`, one at least.
 */
static void append_rows(GString *out, const struct tm_write *write, struct tm_rows *rows,
                        const char *opening, size_t limit, bool force)
{
    for (bool first = true; rows->count > 0; first = false) {
        const struct tm_rows before = *rows;
        const size_t size = out->len;

        if (!first)
            tm_append_byte(out, ',');
        tm_append(out, opening, strlen(opening));
        tm_mysql_format_values(out, write, tm_rows_next(rows), false);
        tm_append_byte(out, ')');
        if (out->len > limit && !(first && force)) {
            out->len = size;
            *rows = before;
            break;
        }
    }
    tm_buffer_text(out);
}

/* Statements are cut to fit, so one that is too long holds a single row. */
static enum tm_status add(struct tm_mysql_script *script, GString *statement,
                          struct tm_error *error)
{
    if (statement->len <= tm_mysql_script_room(script))
        return tm_mysql_script_add(script, statement, error);
    tm_fail(error, TM_UNFIT, "the row needs a statement of %zu bytes, beyond max_allowed_packet",
            statement->len);
    return tm_hint(error, "raise max_allowed_packet on the server");
}

/* A new statement up to its values, into the target or else the stage. */
static GString *start_insert(const struct tm_write *write, const char *stage)
{
    GString *sql = g_string_new("INSERT INTO ");

    if (stage) {
        g_string_append_printf(sql, "%s VALUES ", stage);
    } else {
        tm_sql_relation(sql, &tm_mysql_dialect, &write->table->relation);
        tm_sql_columns(g_string_append(sql, " ("), &tm_mysql_dialect, write->columns,
                       write->column_count);
        g_string_append(sql, ") VALUES ");
    }
    return sql;
}

static enum tm_status insert_values(struct tm_mysql_script *script, const char *stage,
                                    struct tm_error *error)
{
    const struct tm_write *write = script->write;
    const size_t limit = MIN(tm_mysql_script_room(script), STATEMENT_BYTES);
    g_autoptr(GString) sql = start_insert(write, stage);
    const size_t head = sql->len;

    for (struct tm_rows rows = write->rows; rows.count > 0;) {
        append_rows(g_string_truncate(sql, head), write, &rows, "(", limit, true);
        TM_TRY(add(script, sql, error));
    }
    return TM_OK;
}

/* local_infile can be turned off while a session lasts. */
static bool load_was_refused(const struct tm_mysql *my)
{
    const unsigned code = mysql_errno(my->handle);

    return code == 1148 || code == 3948 || code == 4166;
}

static enum tm_status load(struct tm_mysql_script *script, const char *stage,
                           struct tm_error *error)
{
    struct tm_mysql *my = script->my;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    struct tm_mysql_feed feed = {.write = script->write, .rows = script->write->rows, .text = text};

    tm_mysql_load_statement(sql, script->write, stage);
    TM_TRY(tm_mysql_script_add(script, sql, error));
    my->feed = &feed;

    const enum tm_status status = tm_mysql_script_send(script, error);

    my->feed = NULL;
    if (status == TM_FAILED && load_was_refused(my)) {
        my->can_load = false;
        return insert_values(script, stage, error);
    }
    if (status == TM_OK && my->affected != (int64_t)script->write->rows.count)
        return tm_fail(error, TM_UNFIT, "the server skipped a row, as a duplicate or as malformed");
    return status;
}

static enum tm_status insert_bulk(struct tm_mysql_script *script, const char *stage, bool may_load,
                                  struct tm_error *error)
{
    if (!tm_mysql_suits_arrays(script->my, script->write))
        return (script->my->can_load && may_load ? load : insert_values)(script, stage, error);

    g_autoptr(GString) sql = start_insert(script->write, stage);

    return tm_mysql_insert_arrays(script, sql, error);
}

static bool key_is_indexed(const struct tm_write *write)
{
    for (size_t i = 0; i < write->key_count; i++)
        if (write->columns[i]->flags & TM_INDEXED)
            return true;
    return false;
}

/* By an outer join. MariaDB caches the answers of NOT EXISTS under the key's collation, and so
 * would take "Bob" to be there once it had found "bob". It also joins by hashing only when told to.
 */
static void insert_absent(const struct tm_mysql *my, GString *out, const struct tm_write *write,
                          const char *stage)
{
    struct tm_write insert = *write;
    g_autoptr(GString) key = g_string_new(NULL);

    insert.action = TM_INSERT;
    if (my->mariadb && !key_is_indexed(write))
        g_string_append(out, "SET STATEMENT join_cache_level = 4, join_buffer_size = 8388608, "
                             "join_buffer_space_limit = 8388608 FOR ");
    tm_sql_insert_staged(out, &tm_mysql_dialect, &insert, stage, NULL);
    tm_sql_relation(g_string_append(out, " LEFT JOIN "), &tm_mysql_dialect,
                    &write->table->relation);
    for (size_t i = 0; i < write->key_count; i++) {
        g_autofree char *staged = g_strdup_printf("s.c%zu", i);

        tm_sql_name(g_string_assign(key, "t."), &tm_mysql_dialect, write->columns[i]->name);
        tm_mysql_dialect.same_key(g_string_append(out, i > 0 ? " AND " : " AS t ON "), key->str,
                                  staged, write->columns[i]);
    }
    /* Plain IS NULL would also hold for the zero date. */
    g_string_append_printf(out, " WHERE %s <=> NULL", key->str);
}

static enum tm_status add_keyed(struct tm_mysql_script *script, const char *stage,
                                struct tm_error *error)
{
    const struct tm_write *write = script->write;
    g_autoptr(GString) sql = g_string_new(NULL);

    if (write->action == TM_DELETE)
        tm_sql_delete_staged(sql, &tm_mysql_dialect, write, stage);
    else if (write->column_count > write->key_count)
        tm_sql_update_staged(sql, &tm_mysql_dialect, write, stage);
    if (sql->len > 0)
        TM_TRY(add(script, sql, error));
    if (write->action != TM_UPSERT)
        return TM_OK;
    insert_absent(script->my, g_string_truncate(sql, 0), write, stage);
    return add(script, sql, error);
}

static const char *cast_for(enum tm_kind kind)
{
    static const char *const types[TM_ODD_DATE + 1] = {
        [TM_DATE] = "DATE", [TM_TIME] = "TIME(6)", [TM_TIMESTAMP] = "DATETIME(6)"};

    return types[kind];
}

/* Opens a subquery that gives literal keys the target's collations and types, so that an index on
 * either side can serve the join. Returns what closes it; the LIMIT keeps it from being merged. */
static const char *open_typed(GString *out, const struct tm_write *write)
{
    bool needed = false;

    g_string_assign(out, "(SELECT ");
    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_column *key = i < write->key_count ? write->columns[i] : NULL;

        g_string_append(out, i > 0 ? ", " : "");
        if (key && key->detail)
            g_string_append_printf(out, "CONVERT(c%zu USING %.*s) COLLATE `%s` AS ", i,
                                   (int)strcspn(key->detail, "_"), key->detail, key->detail);
        else if (key && cast_for(key->kind))
            g_string_append_printf(out, "CAST(c%zu AS %s) AS ", i, cast_for(key->kind));
        g_string_append_printf(out, "c%zu", i);
        needed |= key && (key->detail || cast_for(key->kind));
    }
    g_string_append(needed ? out : g_string_truncate(out, 0), needed ? " FROM " : "");
    return needed ? " AS v LIMIT 18446744073709551615)" : "";
}

/* More than a keyed statement needs besides its stage: each name is there a few times. */
static size_t statement_overhead(const struct tm_write *write)
{
    size_t size = 1024;

    for (size_t i = 0; i < write->column_count; i++)
        size += (2 * strlen(write->columns[i]->name) + 32) * (i < write->key_count ? 6 : 1);
    return size;
}

static enum tm_status write_from_literals(struct tm_mysql_script *script, struct tm_error *error)
{
    const struct tm_write *write = script->write;
    const size_t room = tm_mysql_script_room(script);
    const size_t limit = MIN(room - MIN(room, statement_overhead(write)), STATEMENT_BYTES);
    g_autoptr(GString) stage = g_string_new(NULL);

    for (struct tm_rows rows = write->rows; rows.count > 0;) {
        const char *closing = open_typed(stage, write);

        tm_mysql_format_values(g_string_append(stage, "(SELECT "), write, tm_rows_next(&rows),
                               true);

        const size_t one_row = stage->len, count = rows.count;

        append_rows(g_string_append(stage, " UNION ALL VALUES "), write, &rows,
                    script->my->mariadb ? "(" : "ROW(", limit, false);
        if (rows.count == count)
            g_string_truncate(stage, one_row);
        g_string_append_printf(stage, ")%s", closing);
        TM_TRY(add_keyed(script, stage->str, error));
    }
    return TM_OK;
}

/* Temporary tables come and go without ending the transaction. If none can be made, this write does
 * without. */
static enum tm_status create_stage(struct tm_mysql *my, const struct tm_write *write,
                                   const char *stage, struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql, "DROP TEMPORARY TABLE IF EXISTS %s; CREATE TEMPORARY TABLE %s (", stage,
                    stage);
    for (size_t i = 0; i < write->column_count; i++) {
        const struct tm_column *column = write->columns[i];
        g_autofree char *text = tm_mysql_collated("text", column->detail);

        g_string_append_printf(sql, "%sc%zu %s NULL", i > 0 ? ", " : "", i,
                               tm_mysql_labels_in_doubt(column) ? text : column->native);
    }
    g_string_append(sql, my->mariadb ? ") ENGINE=MyISAM" : ")");

    const enum tm_status status = tm_mysql_run(my, sql->str, NULL, error);

    my->cannot_stage = status == TM_DENIED && !my->receipt_step;
    return status;
}

static enum tm_status write_keyed(struct tm_mysql_script *script, bool bulk, struct tm_error *error)
{
    struct tm_mysql *my = script->my;
    const struct tm_relation relation = {script->write->table->relation.schema,
                                         (char *)"_tidemark_stage", NULL};
    g_autoptr(GString) stage = g_string_new(NULL);

    /* With no index on the target's key, the server makes one on a subquery, but not on a table. */
    if (!bulk || my->cannot_stage || !key_is_indexed(script->write))
        return write_from_literals(script, error);
    tm_sql_relation(stage, &tm_mysql_dialect, &relation);

    const enum tm_status status = create_stage(my, script->write, stage->str, error);

    if (status != TM_OK)
        return status == TM_RETRY || my->receipt_step ? status : write_from_literals(script, error);
    TM_TRY(insert_bulk(script, stage->str, true, error));
    return add_keyed(script, stage->str, error);
}

static bool needs_value(const struct tm_column *column)
{
    return (column->flags & (TM_NOT_NULL | TM_HAS_DEFAULT | TM_GENERATED)) == TM_NOT_NULL;
}

/* A load stores an altered value and then warns, which only a rollback makes good. On MySQL it also
 * makes up, with no warning, a value for a column that needs one. A view may hide either trouble.
 */
static bool is_safe_to_load(const struct tm_write *write)
{
    size_t unfilled = 0;

    for (size_t i = 0; i < write->table->columns->len; i++)
        unfilled += needs_value(tm_table_column(write->table, i));
    for (size_t i = 0; i < write->column_count; i++)
        unfilled -= needs_value(write->columns[i]);
    return unfilled == 0 && !write->table->no_rollback && !write->table->is_view;
}

enum tm_status tm_mysql_write(struct tm_conn *conn, const struct tm_write *write,
                              struct tm_error *error)
{
    struct tm_mysql *my = tm_mysql_of(conn);
    const bool bulk = write->rows.end - write->rows.at >= BULK_BYTES;
    __attribute__((cleanup(tm_mysql_script_clear))) struct tm_mysql_script script;

    tm_mysql_script_init(&script, my, write);
    if (write->action != TM_INSERT)
        TM_TRY(write_keyed(&script, bulk, error));
    else if (bulk)
        TM_TRY(insert_bulk(&script, NULL, is_safe_to_load(write), error));
    else
        TM_TRY(insert_values(&script, NULL, error));
    return tm_mysql_script_send(&script, error);
}
