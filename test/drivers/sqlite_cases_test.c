// SPDX-License-Identifier: MIT
/* SQLite's loose ways, followed through the daemon. */
#include <stdio.h>

#include "test/support/compare.h"

#define STEM "n123456789n123456789n123456789n123456789n123456789n123456789xyz"

static struct db *source, *target;

static void start(enum engine engine, const char *sql, const char *job_keys,
                  const char *target_keys)
{
    source = db_new(SQLITE);
    target = db_new(engine);
    db_exec(source, "%s", sql);
    configure_job(source, target, job_keys, target_keys);
}

/* "column=value" for each row set aside, sorted. */
static const char *set_aside(void)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    const json_t *rejects = json_object_get(ctl_json("rejects"), "rejects"), *reject;
    const char *text = "";
    size_t index;

    json_array_foreach (rejects, index, reject) {
        const char *item = format("%s=%s", json_string_value(json_object_get(reject, "column")),
                                  json_string_value(json_object_get(reject, "value")));
        guint at = 0;

        while (at < found->len && strcmp(found->pdata[at], item) < 0)
            at++;
        g_ptr_array_insert(found, (gint)at, (void *)item);
    }
    for (guint i = 0; i < found->len; i++)
        text = format("%s%s%s", text, i > 0 ? " " : "", (char *)found->pdata[i]);
    return text;
}

START_TEST(values_unlike_their_declared_type_are_kept_or_set_aside)
{
    start(_i,
          "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME, n INT, loose);"
          "INSERT INTO t VALUES (1, 1712044800000, 5000000000, 1),"
          " (2, '2024-04-02 08:00:00', 'n/a', 'x'), (3, NULL, 3, NULL), (4, NULL, 5000000000, 1.5)",
          "watermark = \"id\";", "");
    sync_once(_i != SQLITE);
    if (_i == SQLITE) {
        assert_same(source, target, "SELECT id, quote(at), quote(n), quote(loose) FROM t");
        return;
    }
    ck_assert_str_eq(db_query(target, "SELECT * FROM t ORDER BY id"),
                     "3|NULL|3|NULL\n4|NULL|5000000000|1.5");
    ck_assert_str_eq(set_aside(), "at=1712044800000 n=n/a");
}
END_TEST

START_TEST(names_too_long_for_the_target_stay_distinct_and_stable)
{
    start(_i,
          "CREATE TABLE " STEM "_one (id INTEGER PRIMARY KEY, " STEM "_one, " STEM "_two);"
          "CREATE TABLE " STEM "_two (id INTEGER PRIMARY KEY);"
          "INSERT INTO " STEM "_one VALUES (1, 'a', 'b'); INSERT INTO " STEM "_two VALUES (2)",
          "", "");
    run_ok("tidemarkd --once %s %s", source->url, target->url);
    db_exec(source, "UPDATE " STEM "_one SET " STEM "_two = 'c'");
    run_ok("tidemarkd --once --state-dir fresh %s %s", source->url, target->url);

    char **tables = db_tables(target);
    ck_assert_uint_eq(g_strv_length(tables), 2);
    const int wide = g_strv_length(db_columns(target, tables[1])) == 3;
    ck_assert_str_eq(db_query(target, "SELECT * FROM %s", quoted(tables[wide])), "1|a|c");
    ck_assert_str_eq(db_query(target, "SELECT * FROM %s", quoted(tables[!wide])), "2");
}
END_TEST

START_TEST(null_keys_are_set_aside)
{
    start(_i,
          "CREATE TABLE t (k TEXT PRIMARY KEY, n INT);"
          "INSERT INTO t VALUES (NULL, 1), ('a', 2), (NULL, 3), ('b', 4)",
          "", "deletes = \"delete\";");
    sync_once(1);
    ck_assert_str_eq(db_query(target, "SELECT * FROM t ORDER BY n"), "a|2\nb|4");
    assert_contains(set_aside(), "k=");
    db_exec(source, "UPDATE t SET k = n WHERE k IS NULL");
    sweep_once(0);
    assert_same_table(source, target, "t");
}
END_TEST

