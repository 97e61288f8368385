// SPDX-License-Identifier: MIT
/* What is peculiar to SQLite: files, locks, affinities, and clauses of existing tables. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/value/fit.h"
#include "test/support/drive.h"

static struct db *db;
static struct tm_conn *conn;
static const struct tm_table *table;

static void prepare(const char *definitions)
{
    db = db_new(SQLITE);
    db_exec(db, "%s", definitions);
    conn = drive_open(db, TM_TARGET);
    table = drive_describe(conn, RELATION("t"));
}

static const char *file_name(void)
{
    return format("%s.db", db->name);
}

START_TEST(missing_file_is_made_only_as_a_target)
{
    const char *url = "sqlite:file:a?mode=ro#%41 \u00e9/x.db";
    const char *identity = drive_identify(url);

    ck_assert_ptr_null(drive_try_open(url, TM_TARGET));
    assert_contains(drive_error.hint, "make the folder");
    ck_assert_int_eq(mkdir("file:a?mode=ro#%41 \u00e9", 0700), 0);
    ck_assert_ptr_null(drive_try_open(url, TM_SOURCE));
    assert_contains(drive_error.message, "x.db: No such file");
    ck_assert_int_ne(access(strchr(url, ':') + 1, F_OK), 0);
    ck_assert_ptr_nonnull(drive_try_open(url, TM_TARGET));
    ck_assert_int_eq(access(strchr(url, ':') + 1, F_OK), 0);
    ck_assert_str_eq(drive_identify(url), identity);
}
END_TEST

START_TEST(one_file_has_one_identity)
{
    g_autofree char *here = g_get_current_dir();
    const char *identity = drive_identify("sqlite:a.db");

    ck_assert(symlink("a.db", "link.db") == 0 && symlink(".", "folder") == 0);
    ck_assert_str_eq(drive_identify(format("sqlite://%s/a.db", here)), identity);
    ck_assert_str_eq(drive_identify("sqlite:./folder/link.db"), identity);
    ck_assert_ptr_null(drive_identify("sqlite:"));
    ck_assert_ptr_null(drive_identify("sqlite::memory:"));
    ck_assert_ptr_null(drive_identify("sqlite://host/a.db"));
    assert_contains(drive_error.hint, "sqlite:///");
}
END_TEST

START_TEST(other_files_are_refused_and_left_alone)
{
    write_file("notes", "%0200d", 1);
    ck_assert(mkdir("folder", 0700) == 0 && mkfifo("pipe", 0600) == 0);
    ck_assert_ptr_null(drive_try_open("sqlite:notes", TM_TARGET));
    assert_contains(drive_error.message, "notes: file is not a database");
    ck_assert_str_eq(read_file("notes"), format("%0200d", 1));
    ck_assert_ptr_null(drive_try_open("sqlite:folder", TM_TARGET));
    ck_assert_ptr_null(drive_try_open("sqlite:pipe", TM_SOURCE));
    assert_contains(drive_error.message, "not a regular file");
}
END_TEST

START_TEST(write_protected_file_serves_as_a_source)
{
    const uid_t nobody = 65534, me = geteuid();

    prepare("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
    ck_assert(chmod(file_name(), 0444) == 0 && (me != 0 || seteuid(nobody) == 0));
    conn = drive_open(db, TM_SOURCE);
    ck_assert_str_eq(drive_show(drive_read(conn, drive_select(conn, table, ""))), "1");
    conn = drive_open(db, TM_TARGET);
    assert_status(DRIVE(conn, execute, "DELETE FROM t", NULL), TM_DENIED);
    assert_contains(drive_error.hint, "folder");
    ck_assert_int_eq(seteuid(me), 0);
}
END_TEST

START_TEST(commit_to_a_file_that_has_gone_fails)
{
    prepare(format("PRAGMA journal_mode = %s; CREATE TABLE t (id)", _i % 2 ? "WAL" : "DELETE"));
    db_exec(db, "VACUUM INTO 'copy'");
    assert_ok(DRIVE(conn, begin));
    assert_ok(drive_write(conn, TM_INSERT, table, drive_fit(table, "1")));
    ck_assert(conn->driver->alive(conn));
    ck_assert_int_eq(_i < 2 ? unlink(file_name()) : rename("copy", file_name()), 0);
    ck_assert(!conn->driver->alive(conn));
    assert_status(DRIVE(conn, commit), TM_RETRY);
}
END_TEST

static void *interrupt_soon(void *unused G_GNUC_UNUSED)
{
    g_thread_yield();
    conn->driver->interrupt(conn);
    return NULL;
}

START_TEST(interrupt_ends_a_wait_for_a_lock)
{
    pthread_t thread;

    prepare("CREATE TABLE t (id)");
    db_exec(db, "BEGIN EXCLUSIVE");
    pthread_create(&thread, NULL, interrupt_soon, NULL);
    assert_status(DRIVE(conn, begin), TM_RETRY);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(paused_read_keeps_no_writer_waiting)
{
    TM_AUTO_BATCH all = tm_batch_new();
    bool done = false;

    prepare(format("PRAGMA journal_mode = %s; CREATE TABLE t (id)", _i ? "WAL" : "DELETE"));
    db_exec(db, "INSERT INTO t SELECT g FROM %s", db_series(db, 50000));
    const char *before = db_query(db, "SELECT * FROM t");
    conn = drive_open(db, TM_SOURCE);
    assert_ok(DRIVE(conn, read_start, drive_select(conn, table, "")));
    assert_ok(DRIVE(conn, read_next, &all, 100, &done));
    db_exec(db, "PRAGMA busy_timeout = 0; DELETE FROM t");
    while (!done)
        assert_ok(DRIVE(conn, read_next, &all, all.bytes->len + 50000, &done));
    ck_assert(g_str_equal(drive_show(tm_batch_rows(&all)), before));
}
END_TEST

START_TEST(full_disk_blames_no_row)
{
    prepare("CREATE TABLE t (id)");
    assert_ok(DRIVE(conn, execute, "PRAGMA max_page_count = 3", NULL));
    assert_status(drive_apply(conn, TM_INSERT, table, format("a%050000d", 1)), TM_FAILED);
    assert_contains(drive_error.hint, "make room");
}
END_TEST

static const struct {
    const char *definition, *key;
    uint32_t flags; /* Of column a. */
} keys[] = {
    {"(a INTEGER PRIMARY KEY)", "a", TM_NOT_NULL | TM_INDEXED | TM_PAGEABLE | TM_HAS_DEFAULT},
    {"(a INTEGER PRIMARY KEY DESC)", "a", TM_INDEXED | TM_PAGEABLE},
    {"(a INT PRIMARY KEY)", "a", TM_INDEXED | TM_PAGEABLE},
    {"(a TEXT PRIMARY KEY) STRICT", "a", TM_NOT_NULL | TM_INDEXED | TM_PAGEABLE},
    {"(a INTEGER PRIMARY KEY) WITHOUT ROWID", "a", TM_NOT_NULL | TM_INDEXED | TM_PAGEABLE},
    {"(a, b, PRIMARY KEY (b, a)) WITHOUT ROWID", "b,a", TM_NOT_NULL | TM_PAGEABLE},
    {"(a COLLATE NOCASE PRIMARY KEY)", "a", TM_INDEXED | TM_PAGEABLE},
    {"(a COLLATE NOCASE, PRIMARY KEY (a COLLATE BINARY))", "a", 0},
    {"(a NOT NULL); CREATE UNIQUE INDEX i ON t (a) WHERE a > 0", "", TM_NOT_NULL | TM_PAGEABLE},
    {"(a NOT NULL); CREATE UNIQUE INDEX i ON t (a + 1, a)", "", TM_NOT_NULL | TM_PAGEABLE},
    {"(b, a AS (b) VIRTUAL, c PRIMARY KEY)", "c", TM_GENERATED | TM_PAGEABLE},
};

