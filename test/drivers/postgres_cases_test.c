// SPDX-License-Identifier: MIT
/* Whole runs from PostgreSQL: its values, table features, transactions, standbys and poolers. */
#include <unistd.h>

#include "test/support/engine.h"

#define BY_ID "watermark = \"id\";"
#define BY_REV "watermark = \"rev\";"
/* So that nothing else can make up for a row that the horizon missed. */
#define HORIZON_ONLY "lookback = \"0s\"; sweep = \"never\";"
#define ALL_ROWS "SELECT * FROM t ORDER BY 1"

static const char *ids(struct db *db)
{
    return db_query(db, "SELECT id FROM t ORDER BY id");
}

static void configure_tables(const char *source, const char *target, const char *tables,
                             const char *job_keys)
{
    configure(source, target,
              "jobs = ({ name = \"j\"; source = \"src\"; tables = [%s]; %s"
              "targets = ({ connection = \"dst\"; }); });",
              tables, job_keys);
}

/* Values */

enum travel {
    AS_TEXT,  /* Other engines' clients show what PostgreSQL's does. */
    AS_VALUE, /* They have a type and a spelling of their own. */
};

static const struct {
    const char *type, *first, *second;
    enum travel travel;
} samples[] = {
    {"boolean", "true", "false", AS_VALUE},
    {"smallint", "-32768", "32767", AS_TEXT},
    {"integer", "-2147483648", "2147483647", AS_TEXT},
    {"bigint", "-9223372036854775808", "9223372036854775807", AS_TEXT},
    {"oid", "0", "4294967295", AS_TEXT},
    {"real", "16777215", "1e-45", AS_VALUE},
    {"double precision", "0.30000000000000004", "-1.7976931348623157e308", AS_VALUE},
    {"numeric(30,10)", "-99999999999999999999.9999999999", "0.0000000001", AS_VALUE},
    {"numeric(5)", "10000", "0", AS_VALUE},
    {"money", "-92233720368547758.08", "0.05", AS_VALUE},
    {"date", "1000-01-01", "9999-12-31", AS_TEXT},
    {"time", "24:00:00", "00:00:00.000001", AS_VALUE},
    {"timestamp", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999", AS_TEXT},
    {"timestamptz(3)", "2024-10-27 02:30:00.123+02", "1900-01-01 00:00Z", AS_VALUE},
    {"timetz", "12:00:00.5+05:45", "24:00:00-15:59", AS_TEXT},
    {"interval", "-1 year 2 mons -3 days 04:05:06.000007", "178000000 years", AS_TEXT},
    {"uuid", "00112233-4455-4677-8899-aabbccddeeff", "00000000000000000000000000000000", AS_VALUE},
    {"bytea", "\\x00ff5c27", "", AS_VALUE},
    {"text", "tab\t, \\, \"\xf0\x9f\x8c\x8a\" and\nline ", "", AS_TEXT},
    {"varchar(3)", "\xc3\xa9\xc3\xa9 ", "\\N", AS_TEXT},
    {"char(4)", "ab", "", AS_VALUE},
    {"name", "some name", "", AS_TEXT},
    {"\"char\"", "x", "", AS_TEXT},
    {"json", "{\"a\": [1, null]}", "null", AS_VALUE},
    {"jsonb", "{\"q\": \"a\\\"b\\\\c\", \"big\": 9007199254740993}", "null", AS_VALUE},
    {"jsonpath", "$.a[*] ? (@ > 2)", "$", AS_TEXT},
    {"xml", "<a b=\"c\">&lt;</a>", "loose <text/>", AS_TEXT},
    {"bit(12)", "100000000001", "000000000110", AS_TEXT},
    {"varbit", "0", "", AS_TEXT},
    {"inet", "192.0.2.1", "2001:db8::1/64", AS_TEXT},
    {"cidr", "192.0.2.1/32", "2001:db8::/32", AS_TEXT},
    {"macaddr", "08:00:2b:01:02:03", "00:00:00:00:00:00", AS_TEXT},
    {"macaddr8", "08:00:2b:01:02:03:04:05", "08:00:2b:01:02:03", AS_TEXT},
    {"point", "(0.30000000000000004,-1e300)", "(NaN,0)", AS_TEXT},
    {"line", "{1,-1,0.1}", "[(0,0),(1,3)]", AS_TEXT},
    {"lseg", "[(0,0),(1,1)]", "[(0,0),(0,0)]", AS_TEXT},
    {"box", "(1,1),(0,0)", "(0,0),(0.1,-5)", AS_TEXT},
    {"path", "[(0,0),(1,1)]", "((0,0),(1,1),(2,0))", AS_TEXT},
    {"polygon", "((0,0),(3,0),(0,3))", "((1,1))", AS_TEXT},
    {"circle", "<(1,2),0.1>", "<(0,0),0>", AS_TEXT},
    {"tsvector", "fat:2A cat:3", "", AS_TEXT},
    {"tsquery", "fat & !rat", "a <-> b:*", AS_TEXT},
    {"pg_lsn", "16/B374D848", "0/0", AS_TEXT},
    {"tid", "(4,2)", "(0,0)", AS_TEXT},
    {"xid", "4294967295", "3", AS_TEXT},
    {"txid_snapshot", "10:20:10,14", "1:1:", AS_TEXT},
    {"regtype", "integer", "text[]", AS_TEXT},
    {"int[]", "[0:1][2:3]={{1,NULL},{3,4}}", "{}", AS_TEXT},
    {"text[]", "{\"NULL\",NULL,\"a,b\",\"\"}", "{\"\\\\\"}", AS_TEXT},
    {"float8[]", "{0.30000000000000004,NaN}", "{-0}", AS_TEXT},
    {"bytea[]", "{\"\\\\x00ff\"}", "{\"\"}", AS_TEXT},
    {"date[]", "{2024-04-02,infinity}", "{\"0200-06-01 BC\"}", AS_TEXT},
    {"int4range", "[1,5)", "empty", AS_TEXT},
    {"numrange", "(,1.50]", "[0,0]", AS_TEXT},
    {"tstzrange", "[2024-04-02 08:00+09,infinity)", "(,)", AS_TEXT},
    {"mood", "so, (so)", "", AS_TEXT},
    {"mood[]", "{\"so, (so)\"}", "{NULL}", AS_TEXT},
    {"pair", "(1,\"a b\")", "(,)", AS_TEXT},
    {"code", "abc", "", AS_TEXT},
};

static const char custom_types[] = "CREATE TYPE mood AS ENUM ('', 'so, (so)');"
                                   "CREATE TYPE pair AS (n int, s text);"
                                   "CREATE DOMAIN code AS varchar(3);";

/* Table t has a column for each sample, and one row more, of NULLs. */
static void create_samples(struct db *db, bool filled)
{
    const char *columns = "id int PRIMARY KEY", *first = "1", *second = "2";

    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        columns = format("%s, c%zu %s", columns, i, samples[i].type);
        first = format("%s, '%s'", first, samples[i].first);
        second = format("%s, '%s'", second, samples[i].second);
    }
    db_exec(db, "%s CREATE TABLE t (%s)", custom_types, columns);
    if (filled)
        db_exec(db, "INSERT INTO t VALUES (%s), (%s); INSERT INTO t VALUES (3)", first, second);
}