START_TEST(keys_of_mixed_kinds_stay_apart)
{
    start(SQLITE,
          "CREATE TABLE t (k NOT NULL PRIMARY KEY, n INT);"
          "INSERT INTO t VALUES (1, 1), ('1', 2), (x'31', 3), (0.1, 4), ('0.1', 5)",
          "", "deletes = \"delete\";");
    sync_once(0);
    db_exec(source, "DELETE FROM t WHERE n IN (2, 4); UPDATE t SET n = 6 WHERE n = 3");
    sweep_once(0);
    assert_same(source, target, "SELECT quote(k), n FROM t ORDER BY n");
    ck_assert_int_eq(ctl("verify").status, 0);
}
END_TEST

/* Each spelling that applications use for a time stamp, with a tie and a later row. */
START_TEST(watermark_is_followed_in_its_own_spelling)
{
    static const char *const stamps[][2] = {
        {"'2024-04-02 08:00:00'", "'2024-04-02 08:00:01'"},
        {"'2024-04-02T08:00:00.500Z'", "'2024-04-02T08:00:00.501Z'"},
        {"'2024-04-02 08:00:00-07:00'", "'2024-04-02 08:00:01-07:00'"},
        {"'2024-04-02'", "'2024-04-03'"},
        {"1712044800", "1712044801"},
        {"2460402.833333333", "2460402.833333334"},
    };

    start(SQLITE,
          format("CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at DATETIME);"
                 "CREATE INDEX i ON t (updated_at); INSERT INTO t VALUES (5, %s)",
                 stamps[_i][0]),
          "sweep = \"never\"; lookback = \"0s\";", "");
    sync_once(0);
    sync_once(0);
    db_exec(source, "INSERT INTO t VALUES (3, %s), (4, %s)", stamps[_i][0], stamps[_i][1]);
    sync_once(0);
    assert_same(source, target, "SELECT id, quote(updated_at) FROM t ORDER BY id");
}
END_TEST

START_TEST(large_table_is_copied_within_one_file)
{
    source = db_new(SQLITE);
    db_exec(source,
            "CREATE TABLE t (id INTEGER %s, v);"
            "INSERT INTO t SELECT g, printf('%%.900c', 'x') || g FROM %s",
            _i ? "PRIMARY KEY" : "", db_series(source, 30000));
    configure_job(source, source, "", "table = \"copy\";");
    sync_once(0);
    ck_assert_str_eq(db_query(source, "SELECT count(*) FROM copy"), "30000");
    ck_assert_str_eq(db_query(source, "SELECT id, v FROM t EXCEPT SELECT id, v FROM copy"), "");
}
END_TEST

START_TEST(daemon_follows_files_that_are_replaced)
{
    static const char all[] = "SELECT id FROM t ORDER BY id";

    start(SQLITE, "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)",
          "interval = \"50ms\";", "");
    daemon_start();
    wait_until(db_gives(target, all, "1"));
    db_exec(source, "VACUUM INTO 'next'; ATTACH 'next' AS next; INSERT INTO next.t VALUES (2)");
    ck_assert_int_eq(rename("next", format("%s.db", source->name)), 0);
    wait_until(db_gives(target, all, "1\n2"));
    ck_assert_int_eq(remove(format("%s.db", target->name)), 0);
    db_exec(source, "INSERT INTO t VALUES (3)");
    wait_until(db_gives(target, all, "1\n2\n3"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sqlite cases");
    TCase *tests = test_case(suite, "values and names");

    tcase_add_loop_test(tests, values_unlike_their_declared_type_are_kept_or_set_aside, 0, ENGINES);
    tcase_add_loop_test(tests, names_too_long_for_the_target_stay_distinct_and_stable, 0, ENGINES);
    tcase_add_loop_test(tests, watermark_is_followed_in_its_own_spelling, 0, 6);

    tests = test_case(suite, "keys");
    tcase_add_loop_test(tests, null_keys_are_set_aside, 0, ENGINES);
    tcase_add_test(tests, keys_of_mixed_kinds_stay_apart);

    tests = test_case(suite, "files");
    tcase_add_loop_test(tests, large_table_is_copied_within_one_file, 0, 2);
    tcase_add_test(tests, daemon_follows_files_that_are_replaced);
    return suite;
}
