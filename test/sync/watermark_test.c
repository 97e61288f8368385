// SPDX-License-Identifier: MIT
/* Rows that a plain watermark would lose. Neither lookback nor sweep is allowed to hide a miss. */
#include "test/support/scene.h"

#define STRICT "sweep = \"never\"; lookback = \"0s\";"

/* Polls until the watermark, and the floor that trails it, have passed all open work. */
static void overtake(struct scene scene, int first_id)
{
    for (int id = first_id; id < first_id + 4; id++) {
        put_row(scene.src, id, "fast");
        sync_once(0);
    }
}

/* A listing that could not be proved fresh defers a late row to a later poll, and loses nothing. */
static void assert_arrives(struct scene scene)
{
    sync_once(0);
    if (scene.src->engine == MYSQL)
        wait_until(in_step(scene) || (sync_once(0), false));
    assert_same(scene.src, scene.dst, ROWS);
}

START_TEST(a_time_stamp_taken_long_before_its_commit)
{
    const struct scene scene = scene_new(_i, SQLITE, 1);
    struct db *slow = db_session(scene.src);

    configure_job(scene.src, scene.dst, STRICT, "");
    sync_once(0);
    db_exec(slow, "BEGIN");
    set_rows(slow, "id = 1", "slow");
    overtake(scene, 10);
    db_exec(slow, "COMMIT");
    assert_arrives(scene);
}
END_TEST

START_TEST(a_smaller_id_commits_after_a_larger_one)
{
    const struct scene scene = {db_new(_i), db_new(POSTGRES)};
    struct db *slow = db_session(scene.src);

    db_exec(scene.src, "CREATE TABLE t (id SERIAL PRIMARY KEY, v VARCHAR(9))");
    configure_job(scene.src, scene.dst, STRICT "watermark = \"id\";", "mode = \"append\";");
    sync_once(0);
    db_exec(slow, "BEGIN; INSERT INTO t (v) VALUES ('burnt'); ROLLBACK; BEGIN; INSERT INTO t (v) "
                  "VALUES ('slow')");
    for (int i = 0; i < 4; i++) {
        db_exec(scene.src, "INSERT INTO t (v) VALUES ('fast')");
        sync_once(0);
    }
    db_exec(slow, "COMMIT");
    assert_arrives(scene);
}
END_TEST

START_TEST(a_transaction_that_sat_idle_before_it_wrote)
{
    const struct scene scene = scene_new(POSTGRES, SQLITE, 1);
    struct db *slow = db_session(scene.src);

    configure_job(scene.src, scene.dst, STRICT, "");
    sync_once(0);
    db_exec(slow, "BEGIN");
    overtake(scene, 10);
    db_exec(slow, "INSERT INTO t VALUES (2, 'slow', now()); COMMIT");
    assert_arrives(scene);
}
END_TEST

START_TEST(a_transaction_open_during_the_first_load)
{
    const struct scene scene = scene_new(_i, SQLITE, 20000);
    struct db *slow = db_session(scene.src);

    db_exec(scene.src, _i == MYSQL ? "ANALYZE TABLE t" : "ANALYZE t");
    db_exec(slow, "BEGIN");
    put_row(slow, -1, "slow");
    configure_job(scene.src, scene.dst, STRICT, "");
    overtake(scene, 30000);
    db_exec(slow, "COMMIT");
    assert_arrives(scene);
}
END_TEST

START_TEST(ties_nulls_and_dates_from_the_future)
{
    const struct scene scene = scene_new(SOURCE_OF(_i), TARGET_OF(_i), 5);

    db_exec(scene.src,
            "INSERT INTO t VALUES (6, 'null', NULL), (7, 'future', '2091-01-01 00:00:00')");
    configure_job(scene.src, scene.dst, STRICT, "");
    sync_once(0);
    sync_once(0);
    ck_assert_str_eq(status_text("", "watermark"), "2024-04-02 08:00:00");
    db_exec(scene.src, "INSERT INTO t VALUES (0, 'tie', '2024-04-02 08:00:00'), (8, 'null', NULL); "
                       "UPDATE t SET v = 'tied' WHERE id = 5");
    put_row(scene.src, 9, "now");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
    ck_assert_int_eq(rows_written(), 11);
}
END_TEST

