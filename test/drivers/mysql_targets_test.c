// SPDX-License-Identifier: MIT
/* tidemarkd writing to MySQL tables that it did not create. Loop tests run with few rows, which go
 * as statements, and with many, which are loaded. */
#include "test/support/harness.h"

#define ROWS "SELECT * FROM t ORDER BY 1"
#define COUNT(loop) ((loop) ? 3000 : 5)

static struct db *source, *target;

/* The source, in SQLite, has the rows (g, 'value g'). */
static void prepare(int count, const char *target_sql, const char *target_keys)
{
    source = db_new(SQLITE);
    target = target ?: db_new(MYSQL);
    db_exec(source,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t SELECT g, 'value ' || "
            "g FROM %s",
            db_series(source, count));
    db_exec(target, "%s", target_sql);
    configure_job(source, target, "watermark = \"none\";", target_keys);
}

static void assert_all_but(int id, const char *reason)
{
    assert_same(source, target, format("SELECT id, v FROM t WHERE id <> %d ORDER BY id", id));
    ck_assert_int_eq(status_number("", "rejected"), 1);
    assert_contains(ctl("rejects").out, reason);
}

START_TEST(keys_that_the_collation_confuses_are_not_merged)
{
    source = db_new(SQLITE);
    target = db_new(MYSQL);
    db_exec(
        source,
        "CREATE TABLE t (k TEXT PRIMARY KEY, v INT); INSERT INTO t SELECT 'key ' || g, g FROM %s",
        db_series(source, COUNT(_i)));
    db_exec(target, "CREATE TABLE t (k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT)");
    configure_job(source, target, "watermark = \"none\";", "");
    sync_once(0);
    db_exec(source, "UPDATE t SET v = v + 1; INSERT INTO t VALUES ('KEY 1', -1), ('kéy 2', -2), "
                    "('key 3 ', -3)");
    sync_once(1);
    ck_assert_int_eq(status_number("", "rejected"), 3);
    db_exec(source, "DELETE FROM t WHERE v < 0");
    assert_same(source, target, "SELECT k, v FROM t ORDER BY v");
}
END_TEST

START_TEST(secondary_unique_index_never_redirects_a_write)
{
    prepare(COUNT(_i),
            "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20) UNIQUE); INSERT INTO t VALUES (-1, "
            "'value 3')",
            "");
    sync_once(1);
    ck_assert_str_eq(db_query(target, "SELECT * FROM t WHERE id IN (-1, 3)"), "-1|value 3");
    db_exec(target, "DELETE FROM t WHERE id = -1");
    assert_all_but(3, "Duplicate entry");
}
END_TEST

START_TEST(generated_columns_are_left_to_the_server)
{
    prepare(COUNT(_i),
            "CREATE TABLE t (twice INT AS (id * 2) STORED, id INT PRIMARY KEY, v VARCHAR(20) AS "
            "(CONCAT('own ', id)), "
            "extra INT NOT NULL DEFAULT 8)",
            "");
    sync_once(0);
    ck_assert_str_eq(db_query(target, "SELECT * FROM t WHERE id = %d", COUNT(_i)),
                     format("%d|%d|own %d|8", 2 * COUNT(_i), COUNT(_i), COUNT(_i)));
}
END_TEST

START_TEST(triggers_see_each_change_once_and_may_refuse_a_row)
{
    prepare(COUNT(_i),
            "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20)); CREATE TABLE log (id INT, what "
            "CHAR(1));"
            "CREATE TRIGGER i BEFORE INSERT ON t FOR EACH ROW INSERT INTO log VALUES (NEW.id, 'i');"
            "CREATE TRIGGER u BEFORE UPDATE ON t FOR EACH ROW IF NEW.id = 3 THEN "
            "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not the third'; ELSE INSERT INTO log "
            "VALUES (NEW.id, 'u'); END IF",
            "");
    sync_once(0);
    db_exec(source, "UPDATE t SET v = 'changed ' || id");
    sync_once(1);
    assert_all_but(3, "not the third");
    ck_assert_str_eq(
        db_query(target,
                 "SELECT what, COUNT(*), COUNT(DISTINCT id) FROM log GROUP BY what ORDER BY what"),
        format("i|%d|%d\nu|%d|%d", COUNT(_i), COUNT(_i), COUNT(_i) - 1, COUNT(_i) - 1));
}
END_TEST