START_TEST(keys_are_described_as_they_behave)
{
    prepare(format("CREATE TABLE t %s", keys[_i].definition));
    ck_assert_str_eq(drive_key(table), keys[_i].key);
    ck_assert_uint_eq(drive_column(table, "a")->flags & ~(uint32_t)(TM_LOOSE | TM_HOLDS_NUL),
                      keys[_i].flags);
}
END_TEST

START_TEST(declared_types_suggest_kinds_and_are_kept)
{
    static const struct {
        const char *declared;
        enum tm_kind kind;
    } types[] = {
        {"TINYINT", TM_INT},        {"unsigned big int", TM_INT},
        {"POINT", TM_TEXT},         {"NVARCHAR(3)", TM_TEXT},
        {"DOUBLE", TM_FLOAT},       {"NUMERIC(10, 2)", TM_DECIMAL},
        {"boolean", TM_BOOL},       {"DATETIME", TM_TIMESTAMP},
        {"DATE", TM_DATE},          {"timestamp with time zone", TM_INSTANT},
        {"TIME", TM_TIME},          {"BLOB", TM_BYTES},
        {"JSON", TM_TEXT},          {"", TM_NULL},
        {"'PRIMARY KEY'", TM_TEXT}, {"'x); DROP TABLE \"t\"; --'", TM_TEXT},
    };
    g_autoptr(tm_table) copy = tm_table_new(RELATION("copy"));
    const char *columns = "";

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        columns = format("%s%sc%zu %s", columns, i > 0 ? ", " : "", i, types[i].declared);
    prepare(format("CREATE TABLE t (%s)", columns));
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        const struct tm_column *column = tm_table_column(table, i);

        ck_assert_msg(column->kind == types[i].kind, "%s is %d", column->native, column->kind);
        ck_assert(column->max_chars == 0 && (column->kind == TM_FLOAT || column->precision == 0));
        tm_table_add(copy, column->name)->native = conn->driver->choose_type(conn, column, 0);
    }
    drive_ddl(conn, TM_CREATE_TABLE, copy, 0);
    ck_assert_str_eq(db_query(db, "SELECT * FROM pragma_table_info('copy')"),
                     db_query(db, "SELECT * FROM pragma_table_info('t')"));
}
END_TEST

