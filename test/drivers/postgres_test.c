// SPDX-License-Identifier: MIT
/* What is particular to the PostgreSQL driver, through its table of operations. */
#include <glib/gstdio.h>
#include <pthread.h>
#include <unistd.h>

#include "drivers/registry.h"
#include "lib/sql/sql.h"
#include "lib/value/datetime.h"
#include "test/support/engine.h"

static const struct tm_driver *const driver = &tm_postgres_driver;
static struct tm_error error;

#define assert_status(call, wanted)                                                                \
    do {                                                                                           \
        const enum tm_status got = (call);                                                         \
        ck_assert_msg(got == (wanted), "status %d, not %s: %s", got, #wanted, error.message);      \
    } while (0)
#define assert_ok(call) assert_status(call, TM_OK)

static void close_conn(void *conn)
{
    driver->close(conn);
}

static void free_table(void *table)
{
    tm_table_free(table);
}

static enum tm_status try_endpoint(const struct tm_endpoint *endpoint)
{
    struct tm_conn *conn = NULL;
    const enum tm_status status = driver->open(endpoint, TM_SOURCE, &conn, &error);

    if (status == TM_OK)
        driver->close(conn);
    return status;
}

static enum tm_status try_url(const char *url)
{
    return try_endpoint(&(struct tm_endpoint){.url = (char *)url});
}

static struct tm_conn *open_url(const char *url, enum tm_role role)
{
    struct tm_conn *conn = NULL;

    assert_ok(driver->open(&(struct tm_endpoint){.url = (char *)url}, role, &conn, &error));
    test_own(conn, close_conn);
    return conn;
}

/* An account with no rights, named after the database since roles belong to the whole server. */
static const char *plain_account(struct db *db)
{
    db_exec(db, "CREATE ROLE %s LOGIN PASSWORD 'plain-secret'", db->name);
    return db_url_as(db, db->name, "plain-secret");
}

static struct tm_table *describe(struct tm_conn *conn, const char *name)
{
    struct tm_table *table = NULL;

    assert_ok(driver->describe(conn, &(struct tm_relation){.name = (char *)name}, &table, &error));
    test_own(table, free_table);
    return table;
}

static const struct tm_column **columns_of(const struct tm_table *table)
{
    const struct tm_column **columns = g_new(const struct tm_column *, table->columns->len);

    for (size_t i = 0; i < table->columns->len; i++)
        columns[i] = tm_table_column(table, i);
    test_own(columns, g_free);
    return columns;
}

static enum tm_status read_table(struct tm_conn *conn, const struct tm_table *table,
                                 struct tm_batch *rows)
{
    const struct tm_column **columns = columns_of(table);
    g_autoptr(GString) sql = g_string_new(NULL);

    tm_sql_select(sql, conn->dialect, &table->relation, columns, NULL, table->columns->len);
    return tm_sql_read_all(conn,
                           &(struct tm_read){sql->str, columns, table->columns->len, false, false},
                           rows, &error);
}

/* Writes the rows of table `from` to `to`, whose first column is the key, in one transaction. */
static enum tm_status write_from(struct tm_conn *conn, const char *from, enum tm_action action,
                                 const struct tm_table *to)
{
    TM_AUTO_BATCH rows = tm_batch_new();

    assert_ok(read_table(conn, describe(conn, from), &rows));
    assert_ok(driver->begin(conn, &error));

    const size_t count = action == TM_DELETE ? 1 : to->columns->len;
    const enum tm_status status = driver->write(
        conn,
        &(struct tm_write){action, to, columns_of(to), count, 1, .rows = tm_batch_rows(&rows)},
        &error);

    assert_ok((status == TM_OK ? driver->commit : driver->rollback)(conn, &error));
    return status;
}

static void free_array(void *array)
{
    g_array_unref(array);
}

static struct tm_listing list_work(struct tm_conn *conn)
{
    struct tm_listing listing = {.work = g_array_new(FALSE, FALSE, sizeof(struct tm_work))};

    test_own(listing.work, free_array);
    assert_ok(driver->list_work(conn, &listing, &error));
    return listing;
}

static struct tm_work only_work(struct tm_conn *conn)
{
    const struct tm_listing listing = list_work(conn);

    ck_assert_uint_eq(listing.work->len, 1);
    return g_array_index(listing.work, struct tm_work, 0);
}

START_TEST(lists_a_transaction_before_it_writes_to_an_account_with_no_rights)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(plain_account(db), TM_SOURCE);

    ck_assert_uint_eq(list_work(conn).work->len, 0);
    db_exec(db, "BEGIN");

    const struct tm_work first = only_work(conn);

    ck_assert_str_eq(first.owner, db_query(db, "SELECT pg_backend_pid()"));
    ck_assert_int_eq(first.began_us, 0);
    db_exec(db, "CREATE TABLE t (id int)");

    const struct tm_work writing = only_work(conn);

    ck_assert_str_eq(writing.id, first.id);
    db_exec(db, "COMMIT; BEGIN");

    const struct tm_work next = only_work(conn);

    ck_assert_str_eq(next.owner, first.owner);
    ck_assert_str_ne(next.id, first.id);
    db_exec(db, "COMMIT");
    ck_assert_uint_eq(list_work(conn).work->len, 0);
}
END_TEST

