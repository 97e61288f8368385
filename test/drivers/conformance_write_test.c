// SPDX-License-Identifier: MIT
/* Holds every driver to the contracts of driver.h: writing, definitions, and receipts. */
#include <pthread.h>
#include <stdatomic.h>

#include "test/support/drive.h"

#define STREAM "0123456789abcdef0123456789abcdef"
#define OWNER "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define RIVAL "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

/* Drivers write a few rows and many in different ways, so tests of writing run with both. */
#define SIZES (2 * ROUTES)
#define FILLER_ROWS 5000
#define FIRST_FILLER 100000

static struct db *db;
static struct tm_conn *conn;
static const struct tm_table *table;
static bool large;

static void prepare(int run, const char *definitions)
{
    db = db_new(run % ROUTES);
    large = run >= ROUTES;
    db_exec(db, "%s", definitions);
    conn = drive_open(db, TM_TARGET);
    table = drive_describe(conn, RELATION("t"));
}

/* Adds, in a large run, rows that hold their own number in every column. */
static const char *padded(const char *rows)
{
    g_autoptr(GString) text = g_string_new(rows);

    for (int n = FIRST_FILLER; large && n < FIRST_FILLER + FILLER_ROWS; n++) {
        g_string_append_printf(text, "\n%d", n);
        for (const char *at = rows; *at && *at != '\n'; at++)
            if (*at == '|')
                g_string_append_printf(text, "|%d", n);
    }
    return format("%s", text->str);
}

static enum tm_status apply(enum tm_action action, const char *rows)
{
    return drive_apply(conn, action, table, padded(rows));
}

static const char *content(void)
{
    return db_query(db, "SELECT * FROM t WHERE id < %d ORDER BY 1, 2", FIRST_FILLER);
}

static void check_actions(void)
{
    assert_ok(apply(TM_INSERT, "1|a\n2|b\n3|NULL"));
    ck_assert_str_eq(content(), "1|a|7\n2|b|7\n3|NULL|7");
    db_exec(db, "UPDATE t SET own = 8");
    assert_ok(apply(TM_UPSERT, "2|NULL\n3|\n4|\\N\t\"'"));
    ck_assert_str_eq(content(), "1|a|8\n2|NULL|8\n3||8\n4|\\N\t\"'|7");
    ck_assert(g_str_equal(db_query(db, "SELECT id, v FROM t WHERE id = 1 OR id > 9 ORDER BY id"),
                          padded("1|a")));
    assert_ok(apply(TM_UPDATE, "4|d\n5|e"));
    assert_ok(apply(TM_DELETE, "2\n3\n6"));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY id"), "1|a|8\n4|d|7");
}

START_TEST(each_action_does_its_part)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v varchar(9), own int DEFAULT 7)");
    check_actions();
}
END_TEST

START_TEST(no_index_is_needed)
{
    prepare(_i, "CREATE TABLE t (id int, v varchar(9), own int DEFAULT 7)");
    check_actions();
}
END_TEST

START_TEST(table_may_be_all_key)
{
    prepare(_i, "CREATE TABLE t (id int, b int, PRIMARY KEY (id, b)); INSERT INTO t VALUES (1, 1)");
    struct tm_write write = {TM_UPSERT, table, drive_columns(table),
                             2,         2,     .rows = drive_fit(table, padded("1|1\n1|2\n2|1"))};

    assert_ok(DRIVE(conn, begin));
    assert_ok(DRIVE(conn, write, &write));
    write.action = TM_UPDATE;
    assert_ok(DRIVE(conn, write, &write));
    write.action = TM_DELETE;
    write.rows = drive_fit(table, padded("1|1"));
    assert_ok(DRIVE(conn, write, &write));
    assert_ok(DRIVE(conn, commit));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY id"), "1|2\n2|1");
}
END_TEST

