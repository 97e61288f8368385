// SPDX-License-Identifier: MIT
/* Copies the Chinook sample database over every pair, with no configuration.
 *
 * TIDEMARK_TEST_CHINOOK names the folder that holds its scripts and its SQLite file. */
#include "test/support/compare.h"

#define TABLE_COUNT 11
#define ROW_COUNT 15607

/* A script's own database is made and chosen before these words. */
static const struct {
    const char *file, *start;
} editions[ENGINES] = {
    [POSTGRES] = {"Chinook_PostgreSql.sql", "CREATE TABLE"},
    [MYSQL] = {"Chinook_MySql.sql", "CREATE TABLE"},
    [SQLITE] = {"Chinook_Sqlite.sqlite", NULL},
};

static struct db *load(enum engine engine)
{
    const char *folder = source_path(g_getenv("TIDEMARK_TEST_CHINOOK") ?: "../shared/data/chinook");
    const char *path = format("%s/%s", folder, editions[engine].file);

    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        test_skip(format("there is no %s; set TIDEMARK_TEST_CHINOOK to its folder", path));

    struct db *db = db_new(engine);

    if (engine == SQLITE)
        run_ok("cp %s %s.db", (char *)test_own(g_shell_quote(path), g_free), db->name);
    else
        db_exec(db, "%s", strstr(read_file(path), editions[engine].start));
    return db;
}

static json_int_t rows_written(const struct db *source, const struct db *target)
{
    const struct outcome status =
        run("tidemarkctl --source %s --target %s status --json", source->url, target->url);
    json_auto_t *report = json_loads(status.out, 0, NULL);
    const json_t *stream;
    json_int_t rows = 0;
    size_t index;

    json_array_foreach (json_object_get(report, "streams"), index, stream)
        rows += json_integer_value(json_object_get(stream, "rows_written"));
    return rows;
}

START_TEST(whole_database_is_copied_once)
{
    static const char commits[] = "SELECT sum(batch) FROM _tidemark_receipts";
    struct db *source = load(SOURCE_OF(_i)), *target = db_new(TARGET_OF(_i));

    run_ok("tidemarkd --once %s %s", source->url, target->url);
    ck_assert_int_eq(rows_written(source, target), ROW_COUNT);

    const char *before = db_query(target, commits);

    run_ok("tidemarkd --once %s %s", source->url, target->url);
    ck_assert_int_eq(rows_written(source, target), ROW_COUNT);
    ck_assert_str_eq(db_query(target, commits), before);
    ck_assert_uint_eq(g_strv_length(db_tables(target)), TABLE_COUNT);
    for (char **table = db_tables(source); *table; table++)
        assert_same_table(source, target, *table);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("chinook");

    tcase_add_loop_test(test_case(suite, "chinook"), whole_database_is_copied_once, 0, PAIRS);
    return suite;
}
