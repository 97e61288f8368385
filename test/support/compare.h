// SPDX-License-Identifier: MIT
/* Compares tables by value across engines, through their own clients and none of Tidemark's code.
 * Lists end with NULL and, like strings, belong to the harness. */
#pragma once

#include "test/support/harness.h"

/* A name in double quotes. */
const char *quoted(const char *name);

/* The tables, less Tidemark's own; and a table's columns, in order. */
char **db_tables(struct db *db);
char **db_columns(struct db *db, const char *table);

/* A table's rows as sorted lines, "1|'text'|NULL", in which equal values read the same on every
 * engine. The types of `model_table`, whose columns are in the same order, say what a value means.
 * MySQL's all-zero date reads as NULL. */
char **db_rows(struct db *db, const char *table, struct db *model, const char *model_table);

/* Fails, showing a row that differs, unless the two hold the same values. */
void assert_same_table(struct db *source, struct db *target, const char *table);