START_TEST(keys_match_byte_for_byte)
{
    static const char *const lax[ROUTES] = {
        [POSTGRES] = ("CREATE COLLATION lax (provider = icu, locale = 'und-u-ks-level1',"
                      " deterministic = false); CREATE TABLE t (k varchar(9) COLLATE lax, n int)"),
        [MYSQL] = "CREATE TABLE t (k varchar(9) COLLATE utf8mb4_general_ci, n int)",
        [SQLITE] = "CREATE TABLE t (k text COLLATE NOCASE, n int)",
        [SQLSERVER] = "CREATE TABLE t (k nvarchar(9) COLLATE Latin1_General_CI_AI, n int)",
    };

    prepare(_i, format("%s; CREATE INDEX i ON t (k); INSERT INTO t VALUES ('bob', 1)",
                       lax[engine_of(_i % ROUTES)]));
    assert_ok(apply(TM_UPSERT, "Bob|2\nbob |3\nb\u00f6b|4"));
    if (_i % ROUTES == ODBC_MYSQL) {
        /* Standard SQL cannot tell these rows apart, so none is touched. */
        assert_status(apply(TM_UPDATE, "Bob|5"), TM_CONFLICT);
        assert_status(apply(TM_DELETE, "bob "), TM_CONFLICT);
        assert_ok(apply(TM_DELETE, "bOb"));
        ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY n"),
                         "bob|1\nBob|2\nbob |3\nb\u00f6b|4");
        return;
    }
    assert_ok(apply(TM_UPDATE, "BOB|9\nBob|5"));
    assert_ok(apply(TM_DELETE, "bOb\nbob "));
    ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY n"), "bob|1\nb\u00f6b|4\nBob|5");
}
END_TEST

START_TEST(refusals_blame_rows_and_touch_no_other)
{
    prepare(_i, format("CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);"
                       "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE CHECK (u > 0), p int,"
                       " FOREIGN KEY (p) REFERENCES p (id)); INSERT INTO t VALUES (1, 1, 1)"));
    db_exec(db, "INSERT INTO p SELECT g + %d FROM %s", FIRST_FILLER - 1,
            db_series(db, FILLER_ROWS));
    assert_status(apply(TM_INSERT, "1|2|1"), TM_CONFLICT);
    assert_status(apply(TM_UPSERT, "2|1|NULL"), TM_CONFLICT);
    for (enum tm_action action = TM_INSERT; action <= TM_UPDATE; action++) {
        const int id = action == TM_UPDATE ? 1 : 2;

        assert_status(apply(action, format("%d|-1|1", id)), TM_UNFIT);
        assert_status(apply(action, format("%d|2|2", id)), TM_ORPHAN);
    }
    assert_status(drive_apply(conn, TM_DELETE, drive_describe(conn, RELATION("p")), "1"),
                  TM_ORPHAN);
    ck_assert_str_eq(db_query(db, "SELECT * FROM t"), "1|1|1");
}
END_TEST

START_TEST(updating_a_parent_keeps_its_children)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);"
                "CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE);"
                "INSERT INTO c VALUES (1)");
    assert_ok(apply(TM_UPSERT, "1|2"));
    ck_assert_str_eq(db_query(db, "SELECT p, v FROM c JOIN t ON id = p"), "1|2");
}
END_TEST

START_TEST(writing_goes_on_after_a_savepoint)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0))");
    assert_ok(DRIVE(conn, begin));
    for (int id = 1; id <= 3; id++) {
        assert_ok(DRIVE(conn, execute, conn->dialect->savepoint.set ?: "SAVEPOINT s", NULL));
        assert_status(drive_write(conn, TM_UPSERT, table, drive_fit(table, padded("8|1\n9|-1"))),
                      TM_UNFIT);
        assert_ok(
            DRIVE(conn, execute, conn->dialect->savepoint.undo ?: "ROLLBACK TO SAVEPOINT s", NULL));
        assert_ok(
            drive_write(conn, TM_UPSERT, table, drive_fit(table, padded(format("%d|1", id)))));
    }
    ck_assert_str_eq(
        drive_show(drive_read(conn, drive_select(conn, table, "WHERE id < 10 ORDER BY id"))),
        "1|1\n2|1\n3|1");
    assert_ok(DRIVE(conn, commit));
    ck_assert_str_eq(content(), "1|1\n2|1\n3|1");
}
END_TEST

START_TEST(rollback_and_close_leave_nothing)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)");
    assert_ok(DRIVE(conn, begin));
    assert_ok(DRIVE(conn, rollback));
    assert_ok(DRIVE(conn, begin));
    assert_ok(DRIVE(conn, execute, "DELETE FROM t", NULL));
    assert_ok(drive_write(conn, TM_UPSERT, table, drive_fit(table, padded("2|2"))));
    /* On SQL Server a reader may wait for the writer. */
    if (db->engine != SQLSERVER)
        ck_assert_str_eq(content(), "1|1");
    assert_ok(DRIVE(conn, rollback));
    assert_ok(DRIVE(conn, begin));
    assert_ok(drive_write(conn, TM_UPSERT, table, drive_fit(table, padded("3|3"))));
    drive_close(conn);
    db_exec(db, "INSERT INTO t VALUES (3, 4)");
    ck_assert_str_eq(db_query(db, "SELECT * FROM t ORDER BY id"), "1|1\n3|4");
}
END_TEST