START_TEST(rows_are_estimated_where_that_is_cheap)
{
    prepare("CREATE TABLE T (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (-5, 1), (1e15, 1)");
    ck_assert_str_eq(table->relation.name, "T");
    ck_assert_int_eq(table->estimated_rows, 2);
    db_exec(db, "INSERT INTO t SELECT g, 'some text' FROM %s", db_series(db, 3000));
    ck_assert_int_eq(drive_describe(conn, RELATION("t"))->estimated_rows, -1);
    db_exec(db, "DELETE FROM t WHERE v = 1");
    ck_assert_int_eq(drive_describe(conn, RELATION("t"))->estimated_rows, 3000);
}
END_TEST

START_TEST(inner_tables_are_not_listed)
{
    g_autoptr(GArray) tables = tm_listed_array_new();

    prepare("CREATE VIRTUAL TABLE t USING fts5 (body); INSERT INTO t VALUES ('words');"
            "CREATE TABLE u (id INTEGER PRIMARY KEY AUTOINCREMENT); ANALYZE");
    assert_ok(DRIVE(conn, list_tables, tables));
    ck_assert_uint_eq(tables->len, 2);
    ck_assert_str_eq(drive_show(drive_read(conn, drive_select(conn, table, ""))), "words");
}
END_TEST

START_TEST(double_quotes_are_strings_only_in_old_views)
{
    struct tm_table *none = NULL;

    prepare("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2);"
            "CREATE VIEW v AS SELECT \"word\" AS w FROM t; CREATE VIEW w AS SELECT * FROM gone");
    assert_status(DRIVE(conn, describe, QUERY("SELECT \"typo\" FROM t"), &none), TM_FAILED);
    assert_status(DRIVE(conn, describe, RELATION("w"), &none), TM_FAILED);
    const struct tm_table *view = drive_describe(conn, RELATION("v"));
    ck_assert_str_eq(drive_show(drive_read(conn, drive_select(conn, view, ""))), "word");
    db_exec(db, "DROP TABLE t; CREATE TABLE t (a)");
    assert_status(drive_apply(conn, TM_INSERT, table, "1|2"), TM_STALE);
}
END_TEST

#define BYTES(of, text)                                                                            \
    {                                                                                              \
        .kind = (of), .size = sizeof(text) - 1, .bytes = (text)                                    \
    }
#define TEXT(text) BYTES(TM_TEXT, text)
#define DECIMAL(text) BYTES(TM_DECIMAL, text)
#define NUMBER(of, number)                                                                         \
    {                                                                                              \
        .kind = (of), .integer = (number)                                                          \
    }
#define REAL(number)                                                                               \
    {                                                                                              \
        .kind = TM_FLOAT, .real = (number)                                                         \
    }

