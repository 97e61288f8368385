// SPDX-License-Identifier: MIT
/* What is known of the database behind an ODBC driver, beyond what the standard says.
 *
 * ODBC's own descriptions leave out things on which exactness depends (partial indexes, computed
 * columns, time zones), and some drivers alter values. A flavor makes up for that. Each member that
 * is NULL or false leaves the standard's way. */
#pragma once

#include <sql.h>
#include <sqlext.h>

#include "drivers/sql/statements.h"

struct odbc;

/* How a column's values are fetched. */
enum odbc_form {
    ODBC_TEXT,
    ODBC_BYTES,
    ODBC_HEX, /* Bytes, as their digits. */
    ODBC_INTEGER,
    ODBC_DOUBLE,
    ODBC_SPELT,  /* As ASCII, which is read as the column's kind. */
    ODBC_TAGGED, /* As text, which the flavor's `untag` reads. */
};

enum odbc_flavor_id {
    FLAVOR_STANDARD,
    FLAVOR_POSTGRES,
    FLAVOR_SQLITE,
    FLAVOR_TSQL,
};

/* A column's `code`. Its `detail` is the signature of its type in a result. */
struct odbc_code {
    unsigned own : 8; /* The flavor's. */
    unsigned form : 3;
    unsigned recast : 1; /* read_as changes its type. */
    unsigned flavor : 4;
    signed sql_type : 16;
};

static inline struct odbc_code odbc_code_of(const struct tm_column *column)
{
    struct odbc_code code;

    memcpy(&code, &column->code, sizeof code);
    return code;
}

static inline void odbc_set_code(struct tm_column *column, struct odbc_code code)
{
    memcpy(&column->code, &code, sizeof code);
}

/* What a result, and for a table the catalogue, says of a column's type. */
struct odbc_type {
    SQLSMALLINT sql_type, digits;
    SQLULEN size;
    bool is_unsigned;
    char name[128];
    const char *declared; /* From the flavor's `columns`; NULL without that, and in a query. */
    const char *traits;   /* The same, but never NULL. */
};

/* The first rule that matches a diagnostic gives its status. Members that are zero match any. */
struct odbc_rule {
    enum tm_status status;
    const char *state; /* How the SQLSTATE starts. */
    SQLINTEGER number;
    const char *words; /* In the message, which is put in lower case. */
    const char *hint;
};

struct odbc_flavor {
    enum odbc_flavor_id id;
    const char *dbms; /* Its SQL_DBMS_NAME. */
    struct tm_dialect dialect;
    const struct odbc_rule *rules; /* Ends with TM_OK. */
    bool wide; /* Text travels as UTF-16. A flavor without this needs a driver that passes UTF-8. */
    bool no_arrays;        /* Its driver mixes up the values in arrays of parameters. */
    bool batches;          /* Several statements can be sent at once. */
    bool readers_block;    /* An open result keeps writers waiting. */
    bool cancel_elsewhere; /* SQLCancel() is only safe on an idle statement, and stops them all. */
    bool cursors; /* Blocks come by FETCH from a cursor, and give their long values in pieces. */
    unsigned max_writers;
    bool late_key;
    bool values_as_text; /* The server, not the driver, converts decimals, times and UUIDs. */

    const char *session;     /* Run on every connection. */
    const char *read_only;   /* And then on a source's. */
    const char *begin;       /* With it, COMMIT and ROLLBACK are sent as SQL too. */
    const char *open_cursor; /* Opens "tidemark" in a transaction, for the SELECT that follows. */
    const char *close_cursor;
    const char *insert, *update; /* What goes before the table's name in those statements. */
    const char *refresh;         /* Makes the connection notice changes to tables. */
    const char *schema;          /* Selects the default schema, and the default zone in seconds. */

    /* In place of catalogue calls. In these, %1$s is the schema and %2$s the table, as literals;
     * for `tables` both are NULL when all are wanted. A flag is 0 or 1. */
    const char *tables; /* schema, name, 'TABLE' or 'VIEW' or 'PARTITION' */
    const char
        *columns; /* name, nullable, default, declared type, traits: g(enerated), s(equence) */
    const char *indexes; /* name, not unique, column, filter; by index, "(primary)" first */
    const char *parents; /* schema, name */

    /* A new string: the statement as the driver can take it. */
    char *(*reword)(const char *sql);
    /* Improves on the standard reading of a type, which the column has on entry. */
    void (*refine)(struct tm_column *column, struct odbc_code *code, const struct odbc_type *type);
    /* Appends the cell for a value of the form ODBC_TAGGED. False if it is malformed. */
    bool (*untag)(GString *cells, char *text, size_t size);

    /* As in driver.h, for a connection that is a struct odbc. */
    enum tm_status (*list_work)(struct odbc *conn, struct tm_listing *listing,
                                struct tm_error *error);
    char *(*choose_type)(struct tm_conn *conn, const struct tm_column *source, size_t key_count);
    void (*ddl)(struct tm_conn *conn, const struct tm_ddl *ddl, GString *out);
    enum tm_status (*write)(struct odbc *conn, const struct tm_write *write,
                            struct tm_error *error);
    enum tm_status (*advance_sequences)(struct odbc *conn, const struct tm_table *table,
                                        struct tm_error *error);
};

extern const struct odbc_flavor odbc_standard, odbc_postgres, odbc_sqlite, odbc_tsql;