START_TEST(gives_the_start_of_work_the_clock_and_the_zone)
{
    struct db *db = db_new(POSTGRES);

    db_exec(db, "ALTER DATABASE %s SET timezone = 'Asia/Kolkata'", db->name);

    struct tm_conn *conn = open_url(db->url, TM_SOURCE);
    const char *began = db_query(
        db, "BEGIN; SELECT (extract(epoch FROM now() - '2000-01-01 00:00Z') * 1000000)::int8");
    const struct tm_listing listing = list_work(conn);

    ck_assert_str_eq(format("%" G_GINT64_FORMAT, only_work(conn).began_us), began);
    ck_assert_int_ge(listing.now_us, only_work(conn).began_us);
    ck_assert_int_le(listing.now_us, g_get_real_time() - TM_EPOCH_US);
    ck_assert_int_eq(listing.zone_us, TM_SECOND_US * 330 * 60);
    ck_assert_ptr_null(listing.blind);
}
END_TEST

START_TEST(lists_prepared_transactions_but_no_other_database_or_source)
{
    struct db *db = db_new(POSTGRES), *other = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_SOURCE), *sibling = open_url(db->url, TM_SOURCE);

    db_exec(other, "BEGIN; PREPARE TRANSACTION '%s'; BEGIN", other->name);
    assert_ok(driver->begin(sibling, &error));
    assert_ok(driver->execute(sibling, "SELECT 1", NULL, &error));
    ck_assert_uint_eq(list_work(conn).work->len, 0);
    db_exec(db, "BEGIN; PREPARE TRANSACTION '%s'", db->name);

    const struct tm_work work = only_work(conn);

    ck_assert_str_eq(work.owner, "");
    db_exec(db, "COMMIT PREPARED '%s'", db->name);
    ck_assert_uint_eq(list_work(conn).work->len, 0);
    db_exec(other, "ROLLBACK");
    db_exec(other, "ROLLBACK PREPARED '%s'", other->name);
}
END_TEST

START_TEST(a_source_cannot_write)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_SOURCE);
    TM_AUTO_BATCH rows = tm_batch_new();

    db_exec(db, "CREATE TABLE t (id int); CREATE FUNCTION f() RETURNS int LANGUAGE sql AS "
                "'INSERT INTO t VALUES (1) RETURNING id'; CREATE VIEW v AS SELECT f()");
    assert_status(driver->execute(conn, "INSERT INTO t VALUES (2)", NULL, &error), TM_FAILED);
    assert_contains(error.message, "read-only");
    assert_status(read_table(conn, describe(conn, "v"), &rows), TM_FAILED);
    assert_contains(error.message, "read-only");
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "");
    ck_assert_str_eq(db_query(db,
                              "SELECT state FROM pg_stat_activity WHERE datname = '%s' AND "
                              "application_name = 'tidemark source'",
                              db->name),
                     "idle");
}
END_TEST

static void make_certificate(const char *name)
{
    run_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
           "-subj /CN=db.test -keyout %s.key -out %s.crt",
           name, name);
}

static void give_to_server(const struct server *server, const char *file, const char *name)
{
    const char *path = format("%s/data/%s", server->folder, name);
    GStatBuf folder;

    write_file(path, "%s", read_file(file));
    ck_assert(g_stat(server->folder, &folder) == 0 && g_chmod(path, 0600) == 0 &&
              chown(path, folder.st_uid, folder.st_gid) == 0);
}

