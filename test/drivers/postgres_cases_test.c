// SPDX-License-Identifier: MIT
/* Whole runs from PostgreSQL: its table features, transactions, standbys and poolers. */
#include <unistd.h>

#include "test/drivers/postgres_helpers.h"
#include "test/support/engine.h"

static void configure_tables(const char *source, const char *target, const char *tables,
                             const char *job_keys)
{
    configure(source, target,
              "jobs = ({ name = \"j\"; source = \"src\"; tables = [%s]; %s"
              "targets = ({ connection = \"dst\"; }); });",
              tables, job_keys);
}

/* Keys and tables */

START_TEST(a_target_with_no_index_gets_no_second_row)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, rev int); INSERT INTO t VALUES (1, 1)");
    db_exec(target, "CREATE TABLE t (id int, rev int)");
    configure_job(source, target, BY_REV, "");
    sync_once(0);
    db_exec(source, "UPDATE t SET rev = 2");
    sync_once(0);
    ck_assert_str_eq(db_query(target, ALL_ROWS), "1|2");
    assert_contains(ctl("check").out, "INDEX");
}
END_TEST

START_TEST(a_child_listed_first_arrives_and_outlives_its_parents_update)
{
    static const char tables[] =
        "CREATE TABLE parent (id int PRIMARY KEY, rev int); CREATE TABLE child "
        "(id int PRIMARY KEY, p int REFERENCES parent ON DELETE CASCADE, rev int)";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "%s; INSERT INTO parent VALUES (1, 1); INSERT INTO child VALUES (1, 1, 1)",
            tables);
    db_exec(target, tables);
    configure_tables(source->url, target->url, "\"child\", \"parent\"", BY_REV);
    sync_once(0);
    db_exec(source, "UPDATE parent SET rev = 2");
    sync_once(0);
    ck_assert_str_eq(db_query(target, "SELECT * FROM parent, child"), "1|2|1|1|1");
}
END_TEST

START_TEST(a_deferred_constraint_sets_aside_only_the_row_that_breaks_it)
{
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, up int); INSERT INTO t VALUES (1, NULL), "
                    "(2, 1), (3, 99), (4, 2)");
    db_exec(target, "CREATE TABLE t (id int PRIMARY KEY, up int REFERENCES t INITIALLY DEFERRED)");
    configure_job(source, target, "", "");
    sync_once(1);
    ck_assert_str_eq(ids(target), "1\n2\n4");
    db_exec(source, "INSERT INTO t VALUES (99, 4)");
    sync_once(0);
    assert_same(source, target, ALL_ROWS);
}
END_TEST

START_TEST(partitions_are_copied_once_and_views_are_found)
{
    static const char tables[] = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);"
                                 "CREATE TABLE t_lo PARTITION OF t FOR VALUES FROM (0) TO (1000)";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "%s; CREATE VIEW v AS SELECT id FROM t; INSERT INTO t SELECT g FROM %s", tables,
            db_series(source, 500));
    db_exec(target, tables);
    configure_tables(source->url, target->url, "\"t*\", \"v\"", BY_ID "key = [\"id\"];");
    sync_once(0);
    ck_assert_uint_eq(json_array_size(json_object_get(ctl_json("status"), "streams")), 2);
    assert_same(source, target, "SELECT * FROM t_lo ORDER BY id");
    assert_same(source, target, "SELECT * FROM v ORDER BY id");

    db_exec(source, "CREATE TABLE t_hi PARTITION OF t DEFAULT; INSERT INTO t VALUES (600), (5000)");
    sync_once(1);
    assert_contains(ctl("rejects").out, "no partition");
    assert_same(source, target, "SELECT * FROM t_lo ORDER BY id");
}
END_TEST

