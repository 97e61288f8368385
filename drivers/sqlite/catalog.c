// SPDX-License-Identifier: MIT
/* Lists and describes tables, views and queries. */
#include <xxhash.h>

#include "drivers/sqlite/sqlite.h"

#define ROWS_COUNTED 1000
#define LEAST_ROW_BYTES 8

/* Pragmas and preparing use the schema as last read. A query that runs brings it up to date. */
#define REFRESH "SELECT 1 FROM sqlite_schema LIMIT 1"

/* One table being described. */
struct survey {
    struct tm_sqlite *conn;
    struct tm_table *table;
    struct tm_error *error;
    uint32_t bits; /* For the columns' codes. */
    bool ordinary; /* Neither a view nor a virtual table. */
    bool has_rowid;
};

static const char *text_at(sqlite3_stmt *row, int index)
{
    return (const char *)sqlite3_column_text(row, index) ?: "";
}

enum tm_status tm_sqlite_list_tables(struct tm_conn *base, GArray *tables, struct tm_error *error)
{
    struct tm_sqlite *conn = tm_sqlite_of(base);
    g_autoptr(sqlite3_stmt) rows = NULL;
    enum tm_status status;

    TM_TRY(tm_sqlite_execute(base, REFRESH, NULL, error));
    TM_TRY(tm_sqlite_prepare(conn,
                             "SELECT name, type <> 'table' FROM pragma_table_list"
                             " WHERE schema = 'main' AND type <> 'shadow'"
                             " AND name NOT GLOB 'sqlite_*' ORDER BY name",
                             NULL, &rows, error));
    while (tm_sqlite_step(conn, rows, &status, error)) {
        const struct tm_listed listed = {.relation.name = g_strdup(text_at(rows, 0)),
                                         .in_default_schema = true,
                                         .is_view = sqlite3_column_int(rows, 1)};

        g_array_append_val(tables, listed);
    }
    return status;
}

static enum tm_status prepare_over(struct tm_sqlite *conn, const char *before,
                                   const struct tm_relation *relation, const char *after,
                                   sqlite3_stmt **statement, struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(before);

    tm_sql_relation(sql, &tm_sqlite_dialect, relation);
    return tm_sqlite_prepare(conn, g_string_append(sql, after)->str, NULL, statement, error);
}

/* Runs a query about the table, whose name is ?1, and hands over each row. */
static enum tm_status for_each(struct survey *survey, const char *sql,
                               void (*take)(struct survey *survey, sqlite3_stmt *row))
{
    g_autofree char *name = g_strdup(survey->table->relation.name);
    g_autoptr(sqlite3_stmt) rows = NULL;
    enum tm_status status;

    TM_TRY(tm_sqlite_prepare(survey->conn, sql, name, &rows, survey->error));
    while (tm_sqlite_step(survey->conn, rows, &status, survey->error))
        take(survey, rows);
    return status;
}

static enum tm_status add_result_columns(struct survey *survey)
{
    g_autoptr(sqlite3_stmt) all = NULL;

    TM_TRY(prepare_over(survey->conn, "SELECT * FROM ", &survey->table->relation, "", &all,
                        survey->error));
    for (int i = 0; i < sqlite3_column_count(all); i++)
        tm_sqlite_type_column(tm_table_add(survey->table, sqlite3_column_name(all, i)),
                              sqlite3_column_decltype(all, i), survey->bits);
    return TM_OK;
}

static const char *collation_of(const struct survey *survey, const struct tm_column *column)
{
    const char *collation = NULL;

    sqlite3_table_column_metadata(survey->conn->db, "main", survey->table->relation.name,
                                  column->name, NULL, &collation, NULL, NULL, NULL);
    return collation ?: "";
}

static bool is_built_in(const char *collation)
{
    return sqlite3_stricmp(collation, "BINARY") == 0 || sqlite3_stricmp(collation, "NOCASE") == 0 ||
           sqlite3_stricmp(collation, "RTRIM") == 0;
}

/* A lone primary key that has no index is the rowid: never NULL, and always an integer. */
static const char columns_sql[] =
    "SELECT name, type, `notnull`, dflt_value IS NOT NULL, hidden,"
    " pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')"
    " FROM pragma_table_xinfo(?1) ORDER BY cid";

static void take_column(struct survey *survey, sqlite3_stmt *row)
{
    struct tm_column *column = tm_table_add(survey->table, text_at(row, 0));
    const bool is_rowid = sqlite3_column_int(row, 5);

    tm_sqlite_type_column(column, text_at(row, 1),
                          survey->bits | TM_SQLITE_IN_TABLE | (is_rowid ? TM_SQLITE_STRICT : 0));
    column->flags |= (sqlite3_column_int(row, 2) ? TM_NOT_NULL : 0U) |
                     (sqlite3_column_int(row, 3) ? TM_HAS_DEFAULT : 0U) |
                     (sqlite3_column_int(row, 4) ? TM_GENERATED : 0U) |
                     (is_rowid ? TM_NOT_NULL | TM_HAS_DEFAULT | TM_INDEXED : 0U) |
                     (is_built_in(collation_of(survey, column)) ? TM_PAGEABLE : 0U);
}

