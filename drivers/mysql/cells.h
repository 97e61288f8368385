// SPDX-License-Identifier: MIT
/* Turns the values of a result into cells. Both protocols meet in a slot, so they give the same. */
#pragma once

#include "drivers/mysql/session.h"

/* The libraries differ on their type for true and false. */
typedef __typeof__(*(MYSQL_BIND){0}.is_null) tm_mysql_flag;

/* One column's value in the current row, as the binary protocol delivers it. */
struct tm_mysql_slot {
    enum enum_field_types form; /* LONGLONG, FLOAT, DOUBLE, TIME, DATETIME or STRING. */
    enum tm_kind kind;          /* Of the cell. */
    bool is_unsigned;
    tm_mysql_flag is_null;
    unsigned long size;
    const char *bytes;
    union {
        int64_t integer;
        float narrow;
        double real;
        MYSQL_TIME time;
    };
};

/* Sets up a slot. False if the field is not of the column's type. */
bool tm_mysql_slot_init(struct tm_mysql_slot *slot, const MYSQL_FIELD *field,
                        const struct tm_column *column);

/* Fills a slot that is not for floats from the text protocol. */
void tm_mysql_slot_parse(struct tm_mysql_slot *slot, const char *text, unsigned long size);

/* Appends the slots as a row. False, with nothing added, if a value is not of its slot's kind. */
bool tm_mysql_put_row(struct tm_batch *batch, const struct tm_mysql_slot *slots, size_t count,
                      GString *scratch);
