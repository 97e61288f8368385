// SPDX-License-Identifier: MIT
/* Writes by set-based statements, sent together in a pipeline. The rows travel as parameters, one
 * binary array for each column, so no temporary table is needed, nor the right to make one. */
#include "drivers/postgres/types.h"
#include "drivers/postgres/wire.h"
#include "drivers/postgres/write.h"
#include "drivers/sql/statements.h"

/* What a statement's result is good for. */
enum purpose {
    NOTHING,
    RECEIPT,
    TYPES,   /* The columns' present types. */
    ALTERED, /* A value that the server would alter, and what it would make of it. */
    POLICED, /* A row if row-level security has come to apply. */
    PRESENT, /* A row for each one of the table that is to be changed. */
    CHANGED,
};

struct stage {
    struct pg_conn *conn;
    const struct tm_write *write;
    GPtrArray *arrays; /* GString, one for each column. */
    GArray *purposes;  /* enum purpose, of the statements whose results are due. */
    GString *sql;      /* The statement being built. */
    bool broken;       /* Something could not be sent. */
    int64_t present, changed;
};

/* The planner knows nothing of the staged keys, and would scan a large table for each batch, or
 * scan once for each row a table that it takes to be empty. */
static const char probe_index[] =
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true), "
    "set_config('enable_mergejoin', 'off', true), set_config('enable_bitmapscan', 'off', true), "
    "set_config('jit', 'off', true)";
static const char scan_once[] =
    "SELECT set_config('enable_nestloop', 'off', true), set_config('jit', 'off', true)";

/* Sends the statement that was built, with the arrays of `count` columns as its parameters. */
static void send_built(struct stage *stage, enum purpose purpose, size_t first, size_t count)
{
    g_autofree Oid *types = g_new(Oid, count);
    g_autofree const char **values = g_new(const char *, count);
    g_autofree int *sizes = g_new(int, count);
    g_autofree int *formats = g_new(int, count);

    for (size_t i = 0; i < count; i++) {
        const GString *array = stage->arrays->pdata[first + i];

        types[i] = pg_types[pg_form_of(stage->write->columns[first + i])].array;
        values[i] = array->str;
        sizes[i] = (int)array->len;
        formats[i] = 1;
    }
    stage->broken =
        stage->broken || !PQsendQueryParams(stage->conn->link, stage->sql->str, (int)count, types,
                                            values, sizes, formats, 0);
    g_array_append_val(stage->purposes, purpose);
    g_string_truncate(stage->sql, 0);
}

static void send_plain(struct stage *stage, const char *sql)
{
    g_string_assign(stage->sql, sql);
    send_built(stage, NOTHING, 0, 0);
}

static enum tm_status judge(struct stage *stage, PGresult *result, enum purpose purpose,
                            struct tm_error *error)
{
    if (purpose == RECEIPT)
        return pg_take_receipt(stage->conn, result, error);
    if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
        return pg_fail(stage->conn, result, PG_WRITING, error);
    if (purpose == TYPES)
        return pg_check_types(result, stage->write, error);
    if (purpose == ALTERED && PQntuples(result) > 0) {
        tm_fail(error, TM_UNFIT, "column %s would keep \"%s\" as \"%s\"", PQfname(result, 0),
                PQgetvalue(result, 0, 0), PQgetvalue(result, 0, 1));
        return tm_hint(error, "give the column a wider type, or map the value to that form");
    }
    if (purpose == POLICED && PQntuples(result) > 0)
        return tm_fail(error, TM_STALE, "row-level security has been turned on");
    if (purpose == PRESENT)
        stage->present = pg_affected(result);
    if (purpose == CHANGED)
        stage->changed = pg_affected(result);
    return TM_OK;
}

/* Takes the results of all that was sent. The first failure counts. */
static enum tm_status settle(struct stage *stage, struct tm_error *error)
{
    PGconn *link = stage->conn->link;
    enum tm_status status = TM_OK;

    if (stage->broken || !PQpipelineSync(link))
        return pg_fail(stage->conn, NULL, PG_WRITING, error);
    for (size_t i = 0; i < stage->purposes->len; i++) {
        g_autoptr(PGresult) result = PQgetResult(link);

        if (status == TM_OK)
            status = judge(stage, result, g_array_index(stage->purposes, enum purpose, i), error);
        if (status == TM_RETRY)
            return status;
        PQclear(PQgetResult(link)); /* The NULL that ends each statement's results. */
    }
    g_array_set_size(stage->purposes, 0);

    g_autoptr(PGresult) end = PQgetResult(link);

    return PQresultStatus(end) == PGRES_PIPELINE_SYNC
               ? status
               : pg_fail(stage->conn, NULL, PG_WRITING, error);
}

