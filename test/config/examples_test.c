// SPDX-License-Identifier: MIT
/* Runs each example in conf/examples, as its comments describe. */
#include <signal.h>

#include "test/support/scene.h"

static struct scene use_example(const char *name, struct db *src, struct db *dst)
{
    g_setenv("SOURCE_URL", src->url, TRUE);
    g_setenv("TARGET_URL", dst->url, TRUE);
    write_file("tidemark.conf", "state_dir = \"state\";\n@include \"%s/%s.conf\"\n",
               source_path("conf/examples"), name);
    return (struct scene){src, dst};
}

START_TEST(incremental)
{
    const struct scene scene = use_example("incremental", db_new(POSTGRES), db_new(MYSQL));
    const char *columns = "(Id INTEGER PRIMARY KEY, Name VARCHAR(20), LastModified TIMESTAMP NULL)";

    db_exec(scene.src,
            "CREATE TABLE InvestmentDetails %s; INSERT INTO InvestmentDetails VALUES (1, 'Ash', "
            "'2024-04-01'), (2, 'Birch', '2024-04-02')",
            columns);
    db_exec(scene.dst,
            "CREATE TABLE UpdatedInvestments %s; INSERT INTO UpdatedInvestments (Id) VALUES (1)",
            columns);
    ck_assert_str_eq(
        json_string_value(json_object_get(
            first_of(first_of(ctl_json("preview investments"), "streams"), "rows"), "name")),
        "Ash");
    assert_contains(ctl("preview investments --sql").out, "CREATE TABLE `NewInvestments`");
    ck_assert_ptr_null(db_try(scene.dst, "SELECT * FROM NewInvestments"));
    sync_once(0);
    db_exec(
        scene.src,
        "UPDATE InvestmentDetails SET Name = 'Alder', LastModified = '2024-04-03' WHERE Id = 1");
    ck_assert_uint_eq(json_array_size(json_object_get(
                          first_of(ctl_json("preview investments"), "streams"), "rows")),
                      1);
    sync_once(0);
    assert_rows(scene.dst, "SELECT Id, Name FROM NewInvestments ORDER BY Id", "1|Ash\n2|Birch");
    assert_rows(scene.dst, "SELECT Id, Name FROM UpdatedInvestments", "1|Alder");
    assert_contains(ctl("state").out, "2024-04-03 00:00:00");
    assert_exit(ctl("state clear investments --yes"), 0);
    ck_assert_ptr_null(status_text("", "watermark"));
}
END_TEST

START_TEST(mapping)
{
    const struct scene scene = use_example("mapping", db_new(MYSQL), db_new(MYSQL));

    db_exec(scene.src, "CREATE TABLE dbAccount (AccountID INT, Name TEXT, Opened DATE, Balance "
                       "DECIMAL(30, 2), BillingStreet TEXT, BillingPostalCode TEXT);"
                       "INSERT INTO dbAccount VALUES (1, 'Quay', '2024-04-02', "
                       "1234567890123456789012345678.91, 'Dock 1', '0150')");
    db_exec(scene.dst, "CREATE TABLE dbAccountNew (Balance DECIMAL(50, 2), AccountID INT PRIMARY "
                       "KEY, Name VARCHAR(40), Opened DATETIME, BillingAddress VARCHAR(80))");
    sync_once(0);
    db_exec(scene.src, "UPDATE dbAccount SET BillingStreet = 'Dock 2'");
    sync_once(0);
    assert_rows(scene.dst, "SELECT * FROM dbAccountNew",
                "1234567890123456789012345678.91|1|Quay|2024-04-02 00:00:00|Dock 2, 0150");
    assert_rows(scene.dst,
                "SELECT account_id, label, origin, copied_at > '2025-01-01' FROM account_names",
                "1|Quay|crm|1");
    assert_exit(ctl("verify"), 0);
}
END_TEST

START_TEST(scheduled_query)
{
    const struct scene scene =
        use_example("scheduled-query", db_new_alone(MYSQL, ""), db_new(MYSQL));

    db_exec(scene.src, "CREATE DATABASE demo1; CREATE TABLE demo1.SProduct2 (ProductID INT, Name "
                       "TEXT); INSERT INTO demo1.SProduct2 VALUES (1, 'bolt'), (2, 'nut')");
    daemon_start();
    assert_contains(status_text("", "next_run"), "T18:");
    assert_exit(ctl("run --wait"), 0);
    db_exec(scene.src, "INSERT INTO demo1.SProduct2 VALUES (3, 'rivet')");
    assert_exit(ctl("run --wait"), 0);
    assert_rows(scene.dst, "SELECT * FROM products ORDER BY 1", "1|bolt\n2|nut\n3|rivet");
}
END_TEST