/* What quote() shows in columns of no type, TEXT, NUMERIC and REAL; "-" where it is refused. */
static const struct {
    struct tm_value value;
    const char *stored;
} storings[] = {
    {NUMBER(TM_INT, 9007199254740993), "9007199254740993|'9007199254740993'|9007199254740993|-"},
    {NUMBER(TM_BOOL, 1), "1|'true'|1|1.0"},
    {NUMBER(TM_DATE, -1), "'1999-12-31'|'1999-12-31'|'1999-12-31'|'1999-12-31'"},
    {REAL(2), "2.0|'2'|2|2.0"},
    {REAL(-0.0), "0.0|'-0'|-|-"},
    {REAL(NAN), "-|'NaN'|-|-"},
    {DECIMAL("-12.50"), "-12.5|'-12.50'|-12.5|-12.5"},
    {DECIMAL("3.00"), "3|'3.00'|3|3.0"},
    {DECIMAL("0.12345678901234567891"), "'0.12345678901234567891'|'0.12345678901234567891'|-|-"},
    {DECIMAL("NaN"), "'NaN'|'NaN'|-|-"},
    {TEXT("12"), "'12'|'12'|12|12.0"},
    {TEXT("007"), "'007'|'007'|-|-"},
    {TEXT(" 1"), "' 1'|' 1'|-|-"},
    {TEXT("1e"), "'1e'|'1e'|'1e'|'1e'"},
    {BYTES(TM_BYTES, "1"), "X'31'|X'31'|X'31'|X'31'"},
};

static const struct tm_value further_values[] = {
    NUMBER(TM_INT, INT64_MIN),
    NUMBER(TM_INT, INT64_MAX),
    NUMBER(TM_INSTANT, TM_FOREVER),
    NUMBER(TM_TIME, -1),
    REAL(-0x1p63),
    REAL(0x1p63),
    REAL(0x1p62),
    REAL(5e-324),
    REAL(0.1 + 0.2),
    REAL(-INFINITY),
    DECIMAL("-9223372036854775808"),
    DECIMAL("100000000000000000000"),
    DECIMAL("0.000000000000000000007"),
    DECIMAL("Infinity"),
    TEXT(""),
    TEXT("1\0"),
    TEXT("a\0'b"),
    TEXT("\xff\xc0"),
    TEXT("\xef\xbb\xbfx"),
    TEXT("\xef\xbf\xbf"),
    TEXT("\U0001F600"),
    BYTES(TM_BYTES, ""),
    BYTES(TM_UUID, "0123456789abcdef"),
    BYTES(TM_ODD_DATE, "2018-00-00"),
};

/* Unless the value is refused, writes it and checks that it is read back, and found, as fitted. */
static bool stores(const struct tm_table *into, struct tm_value value)
{
    const struct tm_column *column = tm_table_column(into, 0);
    g_autoptr(GString) where = g_string_new("WHERE ");
    TM_AUTO_BATCH row = tm_batch_new();
    struct tm_fitter fitter;

    tm_fitter_init(&fitter, false);
    const bool fits = !tm_fit(&fitter, column, &value);
    const size_t begin = tm_row_begin(&row);
    tm_cell_put(row.bytes, value);
    tm_row_end(&row, begin);
    tm_fitter_clear(&fitter);
    if (!fits)
        return false;
    assert_ok(DRIVE(conn, execute, format("DELETE FROM %s", into->relation.name), NULL));
    assert_ok(drive_write(conn, TM_INSERT, into, tm_batch_rows(&row)));
    tm_sql_among(where, conn->dialect, &column, 1, tm_batch_rows(&row));

    const struct tm_rows back = drive_read(conn, drive_select(conn, into, where->str));
    ck_assert_msg((size_t)(back.end - back.at) == row.bytes->len &&
                      memcmp(back.at, row.bytes->str, row.bytes->len) == 0,
                  "%s gave back [%s] for [%s]", column->native, drive_show(back),
                  drive_show(tm_batch_rows(&row)));
    return true;
}

static const char *stored_as(const char *name, struct tm_value value)
{
    assert_ok(DRIVE(conn, execute, "PRAGMA synchronous = OFF", NULL));
    return stores(drive_describe(conn, RELATION(name)), value)
               ? db_query(db, "SELECT quote(v) FROM %s", name)
               : "-";
}

START_TEST(affinity_never_alters_a_value)
{
    prepare("CREATE TABLE t (v); CREATE TABLE s (v TEXT); CREATE TABLE n (v NUMERIC);"
            "CREATE TABLE r (v REAL)");
    for (size_t i = 0; i < G_N_ELEMENTS(storings); i++) {
        const struct tm_value value = storings[i].value;

        ck_assert_str_eq(format("%s|%s|%s|%s", stored_as("t", value), stored_as("s", value),
                                stored_as("n", value), stored_as("r", value)),
                         storings[i].stored);
    }
}
END_TEST