START_TEST(a_column_added_or_widened_while_running_follows)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, s varchar(3));"
                    "INSERT INTO t VALUES (1, 'abc')");
    configure_job(source, target, BY_ID "interval = \"100ms\";", "");
    daemon_start();
    wait_until(db_gives(target, ALL_ROWS, "1|abc"));
    db_exec(source, "ALTER TABLE t ADD extra int NOT NULL DEFAULT 6, ALTER s TYPE varchar(20);"
                    "INSERT INTO t VALUES (2, 'abcdefgh', 7)");
    wait_until(db_gives(target, ALL_ROWS, "1|abc|6\n2|abcdefgh|7"));
}
END_TEST

/* The second is more than one batch. */
START_TEST(rows_that_come_with_their_column_are_appended_whole)
{
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);
    struct db *migration = db_session(source);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)");
    configure_job(source, target, BY_ID, "mode = \"append\";");
    sync_once(0);
    db_exec(migration,
            "BEGIN; ALTER TABLE t ADD extra int; INSERT INTO t SELECT g, -g FROM "
            "generate_series(1, %d) g",
            _i ? 100000 : 1);

    struct process *once = process_start("tidemarkd -c tidemark.conf --once");

    wait_until(db_gives(source,
                        "SELECT granted FROM pg_locks WHERE relation = 't'::regclass AND "
                        "mode = 'AccessShareLock' AND NOT granted",
                        "f"));
    db_exec(migration, "COMMIT");
    ck_assert_int_eq(process_stop(once, 0), 0);
    assert_same(source, target, ALL_ROWS);
}
END_TEST

START_TEST(identities_generated_columns_and_defaults_of_a_target_work_on)
{
    static const char columns[] = "id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, rev int, "
                                  "twice int GENERATED ALWAYS AS (rev * 2) STORED, tags int[]";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "CREATE TABLE t (%s); INSERT INTO t (rev, tags) SELECT g, '{1}' FROM %s",
            columns, db_series(source, 500));
    db_exec(target,
            "CREATE TABLE t (zone text NOT NULL DEFAULT current_setting('TimeZone'), %s);"
            "ALTER DATABASE %s SET timezone = 'Asia/Tokyo'",
            columns, target->name);
    configure_job(source, target, BY_REV, "");
    sync_once(0);
    db_exec(source, "UPDATE t SET rev = 1000 WHERE id = 1");
    sync_once(0);
    assert_same(source, target, "SELECT id, rev, twice, tags FROM t ORDER BY id");
    ck_assert_str_eq(db_query(target, "SELECT DISTINCT zone FROM t"), "Asia/Tokyo");
    ck_assert_str_eq(db_query(target, "INSERT INTO t DEFAULT VALUES RETURNING id"), "501");
}
END_TEST

START_TEST(triggers_fire_once_for_each_change_and_may_refuse_a_row)
{
    static const char table[] = "CREATE TABLE t (id int PRIMARY KEY, rev int)";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "%s; INSERT INTO t SELECT g, 1 FROM %s", table, db_series(source, 500));
    db_exec(target,
            "%s; CREATE TABLE audit (op text, id int); CREATE FUNCTION f() RETURNS trigger "
            "LANGUAGE plpgsql AS $$BEGIN IF NEW.id = 13 THEN RAISE 'unlucky'; END IF; "
            "INSERT INTO audit VALUES (TG_OP, NEW.id); RETURN NEW; END$$;"
            "CREATE TRIGGER g BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()",
            table);
    configure_job(source, target, BY_REV, "");
    sync_once(1);
    assert_contains(ctl("rejects").out, "unlucky");
    db_exec(source, "UPDATE t SET rev = 2 WHERE id = 7");
    sync_once(1);
    assert_same(source, target, "SELECT * FROM t WHERE id <> 13 ORDER BY id");
    ck_assert_str_eq(
        db_query(target, "SELECT op, count(*), max(id) FROM audit GROUP BY 1 ORDER BY 1"),
        "INSERT|499|500\nUPDATE|1|7");
}
END_TEST

