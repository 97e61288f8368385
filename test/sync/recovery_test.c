// SPDX-License-Identifier: MIT
/* Broken links, crashes, and a world that changes between runs. */
#include <signal.h>

#include "test/support/scene.h"

#define JOB                                                                                        \
    "jobs = ({ source = \"src\"; table = \"t\"; %s targets = ({ connection = \"dst\"; %s }); });"
#define APPEND "mode = \"append\";"

static const char *state_file(void)
{
    return json_string_value(json_object_get(first_of(ctl_json("state"), "streams"), "file"));
}

START_TEST(a_lost_reply_to_commit_doubles_nothing)
{
    const struct scene scene = scene_with(db_new(SQLITE), db_new(_i % SERVERS), false, 5);
    struct proxy *proxy = proxy_new(scene.dst->port);

    configure(scene.src->url, format("%s?sslmode=disable", db_url_at(scene.dst, proxy_port(proxy))),
              JOB, "interval = \"1h\";", _i < SERVERS ? APPEND : "mode = \"snapshot\";");
    sync_once(0);
    db_exec(scene.src, "INSERT INTO t SELECT * FROM t");
    /* The first commit of a run is that of reading the receipt. */
    proxy_lose_reply(proxy, "COMMIT", 1);
    sync_once(0);
    ck_assert_uint_eq(proxy_cuts(proxy), 1);
    assert_rows(scene.dst, "SELECT count(*), sum(id) FROM t", _i < SERVERS ? "10|30" : "15|45");
}
END_TEST