static const char primary_key_sql[] =
    "SELECT cid FROM pragma_table_xinfo(?1) WHERE pk > 0 ORDER BY pk";

/* The narrowest index that is unique over all rows and whose columns are plain and NOT NULL. */
static const char unique_key_sql[] =
    "SELECT cid FROM pragma_index_info(("
    " SELECT i.name FROM pragma_index_list(?1) AS i JOIN pragma_index_info(i.name) AS part"
    " LEFT JOIN pragma_table_xinfo(?1) AS c ON c.cid = part.cid"
    " WHERE i.`unique` AND NOT i.partial GROUP BY i.name HAVING min(c.`notnull` IS 1)"
    " ORDER BY count(*), i.name)) GROUP BY cid ORDER BY min(seqno)";

static void take_key_part(struct survey *survey, sqlite3_stmt *row)
{
    const size_t index = (size_t)sqlite3_column_int(row, 0);

    g_array_append_val(survey->table->key, index);
}

static const char index_parts_sql[] =
    "SELECT part.cid, part.coll, part.seqno = 0, i.`unique`"
    " FROM pragma_index_list(?1) AS i JOIN pragma_index_xinfo(i.name) AS part"
    " WHERE NOT i.partial AND part.key AND part.cid >= 0";

static void take_index_part(struct survey *survey, sqlite3_stmt *row)
{
    struct tm_column *column = tm_table_column(survey->table, (size_t)sqlite3_column_int(row, 0));
    const char *own = collation_of(survey, column);

    if (sqlite3_stricmp(own, text_at(row, 1)) == 0)
        column->flags |= sqlite3_column_int(row, 2) ? TM_INDEXED : 0U;
    else if (sqlite3_column_int(row, 3) && sqlite3_stricmp(own, "BINARY") != 0)
        column->flags &= ~(uint32_t)TM_PAGEABLE; /* Keys that the index keeps apart may tie. */
}

static const char parents_sql[] =
    "SELECT DISTINCT coalesce((SELECT name FROM pragma_table_list(f.`table`)), f.`table`)"
    " FROM pragma_foreign_key_list(?1) AS f";

static void take_parent(struct survey *survey, sqlite3_stmt *row)
{
    const struct tm_relation parent = {.name = g_strdup(text_at(row, 0))};

    g_array_append_val(survey->table->parents, parent);
}

static enum tm_status number_over(struct survey *survey, const char *before, const char *after,
                                  int64_t *number)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    enum tm_status status;

    TM_TRY(
        prepare_over(survey->conn, before, &survey->table->relation, after, &query, survey->error));
    if (tm_sqlite_step(survey->conn, query, &status, survey->error))
        *number = sqlite3_column_int64(query, 0);
    return status;
}

/* A small table is counted. A large one's span of rowids will do, if the file could hold it. */
static enum tm_status estimate_rows(struct survey *survey)
{
    int64_t *rows = &survey->table->estimated_rows;
    int64_t first = 0, last = 0, span = 0;
    struct stat file;

    TM_TRY(number_over(survey, "SELECT count(*) FROM (SELECT 1 FROM ",
                       " LIMIT " G_STRINGIFY(ROWS_COUNTED) ")", rows));
    if (*rows < ROWS_COUNTED)
        return TM_OK;
    *rows = -1;
    if (!survey->has_rowid || stat(survey->conn->path, &file) != 0)
        return TM_OK;
    TM_TRY(number_over(survey, "SELECT min(_rowid_) FROM ", "", &first));
    TM_TRY(number_over(survey, "SELECT max(_rowid_) FROM ", "", &last));
    if (!__builtin_sub_overflow(last, first, &span) && span >= ROWS_COUNTED - 1 &&
        span < file.st_size / LEAST_ROW_BYTES)
        *rows = span + 1;
    return TM_OK;
}

static enum tm_status survey_ordinary(struct survey *survey)
{
    TM_TRY(for_each(survey, columns_sql, take_column));
    TM_TRY(for_each(survey, primary_key_sql, take_key_part));
    if (survey->table->key->len == 0)
        TM_TRY(for_each(survey, unique_key_sql, take_key_part));
    TM_TRY(for_each(survey, index_parts_sql, take_index_part));
    TM_TRY(for_each(survey, parents_sql, take_parent));
    return estimate_rows(survey);
}

/* Names match whatever their case, so the description gets the table's own. */
static enum tm_status find_table(struct survey *survey)
{
    struct tm_relation *relation = &survey->table->relation;
    g_autofree char *name = g_strdup(relation->name);
    g_autoptr(sqlite3_stmt) row = NULL;
    enum tm_status status;