/* For the sessions that start afterwards. */
static void give_odd_settings(struct db *db)
{
    static const char *const settings[] = {
        "timezone = 'Asia/Tokyo'",    "datestyle = 'SQL, DMY'",
        "intervalstyle = 'iso_8601'", "extra_float_digits = -5",
        "bytea_output = 'escape'",    "standard_conforming_strings = off",
        "array_nulls = off",          "xmloption = 'document'",
        "client_encoding = 'LATIN1'", "default_transaction_isolation = 'serializable'",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        db_exec(db, "ALTER DATABASE %s SET %s", db->name, settings[i]);
}

static void assert_same_column(struct db *a, struct db *b, size_t index)
{
    const char *sql = format("SELECT c%zu FROM t ORDER BY id", index);
    const char *left = db_query(a, "%s", sql), *right = db_query(b, "%s", sql);

    ck_assert_msg(g_str_equal(left, right), "%s: %s became %s", samples[index].type, left, right);
}

START_TEST(every_type_travels_to_each_engine_and_back)
{
    struct db *source = db_new(POSTGRES), *middle = db_new(_i), *back = db_new(POSTGRES);

    create_samples(source, true);
    create_samples(back, false);
    give_odd_settings(source);
    give_odd_settings(back);
    run_ok("tidemarkd --once %s %s", source->url, middle->url);
    run_ok("tidemarkd --once %s %s", middle->url, back->url);
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        if (samples[i].travel == AS_TEXT || _i == POSTGRES)
            assert_same_column(source, middle, i);
        assert_same_column(source, back, i);
    }
    run_ok("tidemarkctl --source %s --target %s verify", source->url, middle->url);
}
END_TEST

