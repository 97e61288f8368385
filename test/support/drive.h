// SPDX-License-Identifier: MIT
/* Works a driver through its table, as the core does, with rows given as text: "1|a\n2|NULL". */
#pragma once

#include "lib/sql/sql.h"
#include "test/support/harness.h"

/* Where the functions below, and tests' own calls, leave a failure. */
extern _Thread_local struct tm_error drive_error;

#define assert_status(call, expected)                                                              \
    do {                                                                                           \
        const enum tm_status given = (call);                                                       \
        ck_assert_msg(given == (expected), "%s gave %d, not %s: %s", #call, given, #expected,      \
                      given == TM_OK ? "" : drive_error.message);                                  \
    } while (0)
#define assert_ok(call) assert_status(call, TM_OK)

/* Calls an operation, adding the connection and the error to its arguments. */
#define DRIVE(conn, operation, ...) (conn)->driver->operation((conn), ##__VA_ARGS__, &drive_error)
#define RELATION(table) (&(struct tm_relation){.name = (char *)(table)})
#define QUERY(sql) (&(struct tm_relation){.name = (char *)"q", .query = (char *)(sql)})

const struct tm_driver *drive_driver(const char *url);
const char *drive_identify(const char *url);

/* NULL if it cannot be opened. It is closed when the test ends, or by drive_close(). */
struct tm_conn *drive_try_open(const char *url, enum tm_role role);
struct tm_conn *drive_open(const struct db *db, enum tm_role role);
void drive_close(struct tm_conn *conn);

const struct tm_table *drive_describe(struct tm_conn *conn, const struct tm_relation *relation);
const struct tm_column *drive_column(const struct tm_table *table, const char *name);
const struct tm_column *const *drive_columns(const struct tm_table *table);
/* The names of the key's columns, with commas between. */
const char *drive_key(const struct tm_table *table);

/* A read of all the columns, with this text after the FROM clause. */
struct tm_read *drive_select(struct tm_conn *conn, const struct tm_table *table, const char *rest);
struct tm_rows drive_read(struct tm_conn *conn, const struct tm_read *read);
const char *drive_show(struct tm_rows rows);

/* Fits the rows to the table's first columns, as many as they have. */
struct tm_rows drive_fit(const struct tm_table *table, const char *text);

/* Writes to the table's first columns, as many as the rows have. The key is the first one. */
enum tm_status drive_write(struct tm_conn *conn, enum tm_action action,
                           const struct tm_table *table, struct tm_rows rows);
/* The same from text, in a transaction of its own, which is rolled back if it fails. */
enum tm_status drive_apply(struct tm_conn *conn, enum tm_action action,
                           const struct tm_table *table, const char *text);

/* Makes a change to a table's definition. */
void drive_ddl(struct tm_conn *conn, enum tm_change change, const struct tm_table *table,
               size_t column);