START_TEST(a_huge_tie_on_a_date_is_followed_without_being_read_at_every_poll)
{
    const struct scene scene = {db_new(POSTGRES), db_new(SQLITE)};

    db_exec(scene.src, "CREATE TABLE t (id int PRIMARY KEY, v text, day date); INSERT INTO t "
                       "SELECT g, 'old', current_date FROM generate_series(1, 30000) g");
    configure_job(scene.src, scene.dst, STRICT "watermark = \"day\"; interval = \"20ms\";", "");
    daemon_start();
    wait_until(rows_written() == 30000);
    db_exec(scene.src, "INSERT INTO t VALUES (0, 'tie', current_date)");
    wait_until(rows_written() == 30001);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(the_watermark_is_the_largest_number_and_keeps_every_digit)
{
    const struct scene scene = {db_new(_i), db_new(POSTGRES)};

    db_exec(scene.src, "CREATE TABLE t (id INTEGER PRIMARY KEY, v NUMERIC(20) NOT NULL); INSERT "
                       "INTO t VALUES (1, 9007199254740992), (2, 9), (3, 20)");
    configure_job(scene.src, scene.dst, STRICT "watermark = \"v\";", "mode = \"append\";");
    sync_once(0);
    sync_once(0);
    db_exec(scene.src, "INSERT INTO t VALUES (4, 9007199254740993)");
    sync_once(0);
    ck_assert_str_eq(status_text("", "watermark"), "9007199254740993");
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(microseconds_keep_rows_apart)
{
    const struct scene scene = scene_new(_i, SQLITE, 0);

    configure_job(scene.src, scene.dst, STRICT, "mode = \"append\";");
    for (int id = 7; id <= 8; id++) {
        db_exec(scene.src, "INSERT INTO t VALUES (%d, 'v', '2024-04-02 08:00:00.500%d00')", id, id);
        sync_once(0);
        sync_once(0);
    }
    assert_rows(scene.dst, ROWS, "7|v\n8|v");
}
END_TEST

START_TEST(the_first_watermark_column_that_is_not_null_counts)
{
    const struct scene scene = scene_new(_i, SQLITE, 1);

    db_exec(scene.src, "ALTER TABLE t ADD made %s", db_timestamp_type(scene.src));
    configure_job(scene.src, scene.dst, STRICT "watermark = [\"updated_at\", \"made\"];", "");
    sync_once(0);
    db_exec(scene.src, "INSERT INTO t VALUES (2, 'made', NULL, '2024-05-01 00:00:00')");
    sync_once(0);
    ck_assert_str_eq(status_text("", "watermark"), "2024-05-01 00:00:00");
    assert_rows(scene.dst, ROWS, "1|old\n2|made");
}
END_TEST

START_TEST(text_is_trusted_only_if_it_sorts_as_time)
{
    const struct scene scene = {db_new(_i), db_new(SQLITE)};

    db_exec(scene.src, "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(30)); INSERT INTO t "
                       "VALUES (1, '2018-03-08T10:00:00Z')");
    configure_job(scene.src, scene.dst, STRICT "watermark = \"v\";", "");
    sync_once(0);
    sync_once(0);
    db_exec(scene.src, "INSERT INTO t VALUES (2, '2018-03-08 10:00:01')");
    sync_once(0);
    ck_assert_str_eq(status_text("", "watermark"), "2018-03-08 10:00:01");
    db_exec(scene.src, "INSERT INTO t VALUES (3, '3/8/2018 10:00')");
    assert_contains(sync_once(0).err, "do not sort as time");
    db_exec(scene.src, "INSERT INTO t VALUES (4, '10/8/2018 10:00')");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(an_hour_that_repeats_is_left_to_lookback_and_sweep)
{
    const struct scene scene = scene_new(POSTGRES, MYSQL, 0);

    g_setenv("TZ", "Europe/Berlin", TRUE);
    db_exec(scene.src,
            "INSERT INTO t VALUES (1, 'a', '2024-03-31 02:20'), (2, 'b', '2024-10-27 02:50')");
    configure_job(scene.src, scene.dst, "", "");
    for (int i = 0; i < 3; i++)
        sync_once(0);
    db_exec(scene.src,
            "INSERT INTO t VALUES (3, 'c', '2024-10-27 02:10'), (4, 'd', '2024-10-27 02:49:30')");
    sync_once(0);
    assert_rows(scene.dst, "SELECT id FROM t ORDER BY id", "1\n2\n4");
    assert_contains(sweep_once(0).err, "backdated");
    assert_rows(
        scene.dst, "SELECT updated_at FROM t WHERE id < 4 ORDER BY id",
        "2024-03-31 02:20:00.000000\n2024-10-27 02:50:00.000000\n2024-10-27 02:10:00.000000");
}
END_TEST

START_TEST(a_column_that_is_hours_ahead_is_learnt)
{
    const struct scene scene = scene_new(POSTGRES, SQLITE, 1);

    configure_job(scene.src, scene.dst, STRICT "interval = \"1h\";", "");
    daemon_start();
    for (int id = 2; id < 8; id++) {
        db_exec(scene.src, "INSERT INTO t VALUES (%d, 'ahead', now() AT TIME ZONE 'Asia/Kolkata')",
                id);
        assert_exit(ctl("run --wait"), 0);
    }
    assert_same(scene.src, scene.dst, ROWS);
    ck_assert_str_eq(status_text("", "watermark"),
                     db_query(scene.src, "SELECT max(updated_at) FROM t"));
}
END_TEST

START_TEST(ids_and_creation_times_are_never_detected)
{
    const struct scene scene = {db_new(_i), db_new(SQLITE)};

    db_exec(scene.src,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(9), created_at %s); INSERT INTO t "
            "VALUES (1, 'a', '2024-01-01'), (2, 'a', '2024-02-01')",
            db_timestamp_type(scene.src));
    configure_job(scene.src, scene.dst, STRICT, "");
    assert_contains(sync_once(0).err, "no watermark");
    sync_once(0);
    db_exec(scene.src, "UPDATE t SET v = 'b' WHERE id = 1");
    sync_once(0);
    assert_rows(scene.dst, ROWS, "1|b\n2|a");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("watermark");
    TCase *tests = test_case(suite, "watermark");

    tcase_add_loop_test(tests, a_time_stamp_taken_long_before_its_commit, 0, SERVERS);
    tcase_add_loop_test(tests, a_smaller_id_commits_after_a_larger_one, 0, SERVERS);
    tcase_add_test(tests, a_transaction_that_sat_idle_before_it_wrote);
    tcase_add_loop_test(tests, a_transaction_open_during_the_first_load, 0, SERVERS);
    tcase_add_loop_test(tests, ties_nulls_and_dates_from_the_future, 0, PAIRS);
    tcase_add_test(tests, a_huge_tie_on_a_date_is_followed_without_being_read_at_every_poll);
    tcase_add_loop_test(tests, the_watermark_is_the_largest_number_and_keeps_every_digit, 0,
                        ENGINES);
    tcase_add_loop_test(tests, microseconds_keep_rows_apart, 0, ENGINES);
    tcase_add_loop_test(tests, the_first_watermark_column_that_is_not_null_counts, 0, ENGINES);
    tcase_add_loop_test(tests, text_is_trusted_only_if_it_sorts_as_time, 0, ENGINES);
    tcase_add_test(tests, an_hour_that_repeats_is_left_to_lookback_and_sweep);
    tcase_add_test(tests, a_column_that_is_hours_ahead_is_learnt);
    tcase_add_loop_test(tests, ids_and_creation_times_are_never_detected, 0, ENGINES);
    return suite;
}