/* Input functions and casts round and cut without a word, so each text must read back as it is. */
static void send_alteration_check(struct stage *stage, size_t index)
{
    const struct tm_column *column = stage->write->columns[index];
    g_autoptr(GString) stored = g_string_new(NULL);
    g_autoptr(GString) back = g_string_new(NULL);

    pg_dialect.unstage(stored, "s.v", column);
    pg_dialect.read_as(back, stored->str, column);
    tm_sql_name(g_string_append(stage->sql, "SELECT s.v AS "), &pg_dialect, column->name);
    g_string_append_printf(stage->sql,
                           ", %s FROM (SELECT unnest($1) AS v) s WHERE %s COLLATE \"C\" <> s.v "
                           "LIMIT 1",
                           back->str, back->str);
    send_built(stage, ALTERED, index, 1);
}

static void send_checks(struct stage *stage)
{
    bool fixed = false;

    pg_sql_types(stage->sql, stage->write);
    send_built(stage, TYPES, 0, 0);
    if (stage->write->action != TM_INSERT && !(stage->write->columns[0]->code & PG_POLICED)) {
        tm_sql_policed(g_string_append(stage->sql, "SELECT WHERE "), &pg_dialect,
                       &stage->write->table->relation);
        send_built(stage, POLICED, 0, 0);
    }
    for (size_t i = 0; i < stage->write->column_count; i++) {
        if (!pg_is_parsed(stage->write->columns[i]))
            continue;
        if (!fixed)
            send_plain(stage, PG_FIX_TEXT_FORMS);
        fixed = true;
        send_alteration_check(stage, i);
    }
    if (fixed)
        send_plain(stage, PG_RESTORE_ZONE);
}

static size_t place_of(const struct tm_write *write, const struct tm_column *column)
{
    size_t place = 0;

    while (place < write->column_count && !g_str_equal(write->columns[place]->name, column->name))
        place++;
    return place;
}

