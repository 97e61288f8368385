// SPDX-License-Identifier: MIT
/* What is particular to odbc: URLs. The conformance suite covers the operations. */
#include <signal.h>

#include "lib/driver/url.h"
#include "test/support/drive.h"
#include "test/support/scene.h"

static const struct {
    const char *url, *hidden;
} secrets[] = {
    {"odbc:DSN=a;UID=me;PWD=s3cret", "odbc:DSN=a;UID=me"},
    {"ODBC:pwd = {s3;c}}r;et};DSN=a;", "ODBC:DSN=a"},
    {"odbc:DSN=a;Password=s3;cret;Port=1", "odbc:DSN=a;Port=1"},
    {"odbc:DSN=a;pqopt={sslmode=require password=s3cret};AccessToken=s3cret", "odbc:DSN=a"},
    {"odbc:DSN=a;PWD={s3cret;Port=1", "odbc:DSN=a"},
    {"odbc:Driver={A; B};;Database=/x/pwd;", "odbc:Driver={A; B};;Database=/x/pwd;"},
    {"sqlserver://me:s3cret@host/db", "sqlserver://me@host/db"},
    {"sqlserver://me@host/db; Password=s3cret", "sqlserver://me@host/db"},
};

START_TEST(secrets_are_taken_out_of_a_url)
{
    ck_assert_str_eq(test_own(tm_url_without_password(secrets[_i].url), g_free),
                     secrets[_i].hidden);
}
END_TEST

START_TEST(a_password_after_a_semicolon_is_refused_unseen)
{
    const struct outcome outcome =
        run("tidemarkd --once '%s://me@127.0.0.1:%d/db%s;pwd=s3cret' sqlite:t",
            _i % 2 ? "sqlserver" : "mysql", free_port(), _i / 2 ? "?sslmode=require" : "");

    ck_assert_int_eq(outcome.status, 2);
    ck_assert_ptr_null(strstr(outcome.err, "s3cret"));
}
END_TEST

START_TEST(identity_follows_the_place_only)
{
    db_new(ODBC_SQLITE);

    const char *identity = drive_identify("odbc:Driver=A 17;Server=h;Database=d;UID=me;PWD=x");

    ck_assert_str_eq(drive_identify("odbc:DATABASE={d}; server=h;Driver=A 18;Encrypt=yes"),
                     identity);
    ck_assert_str_ne(drive_identify("odbc:Driver=A;Server=h;Database=e"), identity);
    ck_assert_str_ne(drive_identify("odbc:Driver=A;Vault=1"),
                     drive_identify("odbc:Driver=A;Vault=2"));
    ck_assert_ptr_null(strstr(drive_identify("odbc:Driver=A;Vault=1;Token=s3cret"), "s3cret"));
    ck_assert_ptr_null(drive_identify("odbc:Server=h"));
    ck_assert_ptr_null(drive_identify("odbc:DSN=a;PWD=s3;cret"));
    ck_assert_ptr_null(strstr(drive_error.message, "cret"));
}
END_TEST

static const struct {
    const char *url, *message, *hint;
} absences[] = {
    {"odbc:Driver=PostgreSQL Unicode", "\"PostgreSQL Unicode\" is not installed",
     "odbc-postgresql"},
    {"odbc:Driver={SQLite}", "\"SQLite\" is not installed", "did you mean \"Lite\"?"},
    {"odbc:Driver=Other", "\"Other\" is not installed", "odbcinst -q -d"},
    {"odbc:DSN=absent", "no ODBC data source \"absent\"", "odbc.ini"},
    {"odbc:Driver=Gone", "libgone.so", "odbcinst.ini"},
    {"sqlserver://me@127.0.0.1:1/d", "no ODBC driver for SQL Server", "tdsodbc"},
};

START_TEST(missing_driver_is_named_with_its_package)
{
    db_new(ODBC_SQLITE);
    write_file("odbcinst.ini", "[Lite]\nDriver=libsqlite3odbc.so\n[Gone]\nDriver=libgone.so\n");
    g_setenv("ODBCSYSINI", test_own(g_get_current_dir(), g_free), TRUE);
    ck_assert_ptr_null(drive_try_open(absences[_i].url, TM_SOURCE));
    ck_assert_int_eq(drive_error.status, TM_FAILED);
    assert_contains(drive_error.message, absences[_i].message);
    assert_contains(drive_error.hint, absences[_i].hint);
}
END_TEST