START_TEST(a_created_table_keeps_the_types_that_its_database_has)
{
    static const char types[] = "SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY "
                                "attnum) FROM pg_attribute WHERE attrelid = 't'::regclass AND "
                                "attnum > 0";
    struct db *source = db_new(POSTGRES), *like = db_new(POSTGRES), *bare = db_new(POSTGRES);

    create_samples(source, true);
    db_exec(like, "%s", custom_types);
    run_ok("tidemarkd --once %s %s", source->url, like->url);
    assert_same(source, like, types);
    run_ok("tidemarkd --once %s %s", source->url, bare->url);
    assert_contains(db_query(bare, types), "tstzrange, text, text, text, character varying(3)");
}
END_TEST

START_TEST(numbers_of_every_size_keep_their_digits)
{
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t SELECT "
                    "row_number() OVER (), (digits || 'e' || power)::numeric FROM "
                    "unnest('{0,1,-1.0,9999,10001,-12345678.90,100000000}'::text[]) digits, "
                    "generate_series(-40, 40) power;"
                    "INSERT INTO t VALUES (-1, 1e131071), (-2, 1e-16383)");
    configure_job(source, target, "", "");
    sync_once(0);
    assert_same(source, target, ALL_ROWS);
}
END_TEST

START_TEST(a_numeric_with_no_precision_is_exact_or_set_aside)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES "
                    "(1, 0.000000000000000000007), (2, 123456789012345678901234567890123456.5), "
                    "(3, 1e-40), (4, 19.99)");
    configure_job(source, target, BY_ID, "");

    const int status = run("tidemarkd -c tidemark.conf --once").status;
    int aside = 0;

    for (int id = 1; id <= 4; id++) {
        const char *found = db_query(target, "SELECT n FROM t WHERE id = %d", id);

        aside += !*found;
        if (*found || id == 1 || id == 4)
            ck_assert_str_eq(db_query(source, "SELECT id FROM t WHERE n = '%s'", found),
                             format("%d", id));
    }
    ck_assert_int_eq(status_number("", "rejected"), aside);
    ck_assert_int_eq(status, aside > 0);
}
END_TEST

START_TEST(nan_and_infinity_are_kept_or_set_aside)
{
    static const char *const kept[] = {
        [POSTGRES] = "1|NaN\n2|-Infinity\n3|2.5", [MYSQL] = "3|2.5", [SQLITE] = "2|-Inf\n3|2.5"};
    static const int aside[] = {[POSTGRES] = 0, [MYSQL] = 2, [SQLITE] = 1};
    struct db *source = db_new(POSTGRES), *target = db_new(_i);

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, f float8, n numeric); INSERT INTO t "
                    "VALUES (1, 'NaN', 'NaN'), (2, '-Infinity', 1), (3, 2.5, 2.5)");
    configure_job(source, target, BY_ID, "");
    sync_once(aside[_i] > 0);
    ck_assert_str_eq(db_query(target, "SELECT id, f FROM t ORDER BY id"), kept[_i]);
    ck_assert_int_eq(status_number("", "rejected"), aside[_i]);
    if (_i == POSTGRES)
        assert_same(source, target, ALL_ROWS);
}
END_TEST