START_TEST(uses_tls_when_offered_and_verifies_when_asked)
{
    struct db *db = db_new_alone(POSTGRES, "");
    const char *strict = format("%s?sslmode=verify-full&sslrootcert=", db->url);
    const char *by_name = "&host=db.test&hostaddr=127.0.0.1";

    assert_status(try_url(format("%s?sslmode=require", db->url)), TM_FAILED);
    assert_contains(error.hint, "turn ssl on");
    make_certificate("right");
    make_certificate("wrong");
    give_to_server(db->server, "right.crt", "server.crt");
    give_to_server(db->server, "right.key", "server.key");
    db_exec(db, "ALTER SYSTEM SET ssl = on");
    server_stop(db->server);
    server_start(db->server);

    int64_t encrypted = 0;

    assert_ok(driver->execute(open_url(db->url, TM_SOURCE),
                              "SELECT FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()",
                              &encrypted, &error));
    ck_assert_int_eq(encrypted, 1);
    assert_status(try_url(format("%swrong.crt%s", strict, by_name)), TM_FAILED);
    assert_contains(error.message, "certificate verify failed");
    assert_contains(error.hint, "sslrootcert");
    assert_status(try_url(format("%sright.crt", strict)), TM_FAILED);
    assert_contains(error.message, "does not match host name");
    ck_assert(g_mkdir("conf", 0700) == 0 && g_rename("right.crt", "conf/ca.crt") == 0);
    assert_ok(try_endpoint(&(struct tm_endpoint){
        .url = (char *)format("%sca.crt%s", strict, by_name), .folder = (char *)"conf"}));
}
END_TEST

START_TEST(takes_the_password_from_a_file_or_pgpass)
{
    struct db *db = db_new(POSTGRES);
    const char *bare = format("postgres://%s@127.0.0.1:%d/%s", db->name, db->port, db->name);
    g_autofree char *home = g_get_current_dir();

    plain_account(db);
    g_setenv("HOME", home, TRUE);
    g_unsetenv("PGPASSFILE");
    g_unsetenv("PGPASSWORD");
    assert_status(try_url(bare), TM_FAILED);
    assert_contains(error.hint, ".pgpass");
    assert_ok(try_endpoint(&(struct tm_endpoint){.url = (char *)db_url_as(db, db->name, "outdated"),
                                                 .password = (char *)"plain-secret"}));
    write_file(".pgpass", "127.0.0.1:%d:*:%s:plain-secret\n", db->port, db->name);
    ck_assert_int_eq(g_chmod(".pgpass", 0600), 0);
    assert_ok(try_url(bare));
}
END_TEST

START_TEST(says_why_it_cannot_connect)
{
    struct db *db = db_new(POSTGRES);
    struct proxy *proxy = proxy_new(db->port);

    plain_account(db);
    assert_status(try_url(db_url_as(db, db->name, "hunter2")), TM_FAILED);
    assert_contains(error.hint, "password");
    ck_assert_ptr_null(strstr(error.message, "hunter2"));
    assert_status(try_url(format("%s_absent", db->url)), TM_FAILED);
    assert_contains(error.hint, "CREATE DATABASE");
    proxy_set(proxy, PROXY_DOWN);
    assert_status(try_url(db_url_at(db, proxy_port(proxy))), TM_RETRY);
    assert_contains(error.hint, "server is running");
    ck_assert_ptr_null(strchr(error.message, '\n'));
}
END_TEST

static const char *identity_of(const char *url)
{
    g_autofree char *identity = NULL;

    if (driver->identify(&(struct tm_endpoint){.url = (char *)url}, &identity, &error) != TM_OK)
        return NULL;
    return format("%s", identity);
}

START_TEST(names_a_database_whatever_the_account_and_quotes_no_password)
{
    static const char *const bad[] = {
        "postgresql://u:hunter2%zz@db/shop", "postgresql://u:hunter2/x@db/shop",
        "postgresql://u:x@hunter2@db/shop",  "postgresql://u:hunter2@[::1/shop",
        "postgresql://u:5/hunter2@db/shop",  "postgresql://u:hunter2@db/shop?sslmod=require",
    };
    const char *shop = identity_of("postgresql://a:b@DB:5433/shop");

    ck_assert_str_eq(identity_of("postgres://c@db:5433/shop?sslmode=require&user=me@corp"), shop);
    ck_assert_str_ne(identity_of("postgresql://a:b@db:5434/shop"), shop);
    ck_assert_str_ne(identity_of("postgresql://a:b@db:5433/Shop"), shop);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        ck_assert_msg(!identity_of(bad[i]), "%s was taken", bad[i]);
        ck_assert_ptr_null(strstr(error.message, "hunter2"));
    }
    assert_contains(error.message, "sslmod");
}
END_TEST