START_TEST(text_is_converted_to_latin1_or_set_aside)
{
    prepare(COUNT(_i), "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20) CHARACTER SET latin1)",
            "");
    db_exec(source, "UPDATE t SET v = CASE id WHEN 3 THEN 'я' ELSE v || ' é€' END");
    sync_once(1);
    assert_all_but(3, "character set");
    ck_assert_str_eq(db_query(target, "SELECT HEX(RIGHT(v, 2)) FROM t WHERE id IN (1, 3)"), "E980");
}
END_TEST

START_TEST(row_beyond_the_packet_limit_is_set_aside)
{
    target = db_new_alone(MYSQL, format("--max-allowed-packet=64K --local-infile=%d", _i));
    prepare(300, "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)", "");
    db_exec(source, "UPDATE t SET v = hex(randomblob(CASE id WHEN 3 THEN 40000 WHEN 4 THEN 30000 "
                    "ELSE 500 END))");
    sync_once(1);
    assert_all_but(3, "max_allowed_packet");
}
END_TEST

START_TEST(child_may_come_before_its_parent_in_one_table)
{
    prepare(COUNT(_i),
            "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20), boss INT, FOREIGN KEY (boss) "
            "REFERENCES t (id))",
            "");
    db_exec(source,
            "ALTER TABLE t ADD boss INT; UPDATE t SET boss = CASE WHEN id < 4 THEN id + 1 WHEN id "
            "= 4 THEN %d END",
            COUNT(_i));
    sync_once(0);
    assert_same(source, target, ROWS);
}
END_TEST

START_TEST(account_with_select_insert_and_update_is_enough)
{
    prepare(COUNT(_i),
            "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20)); INSERT INTO t VALUES (2, 'old')",
            "");
    db_exec(target, "CREATE USER %s IDENTIFIED BY 'p'; GRANT SELECT, INSERT, UPDATE ON t TO %s",
            target->name, target->name);
    target->url = db_url_as(target, target->name, "p");
    configure_job(source, target, "watermark = \"none\";", "");
    sync_once(0);
    db_exec(source,
            "UPDATE t SET v = 'changed ' || id WHERE id > 2; INSERT INTO t VALUES (0, 'new')");
    sync_once(0);
    assert_same(source, target, ROWS);
}
END_TEST

START_TEST(table_without_transactions_takes_upserts)
{
    prepare(
        COUNT(_i),
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(20) UNIQUE) ENGINE=MyISAM",
        "");
    db_exec(source, "INSERT INTO t VALUES (0, 'zero'); UPDATE t SET v = 'value 2' WHERE id = 3");
    sync_once(1);
    assert_all_but(3, "Duplicate entry");
    db_exec(source, "UPDATE t SET v = 'changed ' || id");
    sync_once(0);
    assert_same(source, target, ROWS);
}
END_TEST

START_TEST(table_without_transactions_refuses_append)
{
    prepare(5, "CREATE TABLE t (id INT, v VARCHAR(20)) ENGINE=MyISAM", "mode = \"append\";");
    assert_contains(sync_once(1).err, "transaction");
    ck_assert_str_eq(db_query(target, ROWS), "");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("mysql as a target");
    TCase *tests = test_case(suite, "existing");

    tcase_add_loop_test(tests, keys_that_the_collation_confuses_are_not_merged, 0, 2);
    tcase_add_loop_test(tests, secondary_unique_index_never_redirects_a_write, 0, 2);
    tcase_add_loop_test(tests, generated_columns_are_left_to_the_server, 0, 2);
    tcase_add_loop_test(tests, triggers_see_each_change_once_and_may_refuse_a_row, 0, 2);
    tcase_add_loop_test(tests, text_is_converted_to_latin1_or_set_aside, 0, 2);
    tcase_add_loop_test(tests, row_beyond_the_packet_limit_is_set_aside, 0, 2);
    tcase_add_loop_test(tests, child_may_come_before_its_parent_in_one_table, 0, 2);
    tcase_add_loop_test(tests, account_with_select_insert_and_update_is_enough, 0, 2);
    tcase_add_loop_test(tests, table_without_transactions_takes_upserts, 0, 2);
    tcase_add_test(tests, table_without_transactions_refuses_append);
    return suite;
}
