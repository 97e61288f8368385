// SPDX-License-Identifier: MIT
/* The connection and operations of the PostgreSQL driver.
 *
 * Nothing outlives a transaction on the server: no setting, prepared statement or temporary table.
 * That is what lets a pooler hand each transaction to another session. */
#pragma once

#include <libpq-fe.h>
#include <stdatomic.h>

#include "lib/driver/driver.h"

/* The application name by which source sessions know each other. */
#define PG_SOURCE_NAME "tidemark source"

/* Fixes the text forms of values, until the transaction ends. */
#define PG_FIX_TEXT_FORMS                                                                          \
    "SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true), "           \
    "set_config('IntervalStyle', 'postgres', true), set_config('extra_float_digits', '3', true), " \
    "set_config('bytea_output', 'hex', true), set_config('lc_monetary', 'C', true), "              \
    "set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true), "            \
    "set_config('jit', 'off', true)"

/* A target's defaults and triggers must see the time zone that its other sessions have. */
#define PG_RESTORE_ZONE "SET LOCAL TimeZone TO DEFAULT"

struct pg_conn {
    struct tm_conn base;
    PGconn *link;
    PGcancel *cancel;
    int socket; /* A duplicate, which stays valid when libpq closes its own. */
    atomic_bool interrupted;
    enum tm_role role;
    bool in_transaction; /* As the caller sees it: BEGIN travels with the first statement. */
    char *receipt_step;  /* Travels with each request, until it has succeeded; or NULL. */
    bool raw_bytes;      /* The database has no encoding, and counts bytes as characters. */
    const struct tm_read *read;
    bool header_due; /* The read has yet to meet the header of its COPY data. */
    GString *scratch;
};

static inline struct pg_conn *pg_conn_of(struct tm_conn *conn)
{
    return (struct pg_conn *)conn;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

/* errors.c */

/* The same SQLSTATE calls for different steps, depending on what was asked. */
enum pg_activity {
    PG_ASKING = 0,
    PG_CHANGING = 1 << 0,  /* Rows may be to blame. */
    PG_DESCRIBED = 1 << 1, /* The statement was built from a description, which may be stale. */
    PG_WRITING = PG_CHANGING | PG_DESCRIBED,
};

/* Reports a failed result, or with NULL the failure of the link. */
enum tm_status pg_fail(struct pg_conn *conn, const PGresult *result, enum pg_activity activity,
                       struct tm_error *error);
enum tm_status pg_fail_to_connect(const PGconn *link, struct tm_error *error);
enum tm_status pg_fail_stale(const struct tm_column *column, struct tm_error *error);

/* session.c */

/* The statement that the next request must start with, or NULL. */
const char *pg_opening(const struct pg_conn *conn);

/* Judges the result of the receipt's step. */
enum tm_status pg_take_receipt(struct pg_conn *conn, PGresult *result, struct tm_error *error);

/* Sends statements, which run in one transaction, after that opening and that step. */
enum tm_status pg_send(struct pg_conn *conn, const char *sql, struct tm_error *error);

/* Takes results up to the next that has rows or starts a COPY. After a failure none are left. */
enum tm_status pg_next(struct pg_conn *conn, enum pg_activity activity, PGresult **result,
                       struct tm_error *error);

/* Takes all remaining results. `last`, which may be NULL, gets the last on success. */
enum tm_status pg_finish(struct pg_conn *conn, enum pg_activity activity, PGresult **last,
                         struct tm_error *error);

/* Drops all remaining results after a failure. Returns that failure, or else the link's. */
enum tm_status pg_abandon(struct pg_conn *conn, struct tm_error *error);

/* Runs statements, of which `count` give rows. On failure the results are NULL. */
enum tm_status pg_ask(struct pg_conn *conn, const char *sql, PGresult **results, size_t count,
                      struct tm_error *error);

/* Whether a lookup such as to_regtype() finds this name. False if it cannot be asked. */
bool pg_knows(struct pg_conn *conn, const char *lookup, const char *name);

static inline int64_t pg_number(const PGresult *result, int row, int field)
{
    return g_ascii_strtoll(PQgetvalue(result, row, field), NULL, 10);
}

static inline bool pg_flag(const PGresult *result, int row, int field)
{
    return *PQgetvalue(result, row, field) == 't';
}

/* The rows that a statement changed or gave. */
static inline int64_t pg_affected(PGresult *result)
{
    return g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
}

/* The operations of struct tm_driver, by file. */

/* connect.c */
enum tm_status pg_identify(const struct tm_endpoint *endpoint, char **identity,
                           struct tm_error *error);
enum tm_status pg_open(const struct tm_endpoint *endpoint, enum tm_role role, struct tm_conn **base,
                       struct tm_error *error);
void pg_close(struct tm_conn *base);
void pg_interrupt(struct tm_conn *base);
bool pg_alive(struct tm_conn *base);

/* session.c */
enum tm_status pg_execute(struct tm_conn *base, const char *sql, int64_t *affected,
                          struct tm_error *error);
enum tm_status pg_begin(struct tm_conn *base, struct tm_error *error);
enum tm_status pg_commit(struct tm_conn *base, struct tm_error *error);
enum tm_status pg_rollback(struct tm_conn *base, struct tm_error *error);
enum tm_status pg_receipt_advance(struct tm_conn *base, const struct tm_receipt *receipt,
                                  unsigned lane, struct tm_error *error);

/* catalog.c */
enum tm_status pg_list_tables(struct tm_conn *base, GArray *tables, struct tm_error *error);
enum tm_status pg_describe(struct tm_conn *base, const struct tm_relation *relation,
                           struct tm_table **table, struct tm_error *error);
enum tm_status pg_shape(struct tm_conn *base, const struct tm_relation *relation, uint64_t *shape,
                        struct tm_error *error);

/* schema.c */
char *pg_choose_type(struct tm_conn *base, const struct tm_column *source, size_t key_count);
void pg_ddl(struct tm_conn *base, const struct tm_ddl *ddl, GString *out);
enum tm_status pg_advance_sequences(struct tm_conn *base, const struct tm_table *table,
                                    struct tm_error *error);

/* work.c */
enum tm_status pg_list_work(struct tm_conn *base, struct tm_listing *listing,
                            struct tm_error *error);

/* read.c */
enum tm_status pg_read_start(struct tm_conn *base, const struct tm_read *read,
                             struct tm_error *error);
enum tm_status pg_read_next(struct tm_conn *base, struct tm_batch *batch, size_t limit, bool *done,
                            struct tm_error *error);

/* write.c */
enum tm_status pg_write(struct tm_conn *base, const struct tm_write *write, struct tm_error *error);

/* dialect.c */

extern const struct tm_dialect pg_dialect;

/* Appends the OID of a table or view, as an expression that is NULL if there is none. */
void pg_sql_oid(GString *out, const struct tm_relation *relation);
