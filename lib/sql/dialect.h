// SPDX-License-Identifier: MIT
/* How one engine's SQL differs from the others'. */
#pragma once

#include "lib/value/column.h"

struct tm_conn;

struct tm_dialect {
    char quote;               /* Around names, and doubled within them. */
    size_t max_name_bytes;    /* 0 for no limit. */
    const char *not_in_names; /* ASCII characters that no name may hold; may be NULL. */
    bool has_schemas;
    bool row_values;           /* (a, b) > (1, 2) uses an index. */
    bool backslash_escapes;    /* In users' string literals; "#" then starts a comment too. */
    bool reads_twice;          /* A row that changes during a read may come again in it. */
    bool joined_writes;        /* UPDATE t JOIN s SET, rather than UPDATE t SET FROM s. */
    bool update_by_alias;      /* UPDATE t SET FROM t JOIN s; DELETE is as in `joined_writes`. */
    bool counters_stay;        /* A TM_SEQUENCE column cannot be updated. */
    bool brackets;             /* Users may quote names in [ and ]. */
    const char *table_options; /* Ends CREATE TABLE; may be NULL. */
    const char *check_at_once; /* Stops deferring constraints in this transaction; may be NULL. */
    /* The function that says whether policies can make an update or delete pass over a table's rows
     * without a word; may be NULL. */
    const char *policed;

    /* Statements on the one savepoint. Where `set` is NULL, the standard ones serve. */
    struct {
        const char *set, *undo; /* The second also releases it. */
        const char *release;    /* May be NULL. */
    } savepoint;

    /* Optional. Makes a whole SELECT give at most that many rows, where LIMIT would not do. */
    void (*limit)(GString *select, int64_t rows);

    /* Appends a value that is not NULL, for comparison with `column` (by its index and collation),
     * whatever the session's settings. With no column, the value is TM_INT or TM_TEXT. */
    void (*literal)(GString *out, const struct tm_value *value, const struct tm_column *column);

    /* Optional. Appends the select item by which `expression`, of this column's type, is read. */
    void (*read_as)(GString *out, const char *expression, const struct tm_column *column);

    /* Optional. Appends `expression`, a staged column, as a value for `column`. */
    void (*unstage)(GString *out, const char *expression, const struct tm_column *column);

    /* Optional. Appends a condition that two values of `column` are the same byte for byte, where
     * "a = b" would not do. It must still let the index on `a` serve. */
    void (*same_key)(GString *out, const char *a, const char *b, const struct tm_column *column);
};
