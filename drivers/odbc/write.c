// SPDX-License-Identifier: MIT
/* Writes rows: with the plain statements that any database has, or from a stage.
 *
 * Without a stage, keys are looked up first and compared here, since the database may take
 * different keys for the same. */
#include "drivers/odbc/odbc.h"
#include "lib/value/fit.h"

#define KEYS_PER_LOOKUP 500
#define MOST_MARKERS 999

static void start(GString *sql, const char *verb, const struct odbc *conn,
                  const struct tm_write *write)
{
    tm_sql_relation(g_string_assign(sql, verb), &conn->dialect, &write->table->relation);
}

static enum tm_status insert(struct odbc *conn, struct tm_write write, struct tm_rows rows,
                             struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    write.rows = rows;
    start(sql, conn->flavor->insert ?: "INSERT INTO ", conn, &write);
    tm_sql_columns(g_string_append(sql, " ("), &conn->dialect, write.columns, write.column_count);
    g_string_append(sql, ") VALUES");
    for (size_t i = 0; !conn->flavor->no_arrays && i < write.column_count; i++)
        g_string_append_printf(sql, "%s?%s", i > 0 ? ", " : " (",
                               i + 1 < write.column_count ? "" : ")");
    return odbc_run_bound(
        conn, &(struct odbc_bound){sql->str, NULL, conn->flavor->no_arrays ? MOST_MARKERS : 0},
        &write, NULL, error);
}

static void match_key(GString *sql, GArray *markers, const struct odbc *conn,
                      const struct tm_write *write)
{
    g_autoptr(GString) name = g_string_new(NULL);

    for (size_t i = 0; i < write->key_count; i++) {
        tm_sql_name(g_string_truncate(name, 0), &conn->dialect, write->columns[i]->name);
        g_string_append(sql, i > 0 ? " AND " : " WHERE ");
        g_array_append_val(markers, i);
        if (!conn->dialect.same_key) {
            g_string_append_printf(sql, "%s = ?", name->str);
            continue;
        }
        conn->dialect.same_key(sql, name->str, "?", write->columns[i]);
        g_array_append_val(markers, i);
    }
}

/* Updates or deletes the rows with these keys, of which the table has `expected`. */
static enum tm_status change(struct odbc *conn, struct tm_write write, struct tm_rows rows,
                             int64_t expected, struct tm_error *error)
{
    g_autoptr(GArray) markers = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GString) sql = g_string_new(NULL);
    int64_t affected = 0;

    if (write.action != TM_DELETE && write.column_count == write.key_count)
        return TM_OK;
    write.rows = rows;
    start(sql, write.action == TM_DELETE ? "DELETE FROM " : conn->flavor->update ?: "UPDATE ", conn, &write);
    for (size_t i = write.key_count; i < write.column_count; i++) {
        tm_sql_name(g_string_append(sql, i > write.key_count ? ", " : " SET "), &conn->dialect,
                    write.columns[i]->name);
        g_string_append(sql, " = ?");
        g_array_append_val(markers, i);
    }
    match_key(sql, markers, conn, &write);
    TM_TRY(
        odbc_run_bound(conn, &(struct odbc_bound){sql->str, markers, 0}, &write, &affected, error));
    if (affected > expected)
        return tm_fail(error, TM_CONFLICT,
                       "the database takes the key of another row for the same");
    return TM_OK;
}

static GBytes *key_of(struct tm_fitter *fitter, const struct tm_write *write, const char *cells)
{
    GString *key = g_string_new(NULL);

    for (size_t i = 0; i < write->key_count; i++)
        tm_fit_canonical(fitter, key, write->columns[i], tm_cell_next(&cells));
    return g_string_free_to_bytes(key);
}

static enum tm_status look_up(struct odbc *conn, const struct tm_write *write, struct tm_rows keys,
                              struct tm_batch *found, struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    bool done = false;

    tm_sql_select(sql, &conn->dialect, &write->table->relation, write->columns, NULL,
                  write->key_count);
    tm_sql_among(g_string_append(sql, " WHERE "), &conn->dialect, write->columns, write->key_count,
                 keys);
    TM_TRY(odbc_read_start(
        conn, &(struct tm_read){sql->str, write->columns, write->key_count, .small = true}, error));
    return odbc_read_next(conn, found, SIZE_MAX, &done, error);
}

/* Parts the rows by whether their key was found. Returns how many found rows have those keys. */
static int64_t part(const struct tm_write *write, struct tm_rows rows, struct tm_rows found,
                    struct tm_batch *present, struct tm_batch *absent)
{
    g_autoptr(GHashTable) counts =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    struct tm_fitter fitter;
    int64_t matched = 0;

    tm_fitter_init(&fitter, false);
    for (const char *cells; (cells = tm_rows_next(&found));) {
        GBytes *key = key_of(&fitter, write, cells);

        g_hash_table_insert(counts, key,
                            GINT_TO_POINTER(GPOINTER_TO_INT(g_hash_table_lookup(counts, key)) + 1));
    }
    for (const char *cells; (cells = tm_rows_next(&rows));) {
        g_autoptr(GBytes) key = key_of(&fitter, write, cells);
        const int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, key));

        tm_row_put(count > 0 ? present : absent, cells, (size_t)(rows.at - cells));
        matched += count;
    }
    tm_fitter_clear(&fitter);
    return matched;
}

enum tm_status odbc_write_rows(struct odbc *conn, const struct tm_write *write,
                               struct tm_error *error)
{
    if (write->action == TM_INSERT)
        return insert(conn, *write, write->rows, error);
    for (struct tm_rows rest = write->rows; rest.count > 0;) {
        const struct tm_rows rows = tm_rows_take(&rest, KEYS_PER_LOOKUP);
        TM_AUTO_BATCH found = tm_batch_new();
        TM_AUTO_BATCH present = tm_batch_new();
        TM_AUTO_BATCH absent = tm_batch_new();

        TM_TRY(look_up(conn, write, rows, &found, error));

        const int64_t matched = part(write, rows, tm_batch_rows(&found), &present, &absent);

        TM_TRY(change(conn, *write, tm_batch_rows(&present), matched, error));
        if (write->action == TM_UPSERT)
            TM_TRY(insert(conn, *write, tm_batch_rows(&absent), error));
    }
    return TM_OK;
}

enum tm_status odbc_write_staged(struct odbc *conn, const struct tm_write *write, const char *stage,
                                 const char *insert_modifier, int64_t *changed,
                                 struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    if (write->action == TM_DELETE)
        tm_sql_delete_staged(sql, &conn->dialect, write, stage);
    else if (write->action != TM_INSERT && tm_sql_updates_any(&conn->dialect, write))
        tm_sql_update_staged(sql, &conn->dialect, write, stage);
    if (sql->len > 0)
        TM_TRY(odbc_run(conn, sql->str, changed, error));
    if (write->action != TM_INSERT && write->action != TM_UPSERT)
        return TM_OK;
    tm_sql_insert_staged(g_string_truncate(sql, 0), &conn->dialect, write, stage, insert_modifier);
    return odbc_run(conn, sql->str, NULL, error);
}

enum tm_status odbc_refuse_staged(struct odbc *conn, const char *stage, const char *condition,
                                  const struct tm_column *column, const char *why,
                                  struct tm_error *error)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT count(*) FROM %s AS s WHERE %s", stage, condition);
    AUTO_GRID count = {0};

    TM_TRY(odbc_query(conn, sql, &count, error));
    if (count.rows == 1 && odbc_number(&count, 0, 0) == 0)
        return TM_OK;
    return tm_fail(error, TM_UNFIT, "the value for %s %s", column->name, why);
}