static const char *const holders[] = {
    "(v)",
    "(v TEXT)",
    "(v INT)",
    "(v REAL)",
    "(v BLOB)",
    "(v DATETIME)",
    "(v ANY)",
    "(v INTEGER PRIMARY KEY)",
    "(v INT) STRICT",
    "(v REAL) STRICT",
    "(v TEXT) STRICT",
    "(v BLOB) STRICT",
    "(v ANY) STRICT",
};

START_TEST(what_fits_comes_back_exactly)
{
    const size_t holder = (size_t)_i / 2;
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    size_t stored = 0;

    prepare(format("PRAGMA encoding = '%s'; CREATE TABLE t %s", _i % 2 ? "UTF-16be" : "UTF-8",
                   holders[holder]));
    assert_ok(DRIVE(conn, begin));
    for (size_t i = 0; i < G_N_ELEMENTS(storings); i++)
        stored += stores(table, storings[i].value);
    for (size_t i = 0; i < G_N_ELEMENTS(further_values); i++)
        stored += stores(table, further_values[i]);
    for (int i = 0; i < 300; i++) {
        const uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
        char text[5];

        for (size_t at = 0; at < sizeof text; at++)
            text[at] = "0011.e+- \vx"[g_rand_int_range(random, 0, 12)];
        stored += stores(table, tm_bytes(TM_TEXT, text, bits % (sizeof text + 1)));
        stored += stores(table, tm_integer(TM_FLOAT, (int64_t)bits));
    }
    ck_assert_uint_gt(stored, 20);
}
END_TEST

START_TEST(conflict_clauses_neither_replace_nor_drop_rows)
{
    static const char *const clauses[] = {"REPLACE", "IGNORE", "ROLLBACK", "FAIL"};

    prepare(format("CREATE TABLE t (id INTEGER PRIMARY KEY, u INT UNIQUE ON CONFLICT %s);"
                   "INSERT INTO t VALUES (1, 1), (2, 2)",
                   clauses[_i]));
    assert_status(drive_apply(conn, TM_INSERT, table, "3|1"), TM_CONFLICT);
    assert_status(drive_apply(conn, TM_UPSERT, table, "2|1"), TM_CONFLICT);
    ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY id"), "1|1\n2|2");
}
END_TEST

START_TEST(triggers_work_as_they_were_written)
{
    prepare("CREATE TABLE t (id INT, v); CREATE TABLE seen (v UNIQUE);"
            "CREATE TRIGGER a AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO seen VALUES (new.v);"
            " SELECT RAISE(ABORT, 'no') WHERE new.v = 'bad';"
            " SELECT RAISE(ROLLBACK, 'never') WHERE new.v = 'worse';"
            " SELECT json(new.v) WHERE new.v = '{'; END;"
            "CREATE TRIGGER b BEFORE UPDATE ON t BEGIN SELECT RAISE(IGNORE); END");
    assert_ok(drive_apply(conn, TM_UPSERT, table, "1|x\n2|x"));
    assert_ok(drive_apply(conn, TM_UPSERT, table, "1|y"));
    assert_status(drive_apply(conn, TM_UPSERT, table, "3|bad"), TM_UNFIT);
    assert_status(drive_apply(conn, TM_UPSERT, table, "3|{"), TM_UNFIT);

    assert_ok(DRIVE(conn, begin));
    assert_status(drive_write(conn, TM_INSERT, table, drive_fit(table, "3|worse")), TM_FAILED);
    assert_status(drive_write(conn, TM_INSERT, table, drive_fit(table, "4|x")), TM_RETRY);
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "1|x\n2|x");

    db_exec(db, "DROP TABLE seen");
    assert_status(drive_apply(drive_open(db, TM_TARGET), TM_INSERT, table, "4|x"), TM_FAILED);
}
END_TEST