START_TEST(far_and_infinite_times_never_become_the_watermark)
{
    struct db *source = db_new(POSTGRES), *target = db_new(_i);
    const bool like = _i == POSTGRES;

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, ts timestamp); INSERT INTO t VALUES "
                    "(1, '0200-06-01 BC'), (2, '12024-06-01'), (3, 'infinity'), (4, '2024-04-02')");
    configure_job(source, target, "watermark = \"ts\";" HORIZON_ONLY, "");
    sync_once(!like);
    assert_contains(status_text("", "watermark"), "2024-04-02");
    db_exec(source, "INSERT INTO t VALUES (5, '2024-04-03')");
    sync_once(!like);
    ck_assert_int_eq(status_number("", "rejected"), like ? 0 : 3);
    if (like)
        assert_same(source, target, ALL_ROWS);
    else
        ck_assert_str_eq(ids(target), "4\n5");
}
END_TEST

START_TEST(json_null_stays_apart_from_null)
{
    static const char table[] = "CREATE TABLE t (id uuid PRIMARY KEY, rev int, j jsonb)";
    struct db *source = db_new(POSTGRES), *target = db_new(_i);

    db_exec(source, table);
    if (_i == POSTGRES)
        db_exec(target, table);
    db_exec(source,
            "INSERT INTO t VALUES ('00112233-4455-4677-8899-aabbccddeeff', 1, "
            "'{\"q\": \"a\\\"b\\\\c\", \"big\": 9007199254740993}'), "
            "('00112233-4455-4677-8899-aabbccddee00', 2, 'null'), (md5('')::uuid, 3, NULL)");
    configure_job(source, target, BY_REV, "");
    sync_once(0);
    assert_same(source, target, "SELECT * FROM t ORDER BY rev");
    ck_assert_str_eq(db_query(target, "SELECT rev FROM t WHERE j IS NULL"), "3");
}
END_TEST

START_TEST(null_is_not_replaced_by_a_default)
{
    struct db *source = db_new(POSTGRES);
    struct db *target = db_new_alone(MYSQL, "--explicit-defaults-for-timestamp=OFF");

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, n int DEFAULT 8);"
                    "INSERT INTO t VALUES (1, NULL, NULL)");
    configure_job(source, target, BY_ID, "");
    sync_once(0);
    ck_assert_str_eq(db_query(target, ALL_ROWS), "1|NULL|NULL");
    db_exec(target, "UPDATE t SET n = 1");
    ck_assert_str_eq(db_query(target, ALL_ROWS), "1|NULL|1");
}
END_TEST

static struct db *encoded_db(struct db *beside, const char *encoding)
{
    struct db *db = db_new(POSTGRES);

    db_exec(beside, "DROP DATABASE %s", db->name);
    db_exec(beside, "CREATE DATABASE %s ENCODING '%s' TEMPLATE template0", db->name, encoding);
    return db;
}

START_TEST(other_encodings_lose_no_character)
{
    struct db *source = db_new(POSTGRES), *back = db_new(POSTGRES);
    struct db *middle = encoded_db(source, _i ? "LATIN1" : "SQL_ASCII");

    db_exec(source, "CREATE TABLE t (id int PRIMARY KEY, s varchar(2));"
                    "INSERT INTO t VALUES (1, U&'\\00e9\\00e9'), (2, U&'\\20ac')");
    ck_assert_int_eq(run("tidemarkd --once %s %s", source->url, middle->url).status, _i);
    if (_i == 0)
        db_exec(middle, "INSERT INTO t VALUES (3, convert_from('\\xe9', 'SQL_ASCII'))");
    ck_assert_int_eq(run("tidemarkd --once %s %s", middle->url, back->url).status, !_i);
    ck_assert_str_eq(db_query(back, ALL_ROWS),
                     _i ? "1|\xc3\xa9\xc3\xa9" : "1|\xc3\xa9\xc3\xa9\n2|\xe2\x82\xac");
}
END_TEST

/* Keys and tables */

START_TEST(long_text_keys_stay_whole_on_mysql)
{
    struct db *source = db_new(POSTGRES), *target = db_new(MYSQL);

    db_exec(source, "CREATE TABLE t (k text PRIMARY KEY, rev int, body text); INSERT INTO t VALUES "
                    "(repeat('k', 300) || '1', 1, repeat('z', 70000)), "
                    "(repeat('k', 300) || '2', 2, ''), (repeat('k', 4000), 3, 'too long')");
    configure_job(source, target, BY_REV, "");
    sync_once(1);
    ck_assert_int_eq(status_number("", "rejected"), 1);
    db_exec(source, "DELETE FROM t WHERE rev = 3");
    assert_same(source, target, ALL_ROWS);
}
END_TEST