START_TEST(write_to_a_changed_table_says_so)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v int)");
    assert_ok(apply(TM_UPSERT, "1|1"));
    for (enum tm_action action = TM_INSERT; action <= TM_UPSERT; action++) {
        db_exec(db, "DROP TABLE t");
        assert_status(apply(action, "1|1"), TM_MISSING);
        db_exec(db, "CREATE TABLE t (id int PRIMARY KEY)");
        assert_status(apply(action, "1|1"), TM_STALE);
    }
}
END_TEST

START_TEST(narrowed_column_never_alters_a_value)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v decimal(12,4))");
    db_exec(db, "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v decimal(12,1))");
    for (enum tm_action action = TM_INSERT; action <= TM_UPSERT; action++) {
        const enum tm_status status = apply(action, "1|1.2345");

        ck_assert_msg(status == TM_STALE || status == TM_UNFIT ||
                          (status == TM_OK && g_str_equal(content(), "1|1.2345")),
                      "gave %d: %s", status, content());
    }
}
END_TEST

START_TEST(execute_counts_the_rows_matched)
{
    int64_t affected = -1;

    prepare(_i, "CREATE TABLE t (id int)");
    assert_ok(DRIVE(conn, execute,
                    "INSERT INTO t VALUES (1), (2), (3); SELECT * FROM t;"
                    " UPDATE t SET id = id WHERE id > 1;\n",
                    &affected));
    ck_assert_int_eq(affected, 2);
    ck_assert_int_ne(DRIVE(conn, execute, "SELECT 1; SELECT nonsense", NULL), TM_OK);
    assert_ok(DRIVE(conn, execute, "DELETE FROM t WHERE id = 9", &affected));
    ck_assert_int_eq(affected, 0);
}
END_TEST

static void add_wanted(struct tm_table *made, const struct tm_column *wanted, bool in_key)
{
    const size_t index = made->columns->len;
    struct tm_column *column = tm_table_add(made, wanted->name);

    column->native = conn->driver->choose_type(conn, wanted, in_key);
    column->flags = in_key ? TM_NOT_NULL : 0;
    if (in_key)
        g_array_append_val(made->key, index);
}

START_TEST(definitions_are_made_and_changed)
{
    static const struct tm_column
        word = {.name = (char *)"K \"`", .engine = "", .kind = TM_TEXT, .max_chars = 4},
        small = {.name = (char *)"select", .engine = "", .kind = TM_INT, .max = 100},
        big = {.engine = "", .kind = TM_INT, .max = INT64_MAX},
        stamp = {.name = (char *)"at", .engine = "", .kind = TM_INSTANT, .scale = 6};
    g_autoptr(tm_table) made = tm_table_new(RELATION("New \"t`"));
    /* Standard SQL cannot ask for a collation, and SQL Server has none in which spaces count. */
    const bool standard = _i % ROUTES == ODBC_MYSQL;
    const char *const others[] = {standard ? "b" : "a",
                                  standard || _i % ROUTES == SQLSERVER ? "c " : "a ",
                                  standard ? "\u00e9" : "\u00e1"};

    prepare(_i % ROUTES, "CREATE TABLE t (id int)");
    add_wanted(made, &word, true);
    add_wanted(made, &small, false);
    g_array_set_size(made->key, _i < ROUTES);
    drive_ddl(conn, TM_CREATE_TABLE, made, 0);
    assert_ok(drive_apply(conn, TM_INSERT, drive_describe(conn, &made->relation),
                          format("%s|1\nA|2\n%s|3\n%s|4", others[0], others[1], others[2])));
    g_array_set_size(made->key, 1);
    g_array_index(made->key, size_t, 0) = 0;
    if (_i >= ROUTES)
        drive_ddl(conn, TM_ADD_KEY, made, 0);
    add_wanted(made, &stamp, false);
    drive_ddl(conn, TM_ADD_COLUMN, made, 2);
    g_free(tm_table_column(made, 1)->native);
    tm_table_column(made, 1)->native = conn->driver->choose_type(conn, &big, 0);
    if (standard) /* MySQL does not take the standard's words for it. */
        db_exec(db, "ALTER TABLE \"New \"\"t`\" MODIFY \"select\" bigint");
    else
        drive_ddl(conn, TM_WIDEN_COLUMN, made, 1);

    table = drive_describe(conn, &made->relation);
    ck_assert_str_eq(drive_key(table), word.name);
    assert_ok(apply(TM_UPSERT, "A|9223372036854775807|2024-04-02 08:00:00.000001+00:00"));
    ck_assert_str_eq(
        db_query(db, "SELECT \"K \"\"`\", \"select\" FROM \"New \"\"t`\" WHERE at IS "
                     "NULL OR at < '2024-04-02 08:00:00.000002' ORDER BY 2"),
        format("%s|1\n%s|3\n%s|4\nA|9223372036854775807", others[0], others[1], others[2]));
}
END_TEST

