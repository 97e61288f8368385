// SPDX-License-Identifier: MIT
/* The table of operations behind which every engine stands.
 *
 * Unless an operation says otherwise: it is required; it blocks; a connection is used by one thread
 * at a time; arguments are borrowed for the call; and on failure it fills in the error with the
 * server's cause (the caller adds what it was doing) and a hint where there is a fix. No message
 * holds a password. After TM_RETRY the connection is only closed. After any other failure it stays
 * usable, once an open transaction has been rolled back whole or to its savepoint. */
#pragma once

#include "lib/base/error.h"
#include "lib/driver/table.h"
#include "lib/sql/dialect.h"
#include "lib/value/batch.h"

struct tm_endpoint {
    char *url;
    char *password; /* From a password file; it overrides the URL's. May be NULL. */
    char *folder;   /* Where relative paths start. */
};

enum tm_role {
    TM_SOURCE, /* Cannot write, and holds no transaction between operations. */
    TM_TARGET,
};

/* The first member of each driver's own connection. */
struct tm_conn {
    const struct tm_driver *driver;
    const struct tm_dialect *dialect;
};

/* One transaction or statement that may still commit rows. */
struct tm_work {
    char owner[24];   /* Its session; at most one entry has it. Empty for a prepared transaction. */
    char id[40];      /* Constant while it runs, and different for the session's next. */
    int64_t began_us; /* No time stamp that it makes is earlier (as TM_INSTANT); 0 if unknown. */
    bool conclusive; /* Its session's next work, if it has no began_us, started after this ended. */
};

struct tm_listing {
    GArray *work;      /* struct tm_work; made empty by the caller. */
    int64_t now_us;    /* The source's clock, as TM_INSTANT, read after the work was listed. */
    int64_t zone_us;   /* How far the source's default time zone is ahead of UTC. */
    bool stale;        /* Work may be missing from this list, but a later one can be whole. */
    const char *blind; /* A constant: why work cannot be seen from here and the fix; or NULL. */

    /* Where a counter stamps the TM_KEPT_CURRENT columns of 8 bytes, high byte first: no row can
     * still appear with a lower value, even if the listing is blind. Otherwise 0. */
    uint64_t lowest_open_version;
};

struct tm_read {
    const char *sql;                        /* One SELECT, whose items went through read_as. */
    const struct tm_column *const *columns; /* The items, as this driver described them. */
    size_t column_count;
    bool small;  /* Few rows are expected. */
    bool detach; /* The same database is written through other connections during the read. */
};

enum tm_action {
    TM_INSERT, /* Add every row. */
    TM_UPSERT, /* Update the rows whose key is there, and add the others. */
    TM_UPDATE, /* Update the rows whose key is there. */
    TM_DELETE, /* Remove the rows with these keys; the columns are the key. */
};

/* Each value is NULL or has passed tm_fit() for its column. Keys are distinct and not NULL. */
struct tm_write {
    enum tm_action action;
    const struct tm_table *table;
    const struct tm_column *const *columns; /* Of `table`, in the order of the rows' cells. */
    size_t column_count;
    size_t key_count; /* The key is the first columns. */
    struct tm_rows rows;
    bool last; /* Only `commit` follows, and the driver may do that with the write. */
};

/* A stream has this many receipts, one for each connection that may write at once. */
#define TM_LANES 4

struct tm_receipt {
    const struct tm_relation *table; /* The stream's target, beside which the receipts are kept. */
    const char *stream;              /* 32 hexadecimal digits. */
    char owner[33];                  /* Empty if the stream has no receipts. */
    int64_t batch[TM_LANES];
    int64_t next; /* Where receipt_advance takes a lane's batch. */
};

/* A batch's number is a count above bits that are drawn at random, so that two processes with one
 * state do not give their batches the same. */
#define TM_BATCH_DRAWN_BITS 24

static inline int64_t tm_batch_number_after(int64_t batch)
{
    const int32_t numbers = 1 << TM_BATCH_DRAWN_BITS;

    return (batch / numbers + 1) * numbers + g_random_int_range(0, numbers);
}

enum tm_change {
    TM_CREATE_TABLE, /* With its schema if need be, and with `key` as its primary key. */
    TM_ADD_KEY,
    TM_ADD_COLUMN,
    TM_WIDEN_COLUMN,
};

/* Only name, native and TM_NOT_NULL count in the table's columns. */
struct tm_ddl {
    enum tm_change change;
    const struct tm_table *table;
    size_t column; /* The one to add or widen. */
};

struct tm_driver {
    const char *name;
    const char *const *schemes; /* Without the colon; ends with NULL. */
    unsigned max_writers;       /* Transactions that can write to one database at once; 0: many. */
    bool names_files;           /* What follows the scheme is a path. */
    bool late_key;              /* Adding a new table's key after its first load is faster. */
    bool short_reads;           /* A read costs little to start, and more once it passes a batch. */

    /* Requests are slow and billed, so the core gathers many writes into one transaction, uses one
     * lane, and stays away while it has nothing to write. Such a driver is only a target, and needs
     * neither `shape` nor `list_work`. Its transactions have a receipt and no savepoints; only
     * `clear` and `write` take part in them, and reads do not see those. Their writes all have the
     * same columns and action, except that TM_INSERT may go with TM_UPSERT. Where two have one key,
     * the later stands. No failure blames rows. */
    bool gathers;