START_TEST(password_is_used_and_shown_nowhere)
{
    static const char password[] = "s3cret+%41;}x";
    const struct scene scene = scene_new(ODBC_POSTGRES, SQLITE, 3);
    const char *user = scene.src->name;

    db_exec(scene.src, "CREATE USER %s PASSWORD '%s'; GRANT SELECT ON t TO %s", user, password,
            user);
    g_setenv("ODBCINI", test_own(g_canonicalize_filename("odbc.ini", NULL), g_free), TRUE);
    write_file("odbc.ini",
               "[shop]\nDriver=PostgreSQL Unicode\nServername=127.0.0.1\nPort=%d\nDatabase=%s\n",
               scene.src->port, scene.src->name);

    const char *url = format("odbc:DSN=shop;UID=%s;PWD={s3cret+%%41;}}x}", user);
    struct process *daemon = process_start("tidemarkd '%s' %s", url, scene.dst->url);

    wait_until(in_step(scene));
    assert_exit(run("grep -a s3cret /proc/%d/cmdline", daemon->pid), 1);
    ck_assert_ptr_null(
        strstr(run_ok("tidemarkctl --source '%s' --target %s status --json", url, scene.dst->url),
               "s3cret"));
    ck_assert_int_eq(process_stop(daemon, SIGTERM), 0);
    assert_exit(run("grep -ra s3cret . %s", daemon->log), 1);

    const char *made = run_ok("tidemarkctl init '%s' %s", url, scene.dst->url);

    assert_contains(made, format("\"odbc:DSN=shop;UID=%s\"", user));
    write_file("password", "%s\n", password);
    write_file(
        "tidemark.conf",
        "state_dir = \"state\"; connections = { src = { url = \"odbc:DSN=shop;UID=%s;PWD=wrong\";"
        " password_file = \"password\"; }; dst = { url = \"%s\"; }; }; jobs = ({ source = \"src\";"
        " table = \"t\"; targets = ({ connection = \"dst\"; table = \"u\"; }); });",
        user, scene.dst->url);
    sync_once(0);
    assert_rows(scene.dst, "SELECT id FROM u ORDER BY id", "1\n2\n3");
}
END_TEST

START_TEST(silent_server_does_not_hold_an_interrupt)
{
    const struct scene scene = scene_new(ODBC_POSTGRES, SQLITE, 3);
    struct proxy *proxy = proxy_new(scene.src->port);

    write_file("tidemark.conf",
               "state_dir = \"state\"; connections = { src = { url = \"%s\"; statement_timeout = "
               "\"2s\"; };"
               " dst = { url = \"%s\"; }; }; jobs = ({ source = \"src\"; table = \"t\"; interval = "
               "\"50ms\";"
               " targets = ({ connection = \"dst\"; }); });",
               db_url_at(scene.src, proxy_port(proxy)), scene.dst->url);

    struct process *daemon = daemon_start();

    wait_until(in_step(scene));
    proxy_set(proxy, PROXY_SILENT);
    wait_until(strstr(status_text("", "last_error") ?: "", "no answer"));
    put_row(scene.src, 4, "new");
    proxy_set(proxy, PROXY_PASS);
    proxy_cut(proxy);
    wait_until(in_step(scene));
    ck_assert_int_eq(process_stop(daemon, SIGTERM), 0);
}
END_TEST

/* Each size lies beside the end of a buffer or of a piece, and so does some character. */
START_TEST(long_values_arrive_whole)
{
    static const int sizes[] = {0,   1,   50,  51,   52,   204,   205,
                                206, 341, 342, 1843, 1844, 30000, 500000};
    struct db *source = db_new(POSTGRES), *middle = db_new(_i), *target = db_new(POSTGRES);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, s text, b bytea, after int)");
    for (int i = 0; i < (int)G_N_ELEMENTS(sizes) * 4; i++)
        db_exec(source,
                "INSERT INTO t SELECT %d, s, convert_to(s, 'UTF8') || '\\x00', 7 FROM"
                " concat(repeat('x', %d), repeat('a\U0001F600', %d)) s",
                i, i % 4, sizes[i / 4]);
    db_exec(source, "INSERT INTO t VALUES (-1, NULL, NULL, NULL), (-2, '', '', 0)");
    if (middle->engine == MYSQL)
        db_exec(middle, "ALTER DATABASE CHARACTER SET utf8mb4");
    run_ok("tidemarkd --once %s '%s'", source->url, middle->url);
    run_ok("tidemarkd --once '%s' %s", middle->url, target->url);
    assert_same(source, target, "SELECT id, md5(s), md5(b), after FROM t ORDER BY id");
}
END_TEST