    if (relation->schema && sqlite3_stricmp(relation->schema, "main") != 0) {
        tm_fail(survey->error, TM_FAILED, "SQLite has no schemas, so no %s", relation->schema);
        return tm_hint(survey->error, "name the table without a schema");
    }
    TM_TRY(tm_sqlite_prepare(survey->conn,
                             "SELECT name, type, wr, strict FROM pragma_table_list(?1)"
                             " WHERE schema = 'main'",
                             name, &row, survey->error));
    if (!tm_sqlite_step(survey->conn, row, &status, survey->error))
        return status ?: tm_fail(survey->error, TM_MISSING, "no such table: %s", name);
    tm_relation_clear(relation);
    relation->name = g_strdup(text_at(row, 0));
    survey->table->is_view = g_str_equal(text_at(row, 1), "view");
    survey->ordinary = !survey->table->is_view && !g_str_equal(text_at(row, 1), "virtual");
    survey->has_rowid = !sqlite3_column_int(row, 2);
    survey->bits |= sqlite3_column_int(row, 3) ? TM_SQLITE_STRICT : 0U;
    return TM_OK;
}

static enum tm_status survey_relation(struct survey *survey)
{
    int64_t utf16 = 0;

    TM_TRY(tm_sqlite_run(survey->conn, REFRESH, survey->error));
    TM_TRY(tm_sqlite_number(survey->conn, "SELECT encoding <> 'UTF-8' FROM pragma_encoding", NULL,
                            &utf16, survey->error));
    survey->bits = utf16 ? TM_SQLITE_UTF16 : 0;
    if (survey->table->relation.query) {
        const enum tm_status status = add_result_columns(survey);

        return status == TM_MISSING ? status : tm_sqlite_indirect(status, survey->error);
    }
    TM_TRY(find_table(survey));
    survey->table->max_row_bytes =
        (uint64_t)sqlite3_limit(survey->conn->db, SQLITE_LIMIT_LENGTH, -1);
    survey->table->row_limit_setting = "SQLITE_MAX_LENGTH";
    return tm_sqlite_indirect(
        survey->ordinary ? survey_ordinary(survey) : add_result_columns(survey), survey->error);
}

enum tm_status tm_sqlite_describe(struct tm_conn *base, const struct tm_relation *relation,
                                  struct tm_table **table, struct tm_error *error)
{
    g_autoptr(tm_table) found = tm_table_new(relation);
    struct survey survey = {.conn = tm_sqlite_of(base), .table = found, .error = error};
    g_autoptr(sqlite3_stmt) snapshot = NULL;
    enum tm_status status;

    /* A statement that is left at its first row keeps the schema still for all the questions. */
    TM_TRY(tm_sqlite_enter(survey.conn, error));
    TM_TRY(tm_sqlite_prepare(survey.conn, "SELECT (" REFRESH ")", NULL, &snapshot, error));
    if (!tm_sqlite_step(survey.conn, snapshot, &status, error))
        return status;
    TM_TRY(survey_relation(&survey));
    *table = g_steal_pointer(&found);
    return TM_OK;
}

enum tm_status tm_sqlite_shape(struct tm_conn *base, const struct tm_relation *relation,
                               uint64_t *shape, struct tm_error *error)
{
    g_autoptr(sqlite3_stmt) all = NULL;

    TM_TRY(tm_sqlite_execute(base, REFRESH, NULL, error));
    TM_TRY(prepare_over(tm_sqlite_of(base), "SELECT * FROM ", relation, "", &all, error));
    *shape = 0;
    for (int i = 0; i < sqlite3_column_count(all); i++) {
        const char *name = sqlite3_column_name(all, i) ?: "";
        const char *type = sqlite3_column_decltype(all, i) ?: "";

        *shape = XXH3_64bits_withSeed(name, strlen(name), *shape);
        *shape = XXH3_64bits_withSeed(type, strlen(type), *shape);
    }
    return TM_OK;
}

enum tm_status tm_sqlite_check_types(sqlite3_stmt *statement,
                                     const struct tm_column *const *columns, size_t count,
                                     struct tm_error *error)
{
    if ((size_t)sqlite3_column_count(statement) != count)
        return tm_fail(error, TM_STALE, "the number of columns has changed");
    for (size_t i = 0; i < count; i++) {
        /* An item such as max(column) has no declared type. */
        const char *declared = sqlite3_column_decltype(statement, (int)i);

        if ((columns[i]->code & TM_SQLITE_IN_TABLE) && declared &&
            sqlite3_stricmp(declared, columns[i]->detail) != 0)
            return tm_fail(error, TM_STALE, "the type of %s is now %s", columns[i]->name, declared);
    }
    return TM_OK;
}
