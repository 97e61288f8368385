// SPDX-License-Identifier: MIT
/* MySQL's column types and character sets, in the terms of struct tm_column. */
#pragma once

#include "drivers/mysql/charset.h"

/* Types that are handled alike. */
enum tm_mysql_family {
    TM_MYSQL_INTEGER,
    TM_MYSQL_YEAR,
    TM_MYSQL_BIT,
    TM_MYSQL_DECIMAL,
    TM_MYSQL_FLOAT,
    TM_MYSQL_TEMPORAL,
    TM_MYSQL_CHAR,
    TM_MYSQL_VARCHAR,
    TM_MYSQL_TEXT,
    TM_MYSQL_BINARY,
    TM_MYSQL_VARBINARY,
    TM_MYSQL_BLOB,
    TM_MYSQL_ENUM,
    TM_MYSQL_SET,
    TM_MYSQL_JSON,
    TM_MYSQL_GEOMETRY,
    TM_MYSQL_PLUGIN, /* MariaDB's UUID and addresses, which travel as text. */
    TM_MYSQL_UNKNOWN,
};

struct tm_mysql_type {
    const char *name;
    enum tm_mysql_family family;
    enum tm_kind kind;
    uint32_t size; /* Bytes: of a value where that is fixed, or the most in a TEXT or BLOB. */
};

/* A type as it is written, taken apart. */
struct tm_mysql_declared {
    const struct tm_mysql_type *type;
    int32_t length, scale; /* The numbers in parentheses; -1 where absent. */
    bool is_unsigned;
};

struct tm_mysql_declared tm_mysql_declared(const char *text);

/* Fills in a column from its type and its collation, which may be NULL and becomes its `detail`. */
void tm_mysql_set_type(const struct tm_mysql *my, struct tm_column *column, const char *type,
                       const char *collation);

/* Fills in a column from a field of a result. */
void tm_mysql_set_field(const struct tm_mysql *my, struct tm_column *column,
                        const MYSQL_FIELD *field);

/* The kind that a field's values have, if nothing else is known of it. */
enum tm_kind tm_mysql_field_kind(const MYSQL_FIELD *field);

static inline enum tm_mysql_family tm_mysql_family(const struct tm_column *column)
{
    return (enum tm_mysql_family)column->code;
}

/* Whether the column can hold bytes that stand for no character, which the server shows as "?". */
bool tm_mysql_has_gaps(const struct tm_column *column);

/* Whether `native` may misspell labels: the catalogue shows "?" for an emoji. */
bool tm_mysql_labels_in_doubt(const struct tm_column *column);

/* A new string: a type for the text, with the column's collation unless that is NULL. */
char *tm_mysql_collated(const char *type, const char *collation);

/* Sets the column's `adapt`, if it needs one, and the length of an ENUM or SET. */
void tm_mysql_set_adapt(const struct tm_mysql *my, struct tm_column *column,
                        const struct tm_mysql_declared *declared);

/* The `adapt` of MySQL's JSON. */
const char *tm_mysql_adapt_json(const struct tm_column *column, struct tm_value *value,
                                GString *scratch);