START_TEST(a_policy_does_not_leave_replaced_rows_beside_the_new)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i ? ODBC_POSTGRES : POSTGRES);

    db_exec(source, "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)");
    db_exec(target,
            "CREATE TABLE t (id int); INSERT INTO t VALUES (1);"
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY r ON t FOR SELECT USING (true);"
            "CREATE POLICY i ON t FOR INSERT WITH CHECK (true); CREATE USER %s PASSWORD 'secret';"
            "GRANT ALL ON t TO %s; GRANT ALL ON SCHEMA public TO %s",
            target->name, target->name, target->name);
    target->url = db_url_as(target, target->name, "secret");
    configure_job(source, target, "", "mode = \"replace\";");
    assert_contains(sync_once(1).err, "add a policy for UPDATE and DELETE");
    ck_assert_str_eq(db_query(target, "TABLE t"), "1");
    db_exec(target, "CREATE POLICY d ON t FOR DELETE USING (true)");
    sync_once(0);
    assert_same(source, target, "TABLE t ORDER BY id");
}
END_TEST

START_TEST(accounts_with_the_least_privileges_suffice)
{
    static const char table[] = "CREATE TABLE t (id serial PRIMARY KEY, rev int)";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);
    const char *user = source->name;

    db_exec(source, "CREATE ROLE %s LOGIN PASSWORD 'p'; %s; GRANT SELECT ON t TO %s", user, table,
            user);
    db_exec(target,
            "%s; GRANT SELECT, INSERT, UPDATE ON t TO %s; REVOKE TEMP ON DATABASE %s FROM public;"
            "REVOKE CREATE ON SCHEMA public FROM public",
            table, user, target->name);
    configure_tables(db_url_as(source, user, "p"), db_url_as(target, user, "p"), "\"t\"", BY_REV);
    for (int rev = 1; rev <= 2; rev++) {
        db_exec(source, "UPDATE t SET rev = %d; INSERT INTO t (rev) SELECT %d FROM %s", rev, rev,
                db_series(source, 500));
        sync_once(0);
        assert_same(source, target, ALL_ROWS);
    }
}
END_TEST

START_TEST(the_right_to_create_in_one_schema_suffices)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i ? ODBC_POSTGRES : POSTGRES);
    const char *user = source->name;

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    db_exec(target, "CREATE ROLE %s LOGIN PASSWORD 'p'; CREATE SCHEMA raw AUTHORIZATION %s", user,
            user);
    configure(source->url, db_url_as(target, user, "p"),
              "jobs = ({ source = \"src\"; table = \"t\"; targets = ({ connection = \"dst\"; "
              "table = \"raw.t\"; mode = \"append\"; }); });");
    sync_once(0);
    ck_assert_str_eq(db_query(target, "SELECT id FROM raw.t"), "1");
}
END_TEST

/* Running */

START_TEST(a_prepared_transaction_that_commits_late_arrives)
{
    struct db *source = db_new(POSTGRES), *target = db_new(SQLITE), *slow = db_session(source);

    db_exec(source, "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES");
    configure_job(source, target, BY_ID HORIZON_ONLY, "");
    sync_once(0);
    db_exec(slow, "BEGIN; INSERT INTO t DEFAULT VALUES");
    for (int i = 0; i < 6; i++) {
        if (i == 3)
            db_exec(slow, "PREPARE TRANSACTION '%s'", source->name);
        db_exec(source, "INSERT INTO t DEFAULT VALUES");
        sync_once(0);
    }
    ck_assert_str_eq(ids(target), "1\n3\n4\n5\n6\n7\n8");
    db_exec(source, "COMMIT PREPARED '%s'", source->name);
    sync_once(0);
    assert_same(source, target, ALL_ROWS);
}
END_TEST

static int64_t peak_kb(pid_t pid)
{
    const char *status = read_file(format("/proc/%d/status", pid));

    assert_contains(status, "VmHWM:");
    return g_ascii_strtoll(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10);
}

