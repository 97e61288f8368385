// SPDX-License-Identifier: MIT
/* PostgreSQL's types, and what the driver records about a column. */
#pragma once

#include <libpq-fe.h>

#include "lib/value/column.h"

/* The types that travel in binary, and then all others, which travel as their text. */
enum pg_form {
    PG_BOOL,
    PG_INT2,
    PG_INT4,
    PG_INT8,
    PG_OID,
    PG_FLOAT4,
    PG_FLOAT8,
    PG_NUMERIC,
    PG_MONEY,
    PG_DATE,
    PG_TIME,
    PG_TIMESTAMP,
    PG_TIMESTAMPTZ,
    PG_UUID,
    PG_BYTEA,
    PG_TEXT,
    PG_VARCHAR,
    PG_BPCHAR,
    PG_NAME,
    PG_JSON,
    PG_JSONB,
    PG_OTHER,
};

/* A column's `code` is its form and these. The last two are the same for all of a table's. */
enum pg_trait {
    PG_FORM_MASK = 0xff,
    PG_VERBATIM = 1 << 8,   /* PG_OTHER, but kept as given, and text in binary too: an enum. */
    PG_ORDERED = 1 << 9,    /* Known to have "=" and "<". */
    PG_FOLDS = 1 << 10,     /* "=" may hold between different values. */
    PG_IMMUTABLE = 1 << 11, /* An identity that UPDATE may not set. */
    PG_CUSTOM = 1 << 12,    /* Another database may lack the declared type. */
    PG_POLICED = 1 << 13,   /* Row-level security applies to this account. */
    PG_PLAIN = 1 << 14,     /* COPY does what INSERT would, and the key's index covers all rows. */
};

struct pg_type {
    Oid oid, array; /* Of the values that travel. */
    int size;       /* In binary; 0 if it varies. */
    enum tm_kind kind;
    uint32_t flags;
    int64_t min, max;
};

extern const struct pg_type pg_types[];

static inline enum pg_form pg_form_of(const struct tm_column *column)
{
    return (enum pg_form)(column->code & PG_FORM_MASK);
}

/* Whether the server parses the column's values from text, and so may change them. */
static inline bool pg_is_parsed(const struct tm_column *column)
{
    return pg_form_of(column) == PG_OTHER && !(column->code & PG_VERBATIM);
}

/* A column's type with any domains taken off. */
struct pg_base {
    Oid oid;
    int modifier;
    const char *name; /* As SQL, with the modifier. */
};

/* Fills in kind, limits, form and detail. Money keeps the scale that the column has. */
void pg_set_type(struct tm_column *column, struct pg_base base);
struct pg_base pg_base_of(const struct tm_column *column);

/* Whether a result's field has exactly the column's type. */
bool pg_has_type(const PGresult *result, int field, const struct tm_column *column);

/* Whether a field that went through read_as holds values as the column describes them. */
bool pg_reads_as(const PGresult *result, int field, const struct tm_column *column);