START_TEST(hints_at_the_grant_that_mends_a_refusal)
{
    struct db *db = db_new(POSTGRES);
    const char *url = plain_account(db);
    struct tm_conn *source = open_url(url, TM_SOURCE), *target = open_url(url, TM_TARGET);
    TM_AUTO_BATCH rows = tm_batch_new();

    db_exec(db, "CREATE TABLE \"Odd one\" AS SELECT 1 AS id; CREATE TABLE t (id int)");
    assert_status(read_table(source, describe(source, "Odd one"), &rows), TM_DENIED);
    db_exec(db, "%s", error.hint);
    assert_status(write_from(target, "Odd one", TM_UPSERT, describe(target, "t")), TM_DENIED);
    db_exec(db, "%s", error.hint);
    assert_ok(write_from(target, "Odd one", TM_UPSERT, describe(target, "t")));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "1");
}
END_TEST

/* On either side of where a write changes its method. */
static const int sizes[] = {2, 1000};

START_TEST(notices_a_type_that_changed_to_one_of_the_same_size)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_TARGET);
    TM_AUTO_BATCH rows = tm_batch_new();

    db_exec(db,
            "CREATE TABLE s AS SELECT g::int8 AS id, 1.25::numeric(9,2) AS n FROM %s;"
            "CREATE TABLE t (LIKE s); CREATE TABLE u (LIKE s)",
            db_series(db, sizes[_i]));

    const struct tm_table *s = describe(conn, "s"), *t = describe(conn, "t");
    const struct tm_table *u = describe(conn, "u");

    db_exec(db, "ALTER TABLE t ALTER id TYPE float8; ALTER TABLE u ALTER n TYPE numeric(9,1)");
    assert_status(write_from(conn, "s", TM_INSERT, t), TM_STALE);
    assert_status(write_from(conn, "s", TM_INSERT, u), TM_STALE);
    db_exec(db, "ALTER TABLE s ALTER id TYPE float8");
    assert_status(read_table(conn, s, &rows), TM_STALE);
    ck_assert_uint_eq(rows.rows, 0);
    assert_ok(write_from(conn, "s", TM_INSERT, describe(conn, "t")));
    ck_assert_str_eq(db_query(db, "TABLE t ORDER BY 1"), db_query(db, "TABLE s ORDER BY 1"));
}
END_TEST

START_TEST(upserts_by_the_exact_key)
{
    static const char *const keys[] = {"text PRIMARY KEY", "text", "text COLLATE folded", "citext"};
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_TARGET);

    db_exec(db,
            "CREATE EXTENSION citext; CREATE COLLATION folded (provider = icu, locale = "
            "'@colStrength=secondary', deterministic = false);"
            "CREATE TABLE s AS SELECT 'k' || g AS k, g AS v FROM %s",
            db_series(db, sizes[_i]));
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        db_exec(db, "CREATE TABLE t (k %s, v int); INSERT INTO t VALUES ('k1', 0), ('K2', 0)",
                keys[i]);
        assert_ok(write_from(conn, "s", TM_UPSERT, describe(conn, "t")));
        ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY v"),
                         format("K2|0\n%s", db_query(db, "TABLE s ORDER BY v")));
        db_exec(db, "CREATE OR REPLACE VIEW keys AS SELECT k FROM s");
        assert_ok(write_from(conn, "keys", TM_DELETE, describe(conn, "t")));
        ck_assert_str_eq(db_query(db, "TABLE t"), "K2|0");
        db_exec(db, "DROP TABLE t");
    }
}
END_TEST

static const struct {
    const char *type, *value;
} altered[] = {
    {"interval(0)", "00:00:01.5"},
    {"numeric(4,1)[]", "{1.25}"},
    {"varchar(2)[]", "{abc}"},
    {"real[]", "{0.1234567890123}"},
    {"bit(2)", "101"},
    {"int4range", "nonsense"},
};