START_TEST(memory_does_not_follow_the_size_of_the_table)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    test_skip("a sanitizer's own memory hides the daemon's");
#endif
    struct db *source = db_new(POSTGRES), *target = db_new(SQLITE);

    db_exec(source,
            "CREATE TABLE t (id int PRIMARY KEY, s text);"
            "INSERT INTO t SELECT g, repeat('m', 500000) || g FROM %s",
            db_series(source, 400));
    configure_job(source, target, BY_ID, "");

    const struct process *daemon = daemon_start();

    wait_until(status_number("", "rows_written") == 400);
    ck_assert_int_lt(peak_kb(daemon->pid), 100000);
    assert_same(source, target, "SELECT id, length(s), substr(s, 499999) FROM t ORDER BY id");
}
END_TEST

START_TEST(no_transaction_stays_open_between_polls)
{
    struct db *source = db_new(POSTGRES), *target = db_new(SQLITE);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, ts timestamptz DEFAULT now());"
                    "INSERT INTO t VALUES (1)");
    configure_job(source, target, "watermark = \"ts\"; interval = \"1h\";", "");
    daemon_start();
    ck_assert_int_eq(ctl("run --wait").status, 0);
    wait_until(db_gives(source,
                        "SELECT DISTINCT state FROM pg_stat_activity WHERE datname = "
                        "current_database() AND application_name = 'tidemark source'",
                        "idle"));
    db_exec(source, "BEGIN; LOCK t NOWAIT; ALTER TABLE t ADD x int; INSERT INTO t VALUES (2); END");
    ck_assert_int_eq(ctl("run --wait").status, 0);
    ck_assert_str_eq(ids(target), "1\n2");
}
END_TEST

/* The copy is taken as after a crash, and finds the rest by streaming. */
static struct db *standby_of(struct db *primary, const char *arguments)
{
    struct db *standby =
        db_new_alone(POSTGRES, format("-c primary_conninfo=%s %s", primary->url, arguments));
    const char *folder = standby->server->folder;

    server_stop(standby->server);
    server_stop(primary->server);
    run_ok("rm -r %s/data", folder);
    run_ok("cp -a %s/data %s", primary->server->folder, folder);
    run_ok("cp -a %s/data/PG_VERSION %s/data/standby.signal", folder, folder);
    server_start(primary->server);
    server_start(standby->server);
    standby->name = primary->name;
    standby->url = db_url_at(standby, standby->port);
    return standby;
}