START_TEST(rows_are_found_again_by_keys_of_any_type)
{
    static const char key[] = "a, b, c, d, e, f, g, h, i, j, k, l";
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);

    db_exec(target, "%s", custom_types);
    db_exec(source,
            "%s CREATE TABLE t (a mood, b pair, c int[], d inet, e interval, f money, g real, "
            "h bytea, i char(3), j timestamptz, k numeric, l text, rev int, PRIMARY KEY (%s));"
            "INSERT INTO t SELECT '', '(1,x)', '{1}', '192.0.2.1', '1 day', '1.25', 0.1, '\\x00', "
            "'a', '0200-06-01 00:00Z BC', 'NaN', '\\''' || g, 0 FROM %s",
            custom_types, key, db_series(source, 3));
    give_odd_settings(source);
    give_odd_settings(target);
    configure_job(source, target, "", "deletes = \"delete\";");
    sync_once(0);
    db_exec(source, "UPDATE t SET rev = 1; DELETE FROM t WHERE l LIKE '%%2'");
    sweep_once(0);
    assert_same(source, target, "SELECT * FROM t ORDER BY l");
    db_exec(target, "UPDATE t SET rev = 5");
    ctl("verify --repair --yes");
    assert_same(source, target, "SELECT * FROM t ORDER BY l");
}
END_TEST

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
    struct db *source = db_new(POSTGRES), *target = db_new(POSTGRES);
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
    TCase *values = test_case(suite, "values"), *tables = test_case(suite, "tables");
    TCase *running = test_case(suite, "running");

    tcase_add_loop_test(values, every_type_travels_to_each_engine_and_back, 0, ENGINES);
    tcase_add_test(values, a_created_table_keeps_the_types_that_its_database_has);
    tcase_add_test(values, numbers_of_every_size_keep_their_digits);
    tcase_add_loop_test(values, a_numeric_with_no_precision_is_exact_or_set_aside, MYSQL, ENGINES);
    tcase_add_loop_test(values, nan_and_infinity_are_kept_or_set_aside, 0, ENGINES);
    tcase_add_loop_test(values, far_and_infinite_times_never_become_the_watermark, 0, SQLITE);
    tcase_add_loop_test(values, json_null_stays_apart_from_null, 0, SQLITE);
    tcase_add_test(values, null_is_not_replaced_by_a_default);
    tcase_add_loop_test(values, other_encodings_lose_no_character, 0, 2);
    tcase_add_test(tables, long_text_keys_stay_whole_on_mysql);
    tcase_add_test(tables, rows_are_found_again_by_keys_of_any_type);
    tcase_add_loop_test(tables, a_target_with_no_index_gets_no_second_row, 0, SQLITE);
    tcase_add_test(tables, a_child_listed_first_arrives_and_outlives_its_parents_update);
    tcase_add_test(tables, a_deferred_constraint_sets_aside_only_the_row_that_breaks_it);
    tcase_add_test(tables, partitions_are_copied_once_and_views_are_found);
    tcase_add_loop_test(tables, a_column_added_or_widened_while_running_follows, 0, SQLITE);
    tcase_add_test(tables, identities_generated_columns_and_defaults_of_a_target_work_on);
    tcase_add_test(tables, triggers_fire_once_for_each_change_and_may_refuse_a_row);
    tcase_add_test(tables, accounts_with_the_least_privileges_suffice);
    tcase_add_test(tables, the_right_to_create_in_one_schema_suffices);
    tcase_add_test(running, a_prepared_transaction_that_commits_late_arrives);
    tcase_add_test(running, memory_does_not_follow_the_size_of_the_table);
    tcase_add_test(running, no_transaction_stays_open_between_polls);
    tcase_add_test(running, a_read_that_a_standby_cancels_is_taken_up_again);
    tcase_add_test(running, both_ends_work_through_a_pooler_in_transaction_mode);
    return suite;
}
