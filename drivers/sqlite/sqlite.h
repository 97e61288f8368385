// SPDX-License-Identifier: MIT
/* What the files of the SQLite driver share. The operations' contracts are in driver.h. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#include "drivers/sql/statements.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

extern const struct tm_driver tm_sqlite_driver;
extern const struct tm_dialect tm_sqlite_dialect;

struct tm_sqlite {
    struct tm_conn base;
    sqlite3 *db;
    char *path;
    struct stat file; /* As it was when opened. */
    enum tm_role role;
    atomic_bool interrupted;
    int64_t busy_limit_us, busy_since_us;
    bool in_transaction; /* As the caller believes; some errors end one early. */

    /* The read in progress. Its rows come from the statement, or else from the spool. */
    const struct tm_read *read;
    sqlite3_stmt *rows;
    FILE *spool;
};

static inline struct tm_sqlite *tm_sqlite_of(struct tm_conn *conn)
{
    return (struct tm_sqlite *)conn;
}

/* A column's `code` is its affinity, with the bits below. Its `detail` is the declared type. */
enum {
    TM_SQLITE_NONE,
    TM_SQLITE_TEXT,
    TM_SQLITE_NUMERIC,
    TM_SQLITE_INTEGER,
    TM_SQLITE_REAL,
    TM_SQLITE_AFFINITY = 7,
    TM_SQLITE_STRICT = 1 << 3, /* It takes values of its declared type only. */
    TM_SQLITE_UTF16 = 1 << 4,  /* Text is recoded on the way. */
    TM_SQLITE_IN_TABLE = 1 << 5,
};

/* connection.c */

enum tm_status tm_sqlite_identify(const struct tm_endpoint *endpoint, char **identity,
                                  struct tm_error *error);
enum tm_status tm_sqlite_open(const struct tm_endpoint *endpoint, enum tm_role role,
                              struct tm_conn **opened, struct tm_error *error);
void tm_sqlite_close(struct tm_conn *base);
void tm_sqlite_interrupt(struct tm_conn *base);
bool tm_sqlite_alive(struct tm_conn *base);

/* Starts an operation: fails if the connection was interrupted or its file has gone. */
enum tm_status tm_sqlite_enter(struct tm_sqlite *conn, struct tm_error *error);

/* errors.c */

/* Reports the library's last error. */
enum tm_status tm_sqlite_fail(struct tm_sqlite *conn, struct tm_error *error);

/* For where a table or column that is not found is not one that the caller asked for. */
enum tm_status tm_sqlite_indirect(enum tm_status status, struct tm_error *error);

/* execute.c */

/* `argument`, unless NULL, is bound to ?1 and must outlive the statement. */
enum tm_status tm_sqlite_prepare(struct tm_sqlite *conn, const char *sql, const char *argument,
                                 sqlite3_stmt **statement, struct tm_error *error);

/* True at a row. Otherwise sets *status: TM_OK at the end of the rows. */
bool tm_sqlite_step(struct tm_sqlite *conn, sqlite3_stmt *statement, enum tm_status *status,
                    struct tm_error *error);

/* The first value of a query's result; 0 if it has no row. */
enum tm_status tm_sqlite_number(struct tm_sqlite *conn, const char *sql, const char *argument,
                                int64_t *number, struct tm_error *error);

/* Runs statements of the driver's own, within an operation. */
enum tm_status tm_sqlite_run(struct tm_sqlite *conn, const char *sql, struct tm_error *error);

enum tm_status tm_sqlite_execute(struct tm_conn *base, const char *sql, int64_t *affected,
                                 struct tm_error *error);
enum tm_status tm_sqlite_begin(struct tm_conn *base, struct tm_error *error);
enum tm_status tm_sqlite_commit(struct tm_conn *base, struct tm_error *error);
enum tm_status tm_sqlite_rollback(struct tm_conn *base, struct tm_error *error);

/* catalog.c */

enum tm_status tm_sqlite_list_tables(struct tm_conn *base, GArray *tables, struct tm_error *error);
enum tm_status tm_sqlite_describe(struct tm_conn *base, const struct tm_relation *relation,
                                  struct tm_table **table, struct tm_error *error);
enum tm_status tm_sqlite_shape(struct tm_conn *base, const struct tm_relation *relation,
                               uint64_t *shape, struct tm_error *error);

/* TM_STALE unless the statement's items have the declared types of those columns. */
enum tm_status tm_sqlite_check_types(sqlite3_stmt *statement,
                                     const struct tm_column *const *columns, size_t count,
                                     struct tm_error *error);

/* types.c */

/* Fills in a column from its declared type, which may be NULL, and the bits of its code. */
void tm_sqlite_type_column(struct tm_column *column, const char *declared, uint32_t bits);
char *tm_sqlite_choose_type(struct tm_conn *base, const struct tm_column *source, size_t key_count);

/* The nearest type that a STRICT table allows. */
const char *tm_sqlite_strict_type(const char *declared);

/* values.c */

const char *tm_sqlite_adapt(const struct tm_column *column, struct tm_value *value,
                            GString *scratch);

/* Adds the SQL functions that the dialect's literals call. Returns the library's code. */
int tm_sqlite_add_functions(sqlite3 *db);

/* read.c */

enum tm_status tm_sqlite_read_start(struct tm_conn *base, const struct tm_read *read,
                                    struct tm_error *error);
enum tm_status tm_sqlite_read_next(struct tm_conn *base, struct tm_batch *batch, size_t limit,
                                   bool *done, struct tm_error *error);
void tm_sqlite_read_end(struct tm_sqlite *conn);

/* write.c */

enum tm_status tm_sqlite_write(struct tm_conn *base, const struct tm_write *write,
                               struct tm_error *error);