START_TEST(refuses_text_that_the_server_would_alter)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_TARGET);

    for (size_t i = 0; i < G_N_ELEMENTS(altered); i++) {
        db_exec(db, "CREATE TABLE s AS SELECT 1 AS id, '%s'::text; CREATE TABLE t (id int, v %s)",
                altered[i].value, altered[i].type);
        assert_status(write_from(conn, "s", TM_INSERT, describe(conn, "t")), TM_UNFIT);
        assert_contains(error.message, altered[i].value);
        db_exec(db, "DROP TABLE s, t");
    }
}
END_TEST

START_TEST(never_lets_a_policy_pass_over_a_row_in_silence)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(plain_account(db), TM_TARGET);

    db_exec(db,
            "CREATE TABLE s AS SELECT g AS id, 1 AS v FROM %s;"
            "CREATE TABLE t (id int PRIMARY KEY, v int); ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
            "CREATE POLICY r ON t FOR SELECT USING (true);"
            "CREATE POLICY i ON t FOR INSERT WITH CHECK (v = 1);"
            "GRANT SELECT, INSERT, UPDATE ON s, t TO %s",
            db_series(db, sizes[_i]), db->name);

    const struct tm_table *t = describe(conn, "t");

    assert_ok(write_from(conn, "s", TM_INSERT, t));
    db_exec(db, "UPDATE s SET v = 2");
    assert_status(write_from(conn, "s", TM_UPSERT, t), TM_UNFIT);
    assert_contains(error.hint, "policy");
    db_exec(db, "CREATE POLICY u ON t FOR UPDATE USING (true)");
    assert_ok(write_from(conn, "s", TM_UPSERT, t));
    ck_assert_str_eq(db_query(db, "TABLE t ORDER BY 1"), db_query(db, "TABLE s ORDER BY 1"));
    db_exec(db, "UPDATE s SET id = -id");
    assert_status(write_from(conn, "s", TM_UPSERT, t), TM_UNFIT);
    assert_contains(error.message, "row-level security");

    db_exec(db, "ALTER TABLE t DISABLE ROW LEVEL SECURITY; DROP POLICY u ON t");
    t = describe(conn, "t");
    db_exec(db, "ALTER TABLE t ENABLE ROW LEVEL SECURITY; UPDATE s SET id = -id, v = 3");
    assert_status(write_from(conn, "s", TM_UPSERT, t), TM_STALE);
}
END_TEST

START_TEST(updates_around_an_identity_that_cannot_be_set)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_TARGET);

    db_exec(db, "CREATE TABLE t (k text UNIQUE, id int GENERATED ALWAYS AS IDENTITY, v int);"
                "CREATE TABLE s (LIKE t); INSERT INTO s VALUES ('a', 7, 1)");

    const struct tm_table *t = describe(conn, "t");

    assert_ok(write_from(conn, "s", TM_UPSERT, t));
    db_exec(db, "UPDATE s SET v = 2");
    assert_ok(write_from(conn, "s", TM_UPSERT, t));
    db_exec(db, "UPDATE s SET id = 3, v = 3");
    assert_status(write_from(conn, "s", TM_UPSERT, t), TM_UNFIT);
    assert_contains(error.hint, "BY DEFAULT");
    assert_ok(driver->advance_sequences(conn, t, &error));
    db_exec(db, "INSERT INTO t (k) VALUES ('b'); ALTER TABLE t ALTER id RESTART WITH 50");
    assert_ok(driver->advance_sequences(conn, t, &error));
    db_exec(db, "INSERT INTO t (k) VALUES ('c')");
    ck_assert_str_eq(db_query(db, "TABLE t ORDER BY 1"), "a|7|2\nb|8|NULL\nc|50|NULL");
}
END_TEST

START_TEST(does_not_take_a_failed_transaction_for_committed)
{
    struct tm_conn *conn = open_url(db_new(POSTGRES)->url, TM_TARGET);

    assert_ok(driver->begin(conn, &error));
    assert_status(driver->execute(conn, "SELECT 1 / 0", NULL, &error), TM_UNFIT);
    assert_status(driver->commit(conn, &error), TM_FAILED);
    assert_ok(driver->execute(conn, "SELECT 1", NULL, &error));
}
END_TEST

static void *sleep_on_server(void *conn)
{
    return GINT_TO_POINTER(driver->execute(conn, "SELECT pg_sleep(600)", NULL, &error));
}

