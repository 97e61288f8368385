// SPDX-License-Identifier: MIT
/* MySQL's character sets, and which texts a column in one of them keeps. */
#pragma once

#include "drivers/mysql/session.h"

enum tm_mysql_repertoire {
    TM_MYSQL_ALL_UNICODE,
    TM_MYSQL_BASIC_PLANE,
    TM_MYSQL_LATIN1,
    TM_MYSQL_ASCII,
    TM_MYSQL_LEGACY, /* Only the server knows which characters it has. */
};

struct tm_mysql_charset {
    const char *name;
    enum tm_mysql_repertoire repertoire;
    uint32_t min_bytes, max_bytes; /* Of a character. */
    bool is_utf8;                  /* Its bytes are UTF-8 as they are. */
};

/* For a name, or a collation's, at the start of the text. NULL stands for utf8mb4. */
const struct tm_mysql_charset *tm_mysql_charset(const char *name);

/* Asks the server, once for the whole process, which characters a legacy set keeps. */
enum tm_status tm_mysql_charset_learn(struct tm_mysql *my, const char *collation,
                                      struct tm_error *error);

/* The `adapt` of a text column that is not in utf8mb4. */
const char *tm_mysql_adapt_charset(const struct tm_column *column, struct tm_value *value,
                                   GString *scratch);