START_TEST(foreign_keys_are_checked_after_each_write)
{
    prepare(format("CREATE TABLE t (id INTEGER PRIMARY KEY, boss INT REFERENCES T %s)",
                   _i ? "DEFERRABLE INITIALLY DEFERRED" : "ON DELETE RESTRICT"));
    ck_assert_str_eq(g_array_index(table->parents, struct tm_relation, 0).name, "t");
    assert_ok(drive_apply(conn, TM_UPSERT, table, "1|2\n2|NULL"));
    assert_status(drive_apply(conn, TM_DELETE, table, "2"), TM_ORPHAN);
    assert_ok(DRIVE(conn, begin));
    assert_ok(DRIVE(conn, execute, "SAVEPOINT s", NULL));
    assert_status(drive_write(conn, TM_UPSERT, table, drive_fit(table, "3|9")), TM_ORPHAN);
    assert_ok(DRIVE(conn, execute, "ROLLBACK TO SAVEPOINT s", NULL));
    assert_ok(drive_write(conn, TM_UPSERT, table, drive_fit(table, "4|1")));
    assert_ok(DRIVE(conn, commit));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "1|2\n2|NULL\n4|1");
}
END_TEST

START_TEST(passing_index_leaves_no_trace)
{
    g_autoptr(GString) rows = g_string_new("0|new");

    prepare("CREATE TABLE t (id INT, v)");
    db_exec(db, "INSERT INTO t SELECT g, 'old' FROM %s", db_series(db, 5000));
    const char *version = db_query(db, "PRAGMA schema_version");
    for (int id = 4951; id <= 5050; id++)
        g_string_append_printf(rows, "\n%d|new", id);
    assert_ok(drive_apply(conn, TM_UPSERT, table, rows->str));
    ck_assert_str_ne(db_query(db, "PRAGMA schema_version"), version);
    ck_assert_str_eq(db_query(db, "SELECT name FROM sqlite_schema"), "t");
    ck_assert_str_eq(db_query(db, "SELECT * FROM t WHERE v = 'new' ORDER BY id"), rows->str);
    ck_assert_str_eq(db_query(db, "SELECT count(*), max(id) FROM t WHERE v = 'old'"), "4950|4950");
}
END_TEST

START_TEST(strict_table_takes_a_new_column)
{
    g_autoptr(tm_table) wider = tm_table_new(RELATION("t"));

    prepare("CREATE TABLE t (id INT) STRICT");
    tm_table_add(wider, "at")->native = g_strdup("DATETIME");
    drive_ddl(conn, TM_ADD_COLUMN, wider, 0);
    assert_ok(drive_apply(conn, TM_INSERT, drive_describe(conn, RELATION("t")), "1|2024-04-02"));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "1|2024-04-02");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sqlite");
    TCase *tests = test_case(suite, "files");

    tcase_add_test(tests, missing_file_is_made_only_as_a_target);
    tcase_add_test(tests, one_file_has_one_identity);
    tcase_add_test(tests, other_files_are_refused_and_left_alone);
    tcase_add_test(tests, write_protected_file_serves_as_a_source);
    tcase_add_loop_test(tests, commit_to_a_file_that_has_gone_fails, 0, 4);
    tcase_add_loop_test(tests, paused_read_keeps_no_writer_waiting, 0, 2);
    tcase_add_test(tests, full_disk_blames_no_row);

    /* Left alone, the wait would end by itself after a minute. */
    tests = test_case(suite, "locks");
    tcase_set_timeout(tests, 45);
    tcase_add_test(tests, interrupt_ends_a_wait_for_a_lock);

    tests = test_case(suite, "catalogue");
    tcase_add_loop_test(tests, keys_are_described_as_they_behave, 0, G_N_ELEMENTS(keys));
    tcase_add_test(tests, declared_types_suggest_kinds_and_are_kept);
    tcase_add_test(tests, rows_are_estimated_where_that_is_cheap);
    tcase_add_test(tests, inner_tables_are_not_listed);
    tcase_add_test(tests, double_quotes_are_strings_only_in_old_views);

    tests = test_case(suite, "values");
    tcase_add_test(tests, affinity_never_alters_a_value);
    tcase_add_loop_test(tests, what_fits_comes_back_exactly, 0, 2 * G_N_ELEMENTS(holders));

    tests = test_case(suite, "existing tables");
    tcase_add_loop_test(tests, conflict_clauses_neither_replace_nor_drop_rows, 0, 4);
    tcase_add_test(tests, triggers_work_as_they_were_written);
    tcase_add_loop_test(tests, foreign_keys_are_checked_after_each_write, 0, 2);
    tcase_add_test(tests, passing_index_leaves_no_trace);
    tcase_add_test(tests, strict_table_takes_a_new_column);
    return suite;
}