START_TEST(rows_are_swept_set_aside_and_verified)
{
    const struct scene scene = scene_new(_i, _i, 6000);

    db_exec(scene.dst,
            "CREATE TABLE t (id int PRIMARY KEY, v varchar(200) CHECK (v <> 'bad'), updated_at %s)",
            db_timestamp_type(scene.dst));
    configure_job(scene.src, scene.dst, "", "deletes = \"delete\";");
    sync_once(0);
    set_rows(scene.src, "id % 7 = 0", "it''s \\ new");
    set_rows(scene.src, "id = 70", "bad");
    db_exec(scene.src, "DELETE FROM t WHERE id %% 100 = 1");
    sweep_once(1);
    assert_rows(scene.dst, "SELECT v FROM t WHERE id = 70", "old");
    assert_same(scene.src, scene.dst, "SELECT id, v FROM t WHERE id <> 70 ORDER BY id");
    ck_assert_int_eq(status_number("", "rejected"), 1);

    set_rows(scene.src, "id = 70", "good");
    db_exec(scene.src, "ALTER TABLE t ADD extra int");
    db_exec(scene.src, "UPDATE t SET extra = id");
    sweep_once(0);
    assert_same(scene.src, scene.dst, "SELECT id, v, extra FROM t ORDER BY id");
    assert_exit(ctl("verify"), 0);
    assert_exit(ctl("check"), 0);
    db_exec(scene.dst, "UPDATE t SET v = 'theirs' WHERE id = 5");
    assert_exit(ctl("verify"), 1);
}
END_TEST

/* Under another name the driver is unknown: it gets UTF-16, ODBC's catalogue, and standard SQL. */
START_TEST(a_database_needs_neither_limit_nor_savepoints)
{
    static const char *const unknown[] = {"SELECT 1 LIMIT", "SAVEPOINT", NULL};
    const struct scene scene = scene_new(ODBC_MYSQL, ODBC_MYSQL, 12000);
    struct proxy *proxy = proxy_new(scene.src->port);

    proxy_garble(proxy, unknown);
    scene.src->url = db_url_at(scene.src, proxy_port(proxy));
    scene.dst->url = db_url_at(scene.dst, proxy_port(proxy));
    configure_job(scene.src, scene.dst, "", _i ? "mode = \"replace\";" : "");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);

    db_exec(scene.dst, "ALTER TABLE t ADD CHECK (v <> 'bad')");
    set_rows(scene.src, "id < 9", "new");
    set_rows(scene.src, "id = 5", "bad");
    assert_contains(sync_once(1).err, "without savepoints");
    assert_rows(scene.dst, "SELECT v, count(*) FROM t GROUP BY v", "old|12000");
    set_rows(scene.src, "id = 5", "good");
    sync_once(0);
    assert_same(scene.src, scene.dst, ROWS);
}
END_TEST

START_TEST(unknown_driver_serves_as_source_and_target)
{
    const struct scene scene = scene_new(ODBC_POSTGRES, ODBC_POSTGRES, 6000);
    struct db *const ends[] = {scene.src, scene.dst};

    run_ok("sh -c 'ln -s /usr/lib/*/odbc/psqlodbcw.so other.so'");
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        ends[i]->url =
            format("odbc:Driver=%s/other.so%s", (char *)test_own(g_get_current_dir(), g_free),
                   strchr(ends[i]->url, ';'));
    configure_job(scene.src, scene.dst, "", "deletes = \"delete\";");
    sync_once(0);
    set_rows(scene.src, "id % 7 = 0", "\\ \u00e9 \U0001F600");
    db_exec(scene.src, "DELETE FROM t WHERE id %% 100 = 1");
    assert_contains(sweep_once(0).err, "ODBC has no way to list open transactions");
    assert_same(scene.src, scene.dst, "SELECT * FROM t ORDER BY id");
    assert_exit(ctl("verify"), 0);
}
END_TEST

