// SPDX-License-Identifier: MIT
/* Whole runs from PostgreSQL: its types, and their edges. */
#include "test/drivers/postgres_helpers.h"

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

static void assert_same_column(struct db *a, struct db *b, size_t index)
{
    const char *sql = format("SELECT c%zu FROM t ORDER BY id", index);
    const char *left = db_query(a, "%s", sql), *right = db_query(b, "%s", sql);

    ck_assert_msg(g_str_equal(left, right), "%s: %s became %s", samples[index].type, left, right);
}

START_TEST(every_type_travels_to_each_engine_and_back)
{
    const enum engine route = _i < ENGINES ? POSTGRES : ODBC_POSTGRES;
    struct db *source = db_new(route), *middle = db_new(_i), *back = db_new(route);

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
    const enum engine route = _i ? ODBC_POSTGRES : POSTGRES;
    struct db *source = db_new(route), *target = db_new(route);
    const char *table =
        format("CREATE TABLE t (a mood, b pair, c int[], d inet, e interval, f money, g real, "
               "h bytea, i char(3), j timestamptz, k numeric, l text, rev int, PRIMARY KEY (%s));",
               key);

    /* Through ODBC, a created table would have other types. */
    db_exec(target, "%s %s", custom_types, _i ? table : "");
    db_exec(source,
            "%s %s INSERT INTO t SELECT '', '(1,x)', '{1}', '192.0.2.1', '1 day', '1.25', 0.1, "
            "'\\x00', 'a', '0200-06-01 00:00Z BC', 'NaN', '\\''' || g, 0 FROM %s",
            custom_types, table, db_series(source, 3));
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

Suite *test_suite(void)
{
    Suite *suite = suite_create("postgres values");
    TCase *values = test_case(suite, "values");

    tcase_add_loop_test(values, every_type_travels_to_each_engine_and_back, 0, ODBC_POSTGRES + 1);
    tcase_add_test(values, a_created_table_keeps_the_types_that_its_database_has);
    tcase_add_test(values, numbers_of_every_size_keep_their_digits);
    tcase_add_loop_test(values, a_numeric_with_no_precision_is_exact_or_set_aside, MYSQL, ENGINES);
    tcase_add_loop_test(values, nan_and_infinity_are_kept_or_set_aside, 0, ENGINES);
    tcase_add_loop_test(values, far_and_infinite_times_never_become_the_watermark, 0, SQLITE);
    tcase_add_loop_test(values, json_null_stays_apart_from_null, 0, SQLITE);
    tcase_add_test(values, null_is_not_replaced_by_a_default);
    tcase_add_loop_test(values, other_encodings_lose_no_character, 0, 2);
    tcase_add_test(values, long_text_keys_stay_whole_on_mysql);
    tcase_add_loop_test(values, rows_are_found_again_by_keys_of_any_type, 0, 2);
    return suite;
}
