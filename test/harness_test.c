// SPDX-License-Identifier: MIT
/* Checks the parts of the harness on which other tests' verdicts rest. */
#include "test/support/harness.h"

#include <signal.h>

static struct db *through(const struct db *db, const struct proxy *proxy)
{
    struct db *session = db_session(db);

    session->port = proxy_port(proxy);
    session->url = db_url_at(db, session->port);
    return session;
}

START_TEST(sessions_give_rows_alike)
{
    struct db *db = db_new(_i);

    db_exec(db, "CREATE TABLE \"T\" (a int, b text); INSERT INTO \"T\" SELECT g, NULL FROM %s",
            db_series(db, 2));
    ck_assert_str_eq(db_query(db_session(db), "SELECT * FROM \"T\" ORDER BY a"), "1|NULL\n2|NULL");
    ck_assert_ptr_null(db_try(db, "SELECT \"absent\" FROM \"T\""));
    ck_assert_ptr_null(db_try(db_new(_i), "SELECT * FROM \"T\""));
}
END_TEST

START_TEST(own_server_stops_and_starts)
{
    struct db *db = db_new_alone(_i, "");

    db_exec(db, "CREATE TABLE t (a int)");
    server_stop(db->server);
    ck_assert_ptr_null(db_try(db, "SELECT 1"));
    server_start(db->server);
    ck_assert_str_eq(db_query(db, "SELECT count(*) FROM t"), "0");
}
END_TEST

START_TEST(proxy_loses_a_reply_but_not_its_request)
{
    struct db *db = db_new(POSTGRES);
    struct proxy *proxy = proxy_new(db->port);
    struct db *far = through(db, proxy);

    db_exec(far, "CREATE TABLE t (a int)");
    proxy_lose_reply(proxy, "INSERT", 1);
    db_exec(far, "INSERT INTO t VALUES (1)");
    db_try(far, "INSERT INTO t VALUES (2)");
    ck_assert_uint_eq(proxy_cuts(proxy), 1);
    ck_assert_str_eq(db_query(db, "SELECT DISTINCT a FROM t ORDER BY a"), "1\n2");

    proxy_set(proxy, PROXY_DOWN);
    ck_assert_ptr_null(db_try(far, "SELECT 1"));
    proxy_set(proxy, PROXY_PASS);
    db_exec(far, "SELECT 1");
    proxy_cut_after(proxy, 1000);
    db_try(far, "SELECT repeat('x', 2000)");
    ck_assert_uint_eq(proxy_cuts(proxy), 2);
}
END_TEST

START_TEST(programs_give_status_and_output)
{
    const struct outcome outcome = run("sh -c 'echo out; echo err >&2; exit 4'");

    ck_assert_int_eq(outcome.status, 4);
    ck_assert_str_eq(outcome.out, "out\n");
    ck_assert_str_eq(outcome.err, "err\n");
    ck_assert_int_eq(process_stop(process_start("sleep 1000"), SIGKILL), 128 + SIGKILL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("harness");
    TCase *tests = test_case(suite, "harness");

    tcase_add_loop_test(tests, sessions_give_rows_alike, 0, ENGINES);
    tcase_add_loop_test(tests, own_server_stops_and_starts, 0, SQLITE);
    tcase_add_test(tests, proxy_loses_a_reply_but_not_its_request);
    tcase_add_test(tests, programs_give_status_and_output);
    return suite;
}