START_TEST(closing_after_an_interrupt_stops_the_statement)
{
    static const char sleepers[] = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = "
                                   "'PgSleep' AND datname = current_database()";
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = NULL;
    pthread_t thread;
    void *status;

    assert_ok(
        driver->open(&(struct tm_endpoint){.url = (char *)db->url}, TM_SOURCE, &conn, &error));
    ck_assert_int_eq(pthread_create(&thread, NULL, sleep_on_server, conn), 0);
    wait_until(db_gives(db, sleepers, "1"));
    driver->interrupt(conn);
    pthread_join(thread, &status);
    ck_assert_int_eq(GPOINTER_TO_INT(status), TM_RETRY);
    driver->close(conn);
    wait_until(db_gives(db, sleepers, "0"));
}
END_TEST

START_TEST(describes_keys_parents_and_queries)
{
    struct db *db = db_new(POSTGRES);
    struct tm_conn *conn = open_url(db->url, TM_SOURCE);
    struct tm_relation query = {.name = (char *)"q", .query = (char *)"SELECT n, NULL AS x FROM t"};
    g_autoptr(tm_table) result = NULL;

    db_exec(db, "CREATE SCHEMA far; CREATE TABLE far.p (id int PRIMARY KEY);"
                "CREATE DOMAIN price AS numeric(7,2); CREATE DOMAIN dear AS price;"
                "CREATE TABLE t (gone int, loose int UNIQUE REFERENCES far.p, n dear, "
                "a int NOT NULL, b text NOT NULL, UNIQUE (b, a) INCLUDE (n));"
                "CREATE UNIQUE INDEX ON t (a) WHERE a > 0; ALTER TABLE t DROP gone");

    const struct tm_table *t = describe(conn, "t");

    ck_assert_str_eq(t->relation.schema, "public");
    ck_assert_uint_eq(t->key->len, 2);
    ck_assert_uint_eq(g_array_index(t->key, size_t, 0), 3);
    ck_assert_uint_eq(g_array_index(t->key, size_t, 1), 2);
    ck_assert(!(tm_table_column(t, 2)->flags & TM_INDEXED));
    ck_assert(tm_table_column(t, 3)->flags & TM_INDEXED);
    ck_assert_str_eq(tm_table_column(t, 1)->native, "dear");
    ck_assert_int_eq(tm_table_column(t, 1)->precision, 7);
    ck_assert_uint_eq(t->parents->len, 1);
    ck_assert_str_eq(g_array_index(t->parents, struct tm_relation, 0).schema, "far");
    assert_ok(driver->describe(conn, &query, &result, &error));
    ck_assert_str_eq(tm_table_column(result, 0)->native, "numeric(7,2)");
    ck_assert_str_eq(tm_table_column(result, 1)->native, "text");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("postgres");
    TCase *work = test_case(suite, "work"), *access = test_case(suite, "access");
    TCase *tables = test_case(suite, "tables");

    tcase_add_test(work, lists_a_transaction_before_it_writes_to_an_account_with_no_rights);
    tcase_add_test(work, gives_the_start_of_work_the_clock_and_the_zone);
    tcase_add_test(work, lists_prepared_transactions_but_no_other_database_or_source);
    tcase_add_test(work, does_not_take_a_failed_transaction_for_committed);
    tcase_add_test(work, closing_after_an_interrupt_stops_the_statement);
    tcase_add_test(access, a_source_cannot_write);
    tcase_add_test(access, uses_tls_when_offered_and_verifies_when_asked);
    tcase_add_test(access, takes_the_password_from_a_file_or_pgpass);
    tcase_add_test(access, says_why_it_cannot_connect);
    tcase_add_test(access, names_a_database_whatever_the_account_and_quotes_no_password);
    tcase_add_test(access, hints_at_the_grant_that_mends_a_refusal);
    tcase_add_test(tables, describes_keys_parents_and_queries);
    tcase_add_loop_test(tables, notices_a_type_that_changed_to_one_of_the_same_size, 0, 2);
    tcase_add_loop_test(tables, upserts_by_the_exact_key, 0, 2);
    tcase_add_loop_test(tables, never_lets_a_policy_pass_over_a_row_in_silence, 0, 2);
    tcase_add_test(tables, refuses_text_that_the_server_would_alter);
    tcase_add_test(tables, updates_around_an_identity_that_cannot_be_set);
    return suite;
}