START_TEST(a_read_that_a_standby_cancels_is_taken_up_again)
{
    struct db *primary = db_new_alone(POSTGRES, ""), *target = db_new(POSTGRES);
    struct db *standby = standby_of(primary, "-c max_standby_streaming_delay=0");

    /* The read stops half way, for as long as a session of the standby holds this lock. */
    db_exec(primary,
            "CREATE TABLE base (id int PRIMARY KEY, v int); INSERT INTO base SELECT g, 0 FROM %s;"
            "CREATE VIEW t AS SELECT id, v, CASE WHEN id = 3000 THEN "
            "pg_advisory_xact_lock_shared(1)::text END AS gate FROM base",
            db_series(primary, 5000));
    wait_until(db_gives(standby, "SELECT count(*) FROM base", "5000"));
    db_exec(standby, "SELECT pg_advisory_lock(1)");
    configure_job(standby, target, BY_ID "key = [\"id\"]; interval = \"100ms\";", "");

    const struct process *daemon = daemon_start();

    wait_until(db_gives(standby, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted", "t"));
    db_exec(primary, "BEGIN; LOCK base; INSERT INTO base VALUES (5001, 1); COMMIT");
    wait_until(strstr(read_file(daemon->log), "conflict with recovery"));
    db_try(standby, "SELECT pg_advisory_unlock_all()");
    wait_until(db_gives(target, "SELECT count(*) FROM t", "5001"));
    assert_same(primary, target, ALL_ROWS);
    assert_contains(ctl("check").out, "standby");
}
END_TEST

/* Each transaction gets a session that was reset, so whatever relies on the one before fails. */
static int start_pooler(struct db *db)
{
    const int port = free_port();
    g_autofree char *found = g_find_program_in_path("pgbouncer");

    db_exec(db, "CREATE ROLE %s LOGIN SUPERUSER PASSWORD 'p'", db->name);
    write_file("users", "\"%s\" \"p\"\n", db->name);
    write_file("pgbouncer.ini",
               "[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
               "listen_port = %d\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
               "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
               "server_reset_query_always = 1\n%s",
               db->port, port, geteuid() == 0 ? "user = nobody\n" : "");

    const struct process *pooler =
        process_start("%s pgbouncer.ini", found ? found : "/usr/sbin/pgbouncer");

    wait_until(strstr(read_file(pooler->log), "process up"));
    return port;
}

START_TEST(both_ends_work_through_a_pooler_in_transaction_mode)
{
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES), *slow = db_session(source);
    const char *pooled =
        format("postgresql://%s:p@127.0.0.1:%d/", source->name, start_pooler(source));

    db_exec(source,
            "CREATE TABLE t (id int PRIMARY KEY, ts timestamptz DEFAULT now());"
            "INSERT INTO t SELECT g FROM %s; CREATE TABLE u (LIKE t INCLUDING ALL, span tstzrange);"
            "INSERT INTO u SELECT *, tstzrange(ts, NULL) FROM t",
            db_series(source, 5000));
    give_odd_settings(source);
    configure_tables(format("%s%s", pooled, source->name), format("%s%s", pooled, target->name),
                     "\"t\", \"u\"", "watermark = \"ts\";" HORIZON_ONLY);
    sync_once(0);
    db_exec(slow, "BEGIN; UPDATE t SET ts = now() WHERE id = 1");
    for (int i = 0; i < 3; i++) {
        db_exec(source, "UPDATE t SET ts = now() WHERE id > 4000; UPDATE u SET ts = now()");
        sync_once(0);
    }
    db_exec(slow, "COMMIT");
    sync_once(0);
    assert_same(source, target, ALL_ROWS);
    assert_same(source, target, "SELECT * FROM u ORDER BY id");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("postgres cases");
    TCase *tables = test_case(suite, "tables");
    TCase *running = test_case(suite, "running");

    tcase_add_loop_test(tables, a_target_with_no_index_gets_no_second_row, 0, SQLITE);
    tcase_add_test(tables, a_child_listed_first_arrives_and_outlives_its_parents_update);
    tcase_add_test(tables, a_deferred_constraint_sets_aside_only_the_row_that_breaks_it);
    tcase_add_test(tables, partitions_are_copied_once_and_views_are_found);
    tcase_add_loop_test(tables, a_column_added_or_widened_while_running_follows, 0, SQLITE);
    tcase_add_loop_test(tables, rows_that_come_with_their_column_are_appended_whole, 0, 2);
    tcase_add_test(tables, identities_generated_columns_and_defaults_of_a_target_work_on);
    tcase_add_test(tables, triggers_fire_once_for_each_change_and_may_refuse_a_row);
    tcase_add_loop_test(tables, a_policy_does_not_leave_replaced_rows_beside_the_new, 0, 2);
    tcase_add_test(tables, accounts_with_the_least_privileges_suffice);
    tcase_add_loop_test(tables, the_right_to_create_in_one_schema_suffices, 0, 2);
    tcase_add_test(running, a_prepared_transaction_that_commits_late_arrives);
    tcase_add_test(running, memory_does_not_follow_the_size_of_the_table);
    tcase_add_test(running, no_transaction_stays_open_between_polls);
    tcase_add_test(running, a_read_that_a_standby_cancels_is_taken_up_again);
    tcase_add_test(running, both_ends_work_through_a_pooler_in_transaction_mode);
    return suite;
}