START_TEST(counter_is_left_past_the_rows_written)
{
    static const char *const counters[ROUTES] = {"serial", "int AUTO_INCREMENT",
                                                 "INTEGER", [SQLSERVER] = "int IDENTITY"};

    prepare(_i, format("CREATE TABLE t (id %s PRIMARY KEY, v int)", counters[engine_of(_i)]));
    assert_ok(apply(TM_UPSERT, "0|0\n5|5"));
    if (conn->driver->advance_sequences)
        assert_ok(DRIVE(conn, advance_sequences, table));
    db_exec(db, "INSERT INTO t (v) VALUES (6)");
    ck_assert_str_eq(db_query(db, "SELECT v FROM t WHERE id = 0 OR id > 5 ORDER BY id"), "0\n6");
}
END_TEST

static struct tm_receipt receipt_now(struct tm_conn *through)
{
    struct tm_receipt receipt = {.table = &table->relation, .stream = STREAM};

    assert_ok(DRIVE(through, receipt_read, &receipt));
    return receipt;
}

static struct tm_receipt claim(const char *owner)
{
    struct tm_receipt receipt = {&table->relation, STREAM, .batch = {0, 5, INT64_C(1) << 40},
                                 .next = (INT64_C(1) << 60) + 1};

    g_strlcpy(receipt.owner, owner, sizeof receipt.owner);
    assert_ok(DRIVE(conn, receipt_claim, &receipt));
    return receipt;
}

static enum tm_status advance(const struct tm_receipt *receipt, unsigned lane, bool keep)
{
    assert_ok(DRIVE(conn, begin));

    enum tm_status status = DRIVE(conn, receipt_advance, receipt, lane);

    if (status == TM_OK)
        status = keep ? DRIVE(conn, commit) : DRIVE(conn, execute, "DELETE FROM t", NULL);
    if (status != TM_OK || !keep)
        assert_ok(DRIVE(conn, rollback));
    return status;
}

START_TEST(receipts_count_commits_and_fence_others)
{
    prepare(_i, "CREATE TABLE t (id int)");
    ck_assert(receipt_now(conn).owner[0] == '\0');

    const struct tm_receipt mine = claim(OWNER);
    assert_ok(advance(&mine, 1, true));
    assert_ok(advance(&mine, 2, false));
    assert_status(advance(&mine, 1, true), TM_FENCED);

    const struct tm_receipt read = receipt_now(conn);
    ck_assert_str_eq(read.owner, OWNER);
    ck_assert(read.batch[0] == 0 && read.batch[1] == mine.next && read.batch[2] == mine.batch[2]);

    const struct tm_receipt theirs = claim(RIVAL);
    assert_status(advance(&mine, 0, true), TM_FENCED);
    assert_ok(advance(&theirs, 1, true));
    db_exec(db, "DROP TABLE _tidemark_receipts");
    assert_status(advance(&theirs, 0, true), TM_FENCED);
}
END_TEST