START_TEST(a_result_that_is_cut_short_deletes_nothing)
{
    const struct scene scene = scene_new(_i, SQLITE, 4000);
    struct proxy *proxy = proxy_new(scene.src->port);

    configure(db_url_at(scene.src, proxy_port(proxy)), scene.dst->url, JOB, "watermark = \"none\";",
              "deletes = \"delete\";");
    sync_once(0);
    proxy_cut_after(proxy, 70000);
    sync_once(0);
    ck_assert_uint_eq(proxy_cuts(proxy), 1);
    ck_assert_int_eq(status_number("", "rows_deleted"), 0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(a_killed_load_resumes_near_where_it_stopped)
{
    const struct scene scene = scene_new(_i, (enum engine)((_i + 1) % ENGINES), 25000);

    write_file("tidemark.conf",
               "state_dir = \"state\"; connections = { src = { url = \"%s\"; max_rows_per_second = "
               "8000; }; dst = { url = \"%s\"; }; };" JOB,
               scene.src->url, scene.dst->url, "", APPEND);

    struct process *daemon = daemon_start();

    wait_until(rows_written() >= 5000);
    process_stop(daemon, SIGKILL);

    const int64_t before = rows_written();

    configure_job(scene.src, scene.dst, "watermark = \"updated_at\";", APPEND);
    daemon = daemon_start();
    wait_until(rows_written() == 25000);
    process_stop(daemon, SIGTERM);
    assert_same(scene.src, scene.dst, ROWS);
    assert_contains(read_file(daemon->log), "loaded: ");
    ck_assert_int_le(g_ascii_strtoll(g_strrstr(read_file(daemon->log), "loaded: ") + 8, NULL, 10),
                     25000 - before);
}
END_TEST

START_TEST(nothing_is_lost_while_either_server_is_down)
{
    const struct scene scene =
        scene_with(db_new_alone(_i, ""), db_new_alone((enum engine)(1 - _i), ""), true, 1);

    configure_job(scene.src, scene.dst,
                  "interval = \"50ms\"; sweep = \"never\"; lookback = \"0s\";", APPEND);

    struct process *daemon = daemon_start();

    wait_until(in_step(scene));
    server_stop(scene.dst->server);
    put_row(scene.src, 2, "meanwhile");
    wait_until(state_is("", "retrying"));
    assert_exit(ctl("status"), 1);
    process_stop(daemon, SIGTERM);
    daemon_start();
    server_start(scene.dst->server);
    wait_until(in_step(scene));
    server_stop(scene.src->server);
    server_start(scene.src->server);
    put_row(scene.src, 3, "after");
    wait_until(in_step(scene));
    wait_until(ctl("status").status == 0);
}
END_TEST

START_TEST(a_silent_peer_hangs_nothing)
{
    const struct scene scene = scene_new(_i, SQLITE, 1);
    struct proxy *proxy = proxy_new(scene.src->port);

    write_file("tidemark.conf",
               "state_dir = \"state\"; connections = { src = { url = \"%s\"; statement_timeout = "
               "\"2s\"; }; dst = { url = \"%s\"; }; };" JOB,
               db_url_at(scene.src, proxy_port(proxy)), scene.dst->url, "interval = \"50ms\";", "");
    daemon_start();
    wait_until(in_step(scene));
    proxy_set(proxy, PROXY_SILENT);
    wait_until(state_is("", "retrying"));
    proxy_set(proxy, PROXY_PASS);
    put_row(scene.src, 2, "after");
    wait_until(in_step(scene));
}
END_TEST

START_TEST(a_dropped_target_is_made_and_filled_again)
{
    const struct scene scene = scene_new(SQLITE, _i % ENGINES, 3);

    configure_job(scene.src, scene.dst, "interval = \"50ms\";", _i < ENGINES ? "" : APPEND);
    daemon_start();
    wait_until(in_step(scene));
    db_exec(scene.dst, "DROP TABLE t");
    put_row(scene.src, 4, "new");
    wait_until(in_step(scene));
}
END_TEST

static void back_up(struct db *db)
{
    db_exec(db, "CREATE TABLE saved AS SELECT * FROM t; CREATE TABLE saved_receipts AS SELECT * "
                "FROM _tidemark_receipts");
}

static void restore(struct db *db)
{
    db_exec(db, "DELETE FROM t; INSERT INTO t SELECT * FROM saved; DELETE FROM _tidemark_receipts; "
                "INSERT INTO _tidemark_receipts SELECT * FROM saved_receipts");
}

START_TEST(a_restored_target_is_noticed)
{
    const struct scene scene = scene_new(SQLITE, _i % ENGINES, 3);

    configure_job(scene.src, scene.dst, "", _i < ENGINES ? "" : APPEND);
    sync_once(0);
    back_up(scene.dst);
    put_row(scene.src, 4, "new");
    sync_once(0);
    for (int again = 0; again < 2; again++) {
        restore(scene.dst);
        assert_contains(sync_once(_i >= ENGINES).err, "restored from a backup");
        if (_i >= ENGINES) {
            assert_exit(ctl("confirm t"), 0);
            assert_exit(ctl("verify --repair"), 0);
        }
        sync_once(0);
        assert_same(scene.src, scene.dst, ROWS);
    }
}
END_TEST

START_TEST(a_restored_state_does_not_hide_a_change_back)
{
    const struct scene scene = scene_new(SQLITE, _i, 3);

    configure_job(scene.src, scene.dst, "", "");
    sync_once(0);
    run_ok("cp -r state saved");
    db_exec(scene.src, "UPDATE t SET v = 'new'");
    sync_once(0);
    db_exec(scene.src, "UPDATE t SET v = 'old'");
    run_ok("cp -rT saved state");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(a_lost_state_costs_one_pass_or_stops_an_append)
{
    const struct scene scene = scene_new(SQLITE, _i % ENGINES, 3);

    configure_job(scene.src, scene.dst, "", _i < ENGINES ? "" : APPEND);
    sync_once(0);
    run_ok("rm -r state");
    put_row(scene.src, 4, "new");
    if (_i >= ENGINES) {
        assert_contains(sync_once(1).err, "state set");
        struct process *daemon = daemon_start();

        assert_exit(ctl("run --wait"), 1);
        assert_exit(ctl("resume"), 0);
        assert_exit(ctl("run --wait"), 1);
        process_stop(daemon, SIGTERM);
        run_ok("rm -r state");
        assert_exit(ctl("state set t 2025-01-01 --yes"), 0);
    }
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(of_two_daemons_only_one_writes)
{
    const struct scene scene = scene_new(SQLITE, _i, 3);

    configure_job(scene.src, scene.dst, "interval = \"50ms\";", "");
    daemon_start();
    wait_until(in_step(scene));
    assert_contains(sync_once(2).err, "another Tidemark process");
    run_ok("tidemarkd -c tidemark.conf --state-dir other --once");
    put_row(scene.src, 4, "new");
    wait_until(state_is("", "stopped"));
    assert_rows(scene.dst, "SELECT max(id) FROM t", "3");
    assert_exit(ctl("resume"), 0);
    wait_until(in_step(scene));
    assert_contains(run("tidemarkd -c tidemark.conf --state-dir other --once").err, "taken over");
}
END_TEST

START_TEST(a_copy_of_the_state_does_not_pass_for_this_daemon)
{
    const struct scene scene = scene_new(POSTGRES, _i, 1);

    configure_job(scene.src, scene.dst, "interval = \"50ms\";", "");
    sync_once(0);
    run_ok("cp -a state copy");

    const struct process *daemon = daemon_start();

    assert_exit(ctl("run --wait"), 0);
    kill(daemon->pid, SIGSTOP);
    put_row(scene.src, 2, "for both");
    run_ok("tidemarkd -c tidemark.conf --state-dir copy --once");
    put_row(scene.src, 3, "for the daemon");
    kill(daemon->pid, SIGCONT);
    wait_until(in_step(scene));
    assert_contains(read_file(daemon->log), "the state is older than the target");
}
END_TEST

START_TEST(a_batch_of_the_copy_is_not_taken_for_one_in_doubt)
{
    const struct scene scene = scene_new(SQLITE, POSTGRES, 1);
    struct db *holder = db_session(scene.dst);

    configure_job(scene.src, scene.dst, "interval = \"50ms\"; watermark = \"none\";", "");
    sync_once(0);
    run_ok("cp -a state copy");

    struct process *daemon = daemon_start();

    assert_exit(ctl("run --wait"), 0);
    db_exec(holder, "BEGIN; LOCK TABLE t");
    db_exec(scene.src, "UPDATE t SET v = 'mine'");
    wait_until(db_gives(scene.dst,
                        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                        "AND wait_event_type = 'Lock'",
                        "1"));
    process_stop(daemon, SIGKILL);
    db_exec(holder, "ROLLBACK");
    db_exec(scene.src, "UPDATE t SET v = 'theirs'");
    run_ok("tidemarkd -c tidemark.conf --state-dir copy --once");
    db_exec(scene.src, "UPDATE t SET v = 'mine'");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(other_settings_do_not_inherit_a_position)
{
    const struct scene scene = scene_new(_i, SQLITE, 3);

    put_row(scene.src, 4, "new");
    configure_job(scene.src, scene.dst, "where = \"id > 2\";", "");
    sync_once(0);
    sync_once(0);
    configure_job(scene.src, scene.dst,
                  "name = \"renamed\"; where = \"id > 2\"; interval = \"5s\";", "");
    sync_once(0);
    ck_assert_int_eq(rows_written(), 2);
    configure_job(scene.src, scene.dst, "", "");
    sync_once(0);
    ck_assert_int_eq(rows_written(), 4);
    configure_job(scene.src, scene.dst, "",
                  "columns = (\"*\", { to = \"v\"; value = \"same\"; });");
    sync_once(0);
    assert_rows(scene.dst, ROWS, "1|same\n2|same\n3|same\n4|same");
    configure_job(scene.src, scene.dst, "watermark = \"id\";", "");
    sync_once(0);
    ck_assert_str_eq(status_text("", "watermark"), "4");
    assert_same(scene.src, scene.dst, ROWS);
    configure_job(scene.src, scene.dst, "key = \"v\";", APPEND);
    assert_contains(sync_once(1).err, "identified in another way");
}
END_TEST

START_TEST(a_damaged_or_newer_state_is_reported_and_left_alone)
{
    static const char *const harms[][2] = {
        {"truncate -s 0 %s", "damaged"},
        {"truncate -s 12288 %s", "damaged"},
        {"dd if=/dev/zero of=%s bs=4096 count=2 conv=notrunc", "damaged"},
        {"env LC_ALL=C sed -i s/format1/format2/g %s", "newer version"},
    };
    const struct scene scene = scene_new(SQLITE, SQLITE, 3);

    configure_job(scene.src, scene.dst, "", APPEND);
    sync_once(0);

    const char *file = state_file();

    run_ok(harms[_i][0], file);
    run_ok("cp %s harmed", file);
    assert_contains(sync_once(1).err, harms[_i][1]);
    run_ok("cmp %s harmed", file);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(a_full_disk_doubles_nothing)
{
    const struct scene scene = scene_with(db_new(POSTGRES), db_new(_i), false, 30000);
    g_autofree char *daemon = g_find_program_in_path("tidemarkd");

    configure_job(scene.src, scene.dst, "", APPEND);
    for (int limit = 600000; limit <= 1800000; limit += 600000)
        assert_contains(run("prlimit --fsize=%d %s -c tidemark.conf --once", limit, daemon).err,
                        "has free space");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(readers_of_a_replaced_table_never_see_a_part)
{
    const struct scene scene = scene_new(SQLITE, _i, 40000);

    configure_job(scene.src, scene.dst, "", "mode = \"replace\";");
    sync_once(0);
    db_exec(scene.src, "UPDATE t SET v = 'new'");
    daemon_start();
    for (const char *seen = ""; !g_str_equal(seen, "40000|new|new");) {
        seen = db_query(scene.dst, "SELECT count(*), min(v), max(v) FROM t");
        ck_assert_msg(g_str_equal(seen, "40000|old|old") || g_str_equal(seen, "40000|new|new"),
                      "saw %s", seen);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recovery");
    TCase *tests = test_case(suite, "recovery");

    tcase_add_loop_test(tests, a_lost_reply_to_commit_doubles_nothing, 0, 2 * SERVERS);
    tcase_add_loop_test(tests, a_result_that_is_cut_short_deletes_nothing, 0, SERVERS);
    tcase_add_loop_test(tests, a_killed_load_resumes_near_where_it_stopped, 0, ENGINES);
    tcase_add_loop_test(tests, nothing_is_lost_while_either_server_is_down, 0, SERVERS);
    tcase_add_loop_test(tests, a_silent_peer_hangs_nothing, 0, SERVERS);
    tcase_add_loop_test(tests, a_dropped_target_is_made_and_filled_again, 0, 2 * ENGINES);
    tcase_add_loop_test(tests, a_restored_target_is_noticed, 0, 2 * ENGINES);
    tcase_add_loop_test(tests, a_restored_state_does_not_hide_a_change_back, 0, ENGINES);
    tcase_add_loop_test(tests, a_lost_state_costs_one_pass_or_stops_an_append, 0, 2 * ENGINES);
    tcase_add_loop_test(tests, of_two_daemons_only_one_writes, 0, ENGINES);
    tcase_add_loop_test(tests, a_copy_of_the_state_does_not_pass_for_this_daemon, 0, ENGINES);
    tcase_add_test(tests, a_batch_of_the_copy_is_not_taken_for_one_in_doubt);
    tcase_add_loop_test(tests, other_settings_do_not_inherit_a_position, 0, ENGINES);
    tcase_add_loop_test(tests, a_damaged_or_newer_state_is_reported_and_left_alone, 0, 4);
    tcase_add_loop_test(tests, a_full_disk_doubles_nothing, 0, SERVERS);
    tcase_add_loop_test(tests, readers_of_a_replaced_table_never_see_a_part, 0, SERVERS);
    return suite;
}