    /* Checks the URL without connecting. Gives a new string that names the database, the same
     * whatever the account, password, options and spelling of the scheme. */
    enum tm_status (*identify)(const struct tm_endpoint *endpoint, char **identity,
                               struct tm_error *error);

    /* Gives up within about ten seconds. */
    enum tm_status (*open)(const struct tm_endpoint *endpoint, enum tm_role role,
                           struct tm_conn **conn, struct tm_error *error);

    /* In any state. Rolls back; after `interrupt`, also asks the server to stop, within a second
     * or two. */
    void (*close)(struct tm_conn *conn);

    /* From any thread, without blocking: makes the operation in progress, and any later one, fail
     * at once with TM_RETRY. */
    void (*interrupt)(struct tm_conn *conn);

    /* Without blocking: false if the peer is known to have closed this idle connection. */
    bool (*alive)(struct tm_conn *conn);

    /* Appends the users' tables and views (struct tm_listed) of the database. */
    enum tm_status (*list_tables)(struct tm_conn *conn, GArray *tables, struct tm_error *error);

    /* Gives a new description, with the schema filled in where the engine has schemas, or
     * TM_MISSING. A query is not run; it has no key, and no flag that only a table could give. */
    enum tm_status (*describe)(struct tm_conn *conn, const struct tm_relation *relation,
                               struct tm_table **table, struct tm_error *error);

    /* In one cheap round trip: a number that changes when the columns or their types do. */
    enum tm_status (*shape)(struct tm_conn *conn, const struct tm_relation *relation,
                            uint64_t *shape, struct tm_error *error);

    /* Lists the work that is open in the database, less Tidemark's own source connections. What
     * has left the list is visible to any read that starts afterwards. */
    enum tm_status (*list_work)(struct tm_conn *conn, struct tm_listing *listing,
                                struct tm_error *error);

    /* Starts a streaming read, in either role and also within a transaction. `read` outlives it.
     * A read ends when it is done or fails; to abandon one, close the connection. */
    enum tm_status (*read_start)(struct tm_conn *conn, const struct tm_read *read,
                                 struct tm_error *error);

    /* Appends rows until the batch has `limit` bytes. Sets *done only when the server has said that
     * the result is whole. TM_STALE if its types are not those described. A value's cell never
     * depends on `small`. */
    enum tm_status (*read_next)(struct tm_conn *conn, struct tm_batch *batch, size_t limit,
                                bool *done, struct tm_error *error);

    /* A new string: the type for a created column that takes the values of `source`, which any
     * driver may have described. `key_count` is the size of the key that it is part of, or 0. */
    char *(*choose_type)(struct tm_conn *conn, const struct tm_column *source, size_t key_count);

    /* Appends the statements, each ended by ";\n", that `execute` takes to make the change. */
    void (*ddl)(struct tm_conn *conn, const struct tm_ddl *ddl, GString *out);

    /* Runs one or more statements and drops their results. `affected`, which may be NULL, gets the
     * rows that the last one matched. */
    enum tm_status (*execute)(struct tm_conn *conn, const char *sql, int64_t *affected,
                              struct tm_error *error);

    /* Opens a transaction. The statement may be held back to travel with the next. */
    enum tm_status (*begin)(struct tm_conn *conn, struct tm_error *error);

    /* After TM_RETRY the outcome is unknown. A deferred constraint may blame rows. */
    enum tm_status (*commit)(struct tm_conn *conn, struct tm_error *error);
    enum tm_status (*rollback)(struct tm_conn *conn, struct tm_error *error);

    /* Only where the driver gathers. Before a transaction's writes: removes the rows that meet the
     * condition. `table` outlives the transaction, as does that of its writes. */
    enum tm_status (*clear)(struct tm_conn *conn, const struct tm_table *table,
                            const char *condition, struct tm_error *error);

    /* Writes in bulk, within the open transaction. Keys match byte for byte whatever the column's
     * collation, no unique index is needed, and no row with another key is touched. A value that
     * the server would alter is TM_UNFIT. A table that has gone is TM_MISSING, and one whose
     * columns no longer are as described is TM_STALE. */
    enum tm_status (*write)(struct tm_conn *conn, const struct tm_write *write,
                            struct tm_error *error);

    /* Optional. Outside a transaction: moves the counters of TM_SEQUENCE columns past the table's
     * values, never back. */
    enum tm_status (*advance_sequences)(struct tm_conn *conn, const struct tm_table *table,
                                        struct tm_error *error);

    /* Outside a transaction: fills in owner and batches, waiting for any commit under way. Creates
     * the table of receipts if need be; TM_DENIED if there can be none. */
    enum tm_status (*receipt_read)(struct tm_conn *conn, struct tm_receipt *receipt,
                                   struct tm_error *error);

    /* Outside a transaction: stores owner and batches, whoever had the stream before. */
    enum tm_status (*receipt_claim)(struct tm_conn *conn, const struct tm_receipt *receipt,
                                    struct tm_error *error);

    /* First in a transaction: moves the lane's batch to `next`; TM_FENCED unless it and the owner
     * were as given. It may be held back to travel with the next statement; that one then fails in
     * its place, and nothing can be committed. */
    enum tm_status (*receipt_advance)(struct tm_conn *conn, const struct tm_receipt *receipt,
                                      unsigned lane, struct tm_error *error);
};