/* The subquery that gives the columns of `part`, which are among the write's. */
static char *subquery(const struct stage *stage, const struct tm_write *part)
{
    GString *sql = g_string_new(NULL);

    for (size_t i = 0; i < part->column_count; i++)
        g_string_append_printf(sql, "%sunnest($%zu) AS c%zu", i > 0 ? ", " : "(SELECT ",
                               place_of(stage->write, part->columns[i]) + 1, i);
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

/* Whether a unique index finds the one row that a key can match. */
static bool has_unique_index(const struct tm_write *write)
{
    const GArray *key = write->table->key;

    for (size_t i = 0; i < key->len; i++) {
        const struct tm_column *column =
            tm_table_column(write->table, g_array_index(key, size_t, i));

        if (place_of(write, column) >= write->key_count || !(column->code & PG_ORDERED) ||
            !(column->code & PG_PLAIN))
            return false;
    }
    return key->len > 0;
}

static void steer_planner(struct stage *stage)
{
    const struct tm_write *write = stage->write;
    bool indexed = write->table->is_view;

    for (size_t i = 0; i < write->key_count; i++)
        indexed |= (write->columns[i]->flags & TM_INDEXED) != 0;
    if (has_unique_index(write))
        send_plain(stage, probe_index);
    else if (!indexed)
        send_plain(stage, scan_once);
}

static void send_count(struct stage *stage, enum purpose purpose, const struct tm_write *part)
{
    g_autofree char *rows = subquery(stage, part);
    g_autoptr(GString) a = g_string_new(NULL);
    g_autoptr(GString) b = g_string_new(NULL);

    tm_sql_relation(g_string_append(stage->sql, "SELECT FROM "), &pg_dialect,
                    &part->table->relation);
    g_string_append_printf(stage->sql, " AS t, %s AS s", rows);
    for (size_t i = 0; i < part->key_count; i++) {
        g_autofree char *staged = g_strdup_printf("s.c%zu", i);

        tm_sql_name(g_string_assign(a, "t."), &pg_dialect, part->columns[i]->name);
        pg_dialect.unstage(g_string_truncate(b, 0), staged, part->columns[i]);
        pg_dialect.same_key(g_string_append(stage->sql, i > 0 ? " AND " : " WHERE "), a->str,
                            b->str, part->columns[i]);
    }
    send_built(stage, purpose, 0, stage->write->column_count);
}

/* An identity that may not be set joins the key, so that a row is updated only if it agrees. */
static struct tm_write with_immutables_in_key(const struct tm_write *write,
                                              const struct tm_column **columns)
{
    struct tm_write part = *write;
    size_t count = 0;

    for (size_t i = 0; i < write->column_count; i++)
        if (i < write->key_count || (write->columns[i]->code & PG_IMMUTABLE))
            columns[count++] = write->columns[i];
    part.key_count = count;
    for (size_t i = write->key_count; i < write->column_count; i++)
        if (!(write->columns[i]->code & PG_IMMUTABLE))
            columns[count++] = write->columns[i];
    part.columns = columns;
    return part;
}

/* Updates or deletes. Where rows could be passed over in silence, they are counted first. */
static void send_change(struct stage *stage)
{
    const struct tm_write *write = stage->write;
    g_autofree const struct tm_column **columns =
        g_new0(const struct tm_column *, write->column_count);
    const struct tm_write part = with_immutables_in_key(write, columns);
    g_autofree char *rows = subquery(stage, &part);

    if (part.key_count > write->key_count || (write->columns[0]->code & PG_POLICED))
        send_count(stage, PRESENT, write);
    if (write->action != TM_DELETE && part.key_count == part.column_count) {
        send_count(stage, CHANGED, &part);
        return;
    }
    (write->action == TM_DELETE ? tm_sql_delete_staged
                                : tm_sql_update_staged)(stage->sql, &pg_dialect, &part, rows);
    send_built(stage, CHANGED, 0, write->column_count);
}

static void send_insert(struct stage *stage)
{
    g_autofree char *rows = subquery(stage, stage->write);

    tm_sql_insert_staged(stage->sql, &pg_dialect, stage->write, rows, "OVERRIDING SYSTEM VALUE");
    send_built(stage, NOTHING, 0, stage->write->column_count);
}

static enum tm_status check_all_changed(const struct stage *stage, struct tm_error *error)
{
    if (stage->changed >= stage->present)
        return TM_OK;
    if (stage->write->columns[0]->code & PG_POLICED)
        return tm_sql_fail_by_policy(error);
    tm_fail(error, TM_UNFIT, "the row has another value in a GENERATED ALWAYS identity column");
    return tm_hint(error, "exclude that column, or ALTER it to SET GENERATED BY DEFAULT");
}

static enum tm_status run(struct stage *stage, struct tm_error *error)
{
    const struct tm_write *write = stage->write;
    const bool many = write->rows.count > PG_FEW_ROWS;
    bool inserts = write->action == TM_INSERT || write->action == TM_UPSERT;

    send_checks(stage);
    if (write->action != TM_INSERT && many)
        steer_planner(stage);
    if (write->action == TM_DELETE ||
        (write->action != TM_INSERT && write->column_count > write->key_count))
        send_change(stage);
    if (write->action == TM_UPSERT && many && has_unique_index(write)) {
        TM_TRY(settle(stage, error));
        inserts = (size_t)stage->changed < write->rows.count;
    }
    if (inserts)
        send_insert(stage);
    if (stage->purposes->len > 0)
        TM_TRY(settle(stage, error));
    return check_all_changed(stage, error);
}

static enum tm_status run_in_pipeline(struct stage *stage, struct tm_error *error)
{
    struct pg_conn *conn = stage->conn;
    const char *opening = pg_opening(conn);

    if (conn->interrupted || !PQenterPipelineMode(conn->link))
        return pg_fail(conn, NULL, PG_WRITING, error);
    if (opening)
        send_plain(stage, opening);
    if (conn->receipt_step) {
        g_string_assign(stage->sql, conn->receipt_step);
        send_built(stage, RECEIPT, 0, 0);
    }

    const enum tm_status status = run(stage, error);

    if (status != TM_RETRY && !PQexitPipelineMode(conn->link))
        return pg_fail(conn, NULL, PG_WRITING, error);
    return status;
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

enum tm_status pg_write_staged(struct pg_conn *conn, const struct tm_write *write,
                               struct tm_error *error)
{
    /* The server drops a link that brings a longer message. */
    const ptrdiff_t max_bytes = 1000000000;
    g_autoptr(GPtrArray) arrays = g_ptr_array_new_with_free_func(free_string);
    g_autoptr(GArray) purposes = g_array_new(FALSE, FALSE, sizeof(enum purpose));
    g_autoptr(GString) sql = g_string_new(NULL);
    struct stage stage = {
        .conn = conn, .write = write, .arrays = arrays, .purposes = purposes, .sql = sql};

    if (write->rows.end - write->rows.at > max_bytes)
        return tm_fail(error, TM_UNFIT, "a row is larger than the server takes");
    for (size_t i = 0; i < write->column_count; i++)
        g_ptr_array_add(arrays, g_string_new(NULL));
    if (!pg_encode_arrays((GString *const *)arrays->pdata, write->rows, write->columns,
                          write->column_count))
        return pg_fail_digits(error);
    return run_in_pipeline(&stage, error);
}