START_TEST(text_survives_a_database_in_another_encoding)
{
    struct db *admin = db_new_alone(ODBC_POSTGRES, ""), *latin = db_session(admin),
              *target = db_new(SQLITE);

    db_exec(admin, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    latin->name = "latin";
    db_exec(latin,
            "CREATE TABLE t (\"\u00e9\" text PRIMARY KEY); INSERT INTO t VALUES ('\u00ff\u00df')");
    run_ok("tidemarkd --once %s %s", db_url_at(latin, latin->port), target->url);
    assert_rows(target, "SELECT \"\u00e9\" FROM t", "\u00ff\u00df");
}
END_TEST

START_TEST(target_cannot_drop_a_row_or_a_member_unnoticed)
{
    const struct scene scene = {db_new(SQLITE), db_new(_i == 0 ? ODBC_SQLITE : ODBC_POSTGRES)};
    const char *second = _i == 0 ? "{\"a\": 1}" : "{\"a\": 1, \"a\": 2}";

    db_exec(scene.src,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, '{\"a\": "
            "1}'), (2, '%s')",
            second);
    db_exec(scene.dst, "CREATE TABLE t (id int PRIMARY KEY, v %s)",
            _i == 0 ? "text UNIQUE ON CONFLICT REPLACE" : "jsonb");
    configure_job(scene.src, scene.dst, "", "");
    sync_once(1);
    assert_rows(scene.dst, ROWS, "1|{\"a\": 1}");
}
END_TEST

START_TEST(a_policy_does_not_pass_over_a_row_in_silence)
{
    struct db *db = db_new(ODBC_POSTGRES);

    db_exec(db,
            "CREATE TABLE t (id int PRIMARY KEY, v text);"
            "CREATE POLICY r ON t FOR SELECT USING (true);"
            "CREATE POLICY i ON t FOR INSERT WITH CHECK (true);"
            "CREATE POLICY u ON t FOR UPDATE USING (id = 1);"
            "CREATE USER %s PASSWORD 'secret'; GRANT ALL ON t TO %s",
            db->name, db->name);

    struct tm_conn *conn = drive_try_open(db_url_as(db, db->name, "secret"), TM_TARGET);
    const struct tm_table *table = drive_describe(conn, RELATION("t"));

    assert_ok(drive_apply(conn, TM_UPSERT, table, "1|old\n2|old"));
    db_exec(db, "ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    assert_ok(drive_apply(conn, TM_UPSERT, table, "1|new\n3|new"));
    assert_status(drive_apply(conn, TM_UPSERT, table, "1|newer\n2|newer"), TM_UNFIT);
    assert_contains(drive_error.hint, "policy");
    assert_status(drive_apply(conn, TM_DELETE, table, "1"), TM_UNFIT);
    assert_ok(drive_apply(conn, TM_DELETE, table, "4"));
    assert_rows(db, ROWS, "1|new\n2|old\n3|new");
}
END_TEST

static const struct {
    const char *type, *fits, *does_not;
} narrow_types[] = {
    {"price", "1.25", "1.005"},
    {"deadline", "2024-04-02 08:00:01", "2024-04-02 08:00:01.4"},
    {"\"char\"", "a", "abc"},
    {"name", "a", "a123456789b123456789c123456789d123456789e123456789f123456789g123456789"},
};

START_TEST(a_limit_is_seen_where_the_driver_hides_it)
{
    const struct scene scene = {db_new(SQLITE), db_new(ODBC_POSTGRES)};

    db_exec(scene.src,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT);"
            "INSERT INTO t VALUES (1, '%s'), (2, '%s')",
            narrow_types[_i].fits, narrow_types[_i].does_not);
    db_exec(scene.dst,
            "CREATE DOMAIN amount AS numeric(10,2); CREATE DOMAIN price AS amount;"
            "CREATE DOMAIN moment AS timestamp(0); CREATE DOMAIN deadline AS moment;"
            "CREATE TABLE t (id int PRIMARY KEY, v %s)",
            narrow_types[_i].type);
    configure_job(scene.src, scene.dst, "", "");
    sync_once(1);
    assert_rows(scene.dst, ROWS, format("1|%s", narrow_types[_i].fits));
}
END_TEST

START_TEST(the_settings_of_a_database_change_nothing)
{
    const struct scene scene = {db_new(ODBC_POSTGRES), db_new(ODBC_POSTGRES)};
    struct db *const ends[] = {scene.src, scene.dst};

    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        db_exec(ends[i],
                "CREATE TABLE t (id int PRIMARY KEY, v tstzrange);"
                "ALTER DATABASE %s SET TimeZone = 'Asia/Tokyo';"
                "ALTER DATABASE %s SET default_transaction_isolation = 'repeatable read'",
                ends[i]->name, ends[i]->name);
    db_exec(scene.src, "INSERT INTO t VALUES (1, '[2024-04-02 08:00+00,)')");
    db_exec(scene.dst, "ALTER TABLE t ADD zone text DEFAULT current_setting('TimeZone'),"
                       " ADD level text DEFAULT current_setting('transaction_isolation')");
    configure_job(scene.src, scene.dst, "", "");
    sync_once(0);
    assert_same(scene.src, scene.dst, "SELECT extract(epoch FROM lower(v)) FROM t");
    assert_rows(scene.dst, "SELECT zone, level FROM t", "Asia/Tokyo|read committed");
    assert_exit(ctl("verify"), 0);
}
END_TEST

/* All keys tie in the column's own order, so a page of them has no end to go on from. */
START_TEST(keys_that_only_their_index_tells_apart_are_all_read)
{
    const struct scene scene = {db_new(ODBC_SQLITE), db_new(SQLITE)};

    db_exec(scene.src,
            "CREATE TABLE t (id TEXT NOT NULL COLLATE RTRIM, v TEXT, PRIMARY KEY (id COLLATE "
            "BINARY)); INSERT INTO t SELECT printf('a%%*s', g, ''), printf('%%9000d', g) FROM %s",
            db_series(scene.src, 6000));
    configure_job(scene.src, scene.dst, "", "");
    sync_once(0);
    assert_same(scene.src, scene.dst, "SELECT length(id), trim(v) FROM t ORDER BY 1");
}
END_TEST

START_TEST(partial_index_is_no_key)
{
    struct db *db = db_new(_i);

    if (db->engine == MYSQL)
        test_skip("MySQL has no partial indexes");
    if (db->engine == SQLSERVER && strstr(db_query(db, "SELECT @@VERSION"), "Babelfish"))
        test_skip("Babelfish's catalogue does not say that an index is filtered");
    db_exec(db,
            "CREATE TABLE t (a int NOT NULL, b int); CREATE UNIQUE INDEX u ON t (a) WHERE b > 0");
    ck_assert_str_eq(drive_key(drive_describe(drive_open(db, TM_SOURCE), RELATION("t"))), "");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("odbc");
    TCase *tests = test_case(suite, "urls");

    tcase_add_loop_test(tests, secrets_are_taken_out_of_a_url, 0, (int)G_N_ELEMENTS(secrets));
    tcase_add_loop_test(tests, a_password_after_a_semicolon_is_refused_unseen, 0, 4);
    tcase_add_test(tests, identity_follows_the_place_only);
    tcase_add_loop_test(tests, missing_driver_is_named_with_its_package, 0,
                        (int)G_N_ELEMENTS(absences));
    tcase_add_test(tests, password_is_used_and_shown_nowhere);

    tests = test_case(suite, "streams");
    tcase_add_test(tests, silent_server_does_not_hold_an_interrupt);
    tcase_add_loop_test(tests, long_values_arrive_whole, ODBC_POSTGRES, ROUTES);
    tcase_add_loop_test(tests, rows_are_swept_set_aside_and_verified, ODBC_POSTGRES, ROUTES);
    tcase_add_loop_test(tests, a_database_needs_neither_limit_nor_savepoints, 0, 2);
    tcase_add_test(tests, unknown_driver_serves_as_source_and_target);
    tcase_add_test(tests, text_survives_a_database_in_another_encoding);
    tcase_add_loop_test(tests, target_cannot_drop_a_row_or_a_member_unnoticed, 0, 2);
    tcase_add_test(tests, a_policy_does_not_pass_over_a_row_in_silence);
    tcase_add_loop_test(tests, a_limit_is_seen_where_the_driver_hides_it, 0,
                        (int)G_N_ELEMENTS(narrow_types));
    tcase_add_test(tests, the_settings_of_a_database_change_nothing);
    tcase_add_test(tests, keys_that_only_their_index_tells_apart_are_all_read);
    tcase_add_loop_test(tests, partial_index_is_no_key, ODBC_POSTGRES, ROUTES);
    return suite;
}
