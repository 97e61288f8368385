// SPDX-License-Identifier: MIT
/* LOAD DATA LOCAL from memory. */
#pragma once

#include "drivers/mysql/session.h"

/* How many warnings of a statement are looked at. Servers keep at least as many by default. */
#define TM_MYSQL_WARNINGS 64

/* The rows that a load has yet to send. */
struct tm_mysql_feed {
    const struct tm_write *write;
    struct tm_rows rows;
    GString *text;
    size_t sent; /* Of the text. */
    bool opened;
};

/* Before connecting: answers a server's requests for local files from my->feed alone. */
void tm_mysql_guard_files(struct tm_mysql *my);

/* Appends the statement that loads the write's rows into its table, or else into a stage. */
void tm_mysql_load_statement(GString *out, const struct tm_write *write, const char *stage);