START_TEST(snapshot)
{
    const struct scene scene = use_example("snapshot", db_new(MYSQL), db_new(POSTGRES));

    db_exec(scene.src, "CREATE TABLE stock AS SELECT g AS id, g AS amount FROM %s",
            db_series(scene.src, 150));
    db_exec(scene.dst,
            "CREATE TABLE stock_history (id int, amount int, taken timestamptz DEFAULT now())");

    struct process *daemon = daemon_start();

    wait_until(rows_written() == 100);
    process_stop(daemon, SIGTERM);
    daemon_start();
    assert_exit(ctl("run --wait"), 0);
    assert_exit(ctl("run --wait"), 0);
    assert_rows(scene.dst, "SELECT count(*), min(id), max(id) FROM stock_history GROUP BY taken",
                "100|51|150\n100|51|150\n100|51|150");
    ck_assert_uint_eq(json_array_size(json_object_get(ctl_json("history"), "runs")), 3);
}
END_TEST

START_TEST(partitions)
{
    const struct scene scene = use_example("partitions", db_new(POSTGRES), db_new(_i));
    const char *stage = _i == 0 ? "prod" : "dev";

    g_setenv("STAGE", stage, TRUE);
    db_exec(scene.src, "CREATE TABLE events (id int, kind text, secret text, day date) PARTITION "
                       "BY LIST (day); CREATE TABLE rest PARTITION OF events DEFAULT;"
                       "INSERT INTO events SELECT g, 'a', 's', date '2026-12-30' + g FROM "
                       "generate_series(1, 5) g");
    sync_once(0);
    ck_assert_ptr_null(db_try(scene.dst, "SELECT * FROM %s_events_days", stage));
    assert_exit(ctl("backfill days --from 2027-01-01 --through 2027-01-03 --replace"), 2);
    assert_exit(ctl("backfill days --from 2027-01-01 --through 2027-01-03 --replace --yes"), 0);
    db_exec(scene.src, "UPDATE events SET kind = 'b' WHERE id = 3");
    assert_exit(ctl("backfill days --from 2027-01-02 --to 2027-01-04 --replace --yes"), 0);
    assert_rows(scene.dst, format("SELECT * FROM %s_events_days ORDER BY id", stage),
                "2027-01-01|a|2\n2027-01-02|b|3\n2027-01-03|a|4");
    sweep_once(0);
    assert_rows(scene.dst, format("SELECT what FROM %s_events WHERE id = 3", stage), "b");
    assert_rows(scene.dst, format("SELECT id, what FROM %s_events_log ORDER BY 1, 2", stage),
                "1|a\n2|a\n3|a\n3|b\n4|a\n5|a");
}
END_TEST

START_TEST(shops)
{
    struct db *north = db_new(MYSQL), *south = db_new(SQLITE);
    const struct scene scene = use_example("shops", north, db_new(_i));
    const char *rows = "SELECT shop, id, v FROM orders ORDER BY shop, id";

    g_setenv("NORTH_URL", north->url, TRUE);
    g_setenv("SOUTH_URL", south->url, TRUE);
    db_exec(north, "CREATE TABLE orders (id BIGINT PRIMARY KEY, v TEXT); INSERT INTO orders VALUES "
                   "(1, 'n'), (2, 'n')");
    db_exec(south, "CREATE TABLE orders (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO orders "
                   "VALUES (1, 's'), (2, 's')");
    sync_once(0);
    db_exec(north, "DELETE FROM orders WHERE id = 2");
    sync_once(0);
    assert_rows(scene.dst, rows, "shop_north|1|n\nshop_south|1|s\nshop_south|2|s");
    assert_exit(ctl("verify"), 0);
    db_exec(scene.dst, "DROP TABLE orders");
    sync_once(0);
    assert_rows(scene.dst, rows, "shop_north|1|n\nshop_south|1|s\nshop_south|2|s");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("examples");
    TCase *tests = test_case(suite, "examples");

    tcase_add_test(tests, incremental);
    tcase_add_test(tests, mapping);
    tcase_add_test(tests, scheduled_query);
    tcase_add_test(tests, snapshot);
    tcase_add_loop_test(tests, partitions, 0, ENGINES);
    tcase_add_loop_test(tests, shops, 0, ENGINES);
    return suite;
}
