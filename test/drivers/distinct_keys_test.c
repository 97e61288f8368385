// SPDX-License-Identifier: MIT
/* Keys that a careless target would merge stay apart, on every pair, through updates and deletes.
 */
#include "test/support/compare.h"

static struct db *source, *target;

static void start(int pair)
{
    source = db_new(SOURCE_OF(pair));
    target = db_new(TARGET_OF(pair));
    configure_job(source, target, "", "deletes = \"delete\";");
}

/* The source's type for text in which every byte counts. */
static const char *exact_text(int length)
{
    if (source->engine != MYSQL)
        return "text";
    return format("varchar(%d) CHARACTER SET utf8mb4 COLLATE %s", length,
                  db_try(source, "SELECT '' COLLATE utf8mb4_nopad_bin") ? "utf8mb4_nopad_bin"
                                                                        : "utf8mb4_0900_bin");
}

static void change(const char *sql)
{
    db_exec(source, "%s", sql);
    sweep_once(0);
    assert_same_table(source, target, "t");
    ck_assert_int_eq(ctl("verify").status, 0);
}

START_TEST(case_accents_and_spaces_keep_keys_apart)
{
    start(_i);
    db_exec(source, "CREATE TABLE t (k %s NOT NULL PRIMARY KEY, n int)", exact_text(20));
    change("INSERT INTO t VALUES ('bob', 1), ('Bob', 2), ('bob ', 3), ('b\u00f6b', 4), ('', 5),"
           " (' ', 6), ('bo\u0308b', 7), ('\U0001F600', 8), ('\U0001F601', 9), ('1', 10),"
           " ('01', 11), ('1.0', 12), ('\u00df', 13), ('ss', 14), ('b\u00f6b ', 15)");
    change("UPDATE t SET n = -n WHERE n % 3 = 0; DELETE FROM t WHERE n IN (1, 5, 8, 11);"
           "UPDATE t SET k = 'BOB' WHERE n = 2; INSERT INTO t VALUES ('bob  ', 16)");
}
END_TEST

START_TEST(long_keys_that_differ_at_the_end_stay_apart)
{
    const char *stem = format("%0300d", 0);

    start(_i);
    db_exec(source, "CREATE TABLE t (k %s NOT NULL PRIMARY KEY, n int)", exact_text(700));
    change(format("INSERT INTO t VALUES ('%s1', 1), ('%s2', 2), ('%s%s1', 3), ('%s%s2', 4)", stem,
                  stem, stem, stem, stem, stem));
    change("UPDATE t SET n = 5 WHERE n = 3; DELETE FROM t WHERE n IN (1, 4)");
}
END_TEST

START_TEST(key_too_long_for_the_target_is_set_aside)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    g_autoptr(GString) key = g_string_new(NULL);

    source = db_new(SQLITE);
    target = db_new(_i);
    configure_job(source, target, "", "");
    while (key->len < 20000)
        g_string_append_printf(key, "%x", g_rand_int(dice));
    db_exec(source,
            "CREATE TABLE t (k text NOT NULL PRIMARY KEY, n int);"
            "INSERT INTO t VALUES ('%s1', 1), ('%s2', 2), ('short', 3)",
            key->str, key->str);
    sync_once(1);
    ck_assert_str_eq(db_query(target, "SELECT * FROM t"), "short|3");
    ck_assert_uint_eq(json_array_size(json_object_get(ctl_json("rejects"), "rejects")), 2);
}
END_TEST

START_TEST(composite_keys_stay_apart)
{
    start(_i);
    db_exec(source,
            "CREATE TABLE t (n int, a %s NOT NULL, at %s NOT NULL, b %s NOT NULL,"
            " PRIMARY KEY (b, a, at))",
            exact_text(9), db_timestamp_type(source), exact_text(9));
    change("INSERT INTO t VALUES (1, 'ab', '2024-04-02 08:00:00', 'c'),"
           " (2, 'a', '2024-04-02 08:00:00', 'bc'), (3, 'abc', '2024-04-02 08:00:00', ''),"
           " (4, '', '2024-04-02 08:00:00', 'abc'), (5, 'ab', '2024-04-02 08:00:00.000001', 'c'),"
           " (6, 'ab ', '2024-04-02 08:00:00', 'c'), (7, 'ab', '2024-04-02 08:00:00', 'C')");
    change("UPDATE t SET n = 8 WHERE n = 5; DELETE FROM t WHERE n IN (1, 3)");
}
END_TEST

START_TEST(table_that_is_all_key_is_followed)
{
    start(_i);
    db_exec(source, "CREATE TABLE t (a bigint NOT NULL, b %s NOT NULL, PRIMARY KEY (a, b))",
            exact_text(9));
    change("INSERT INTO t VALUES (9007199254740992, 'x'), (9007199254740993, 'x'), (-1, 'x'),"
           " (-1, 'X')");
    change("DELETE FROM t WHERE a = 9007199254740992; UPDATE t SET b = 'x ' WHERE b = 'X'");
}
END_TEST

/* Enough rows for a first load to be read in pages, whose bounds must follow the collation. */
START_TEST(load_in_a_collation_of_the_source_misses_nothing)
{
    static const char *const lax[ENGINES] = {"text COLLATE \"und-x-icu\"",
                                             "varchar(20) COLLATE utf8mb4_general_ci",
                                             "text COLLATE NOCASE"};

    start(_i * ENGINES + SQLITE);
    db_exec(source, "CREATE TABLE t (k %s NOT NULL, n int NOT NULL, PRIMARY KEY (k, n))", lax[_i]);
    change(format("INSERT INTO t SELECT substr('aB_\u00e9Zb', 1 + g %% 6, 1 + g %% 5), g FROM %s",
                  db_series(source, 12000)));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("distinct keys");
    TCase *tests = test_case(suite, "keys");

    tcase_add_loop_test(tests, case_accents_and_spaces_keep_keys_apart, 0, PAIRS);
    tcase_add_loop_test(tests, long_keys_that_differ_at_the_end_stay_apart, 0, PAIRS);
    tcase_add_loop_test(tests, key_too_long_for_the_target_is_set_aside, 0, SQLITE);
    tcase_add_loop_test(tests, composite_keys_stay_apart, 0, PAIRS);
    tcase_add_loop_test(tests, table_that_is_all_key_is_followed, 0, PAIRS);
    tcase_add_loop_test(tests, load_in_a_collation_of_the_source_misses_nothing, 0, ENGINES);
    return suite;
}
