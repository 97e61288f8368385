// SPDX-License-Identifier: MIT
/* Values as the server reads them. These appends do not keep the terminating NUL. */
#pragma once

#include "lib/driver/driver.h"

/* Appends a value that is neither NULL, TM_TEXT nor TM_BYTES, without quotes. */
void tm_mysql_format_plain(GString *out, const struct tm_value *value);

/* Whether what tm_mysql_format_plain() gives for this kind needs no quotes in a statement. */
static inline bool tm_mysql_is_number(enum tm_kind kind)
{
    return kind == TM_BOOL || kind == TM_INT || kind == TM_FLOAT || kind == TM_DECIMAL;
}

/* Appends a row as a line for LOAD DATA. */
void tm_mysql_format_line(GString *out, const struct tm_write *write, const char *cells);

/* Appends a row as literals with commas between them; with `named`, called c0, c1 and so on. */
void tm_mysql_format_values(GString *out, const struct tm_write *write, const char *cells,
                            bool named);