/* Whatever the caller makes of a failure, and however the driver writes. */
START_TEST(nothing_is_committed_behind_a_fence)
{
    prepare(_i, "CREATE TABLE t (id int PRIMARY KEY, v varchar(9))");
    receipt_now(conn);

    const struct tm_receipt mine = claim(OWNER);

    claim(RIVAL);
    db_exec(db, "CREATE TABLE log (id int) %s", db->engine == MYSQL ? "ENGINE=MyISAM" : "");
    if (_i % ROUTES == MYSQL) /* No rollback undoes what this does. */
        db_exec(db, "CREATE TRIGGER logs AFTER INSERT ON t FOR EACH ROW INSERT log VALUES (1)");
    for (enum tm_action action = TM_INSERT; action <= TM_UPSERT; action++) {
        const struct tm_write write = {
            action, table, drive_columns(table), 2, 1, drive_fit(table, padded("1|a")), true};

        assert_ok(DRIVE(conn, begin));
        if (DRIVE(conn, receipt_advance, &mine, 1) == TM_OK) {
            assert_status(DRIVE(conn, write, &write), TM_FENCED);
            ck_assert_int_ne(DRIVE(conn, commit), TM_OK);
        }
        assert_ok(DRIVE(conn, rollback));
    }
    ck_assert_str_eq(db_query(db, "SELECT id FROM t UNION SELECT id FROM log"), "");
    assert_ok(apply(TM_INSERT, "2|b"));
    ck_assert_str_eq(content(), "2|b");
}
END_TEST

struct reading {
    struct tm_conn *conn;
    atomic_bool begun;
    struct tm_receipt receipt;
};

static void *read_receipt(void *argument)
{
    struct reading *reading = argument;

    reading->begun = true;
    reading->receipt = receipt_now(reading->conn);
    return NULL;
}

START_TEST(receipt_is_read_after_a_commit_under_way)
{
    static const char *const waiting[ROUTES] = {
        [POSTGRES] = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                     " AND wait_event_type = 'Lock'",
        [MYSQL] = "SELECT count(*) FROM information_schema.processlist WHERE db = database()"
                  " AND info LIKE '%\\_tidemark\\_receipts%' AND id <> connection_id()",
        [SQLITE] = "SELECT 1",
        [SQLSERVER] = "SELECT 1",
    };
    pthread_t thread;

    prepare(_i, "CREATE TABLE t (id int)");
    receipt_now(conn);

    const struct tm_receipt mine = claim(OWNER);
    struct reading reading = {.conn = drive_open(db, TM_TARGET)};
    assert_ok(DRIVE(conn, begin));
    assert_ok(DRIVE(conn, receipt_advance, &mine, 1));
    assert_ok(DRIVE(conn, execute, "DELETE FROM t", NULL));
    pthread_create(&thread, NULL, read_receipt, &reading);
    wait_until(reading.begun && db_gives(db, waiting[db->engine], "1"));
    assert_ok(DRIVE(conn, commit));
    pthread_join(thread, NULL);
    ck_assert_int_eq(reading.receipt.batch[1], mine.next);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("conformance of writing");
    TCase *tests = test_case(suite, "writing");

    tcase_add_loop_test(tests, each_action_does_its_part, 0, SIZES);
    tcase_add_loop_test(tests, no_index_is_needed, 0, SIZES);
    tcase_add_loop_test(tests, table_may_be_all_key, 0, SIZES);
    tcase_add_loop_test(tests, keys_match_byte_for_byte, 0, SIZES);
    tcase_add_loop_test(tests, refusals_blame_rows_and_touch_no_other, 0, SIZES);
    tcase_add_loop_test(tests, updating_a_parent_keeps_its_children, 0, SIZES);
    tcase_add_loop_test(tests, writing_goes_on_after_a_savepoint, 0, SIZES);
    tcase_add_loop_test(tests, rollback_and_close_leave_nothing, 0, SIZES);
    tcase_add_loop_test(tests, write_to_a_changed_table_says_so, 0, SIZES);
    tcase_add_loop_test(tests, narrowed_column_never_alters_a_value, 0, SIZES);
    tcase_add_loop_test(tests, execute_counts_the_rows_matched, 0, ROUTES);

    tests = test_case(suite, "definitions");
    tcase_add_loop_test(tests, definitions_are_made_and_changed, 0, 2 * ROUTES);
    tcase_add_loop_test(tests, counter_is_left_past_the_rows_written, 0, ROUTES);

    tests = test_case(suite, "receipts");
    tcase_add_loop_test(tests, receipts_count_commits_and_fence_others, 0, ROUTES);
    tcase_add_loop_test(tests, nothing_is_committed_behind_a_fence, 0, SIZES);
    tcase_add_loop_test(tests, receipt_is_read_after_a_commit_under_way, 0, ROUTES);
    return suite;
}
