// SPDX-License-Identifier: MIT
/* Builds the pieces of SQL that all engines share. Each function appends to `out`. */
#pragma once

#include "lib/driver/driver.h"

void tm_sql_name(GString *out, const struct tm_dialect *dialect, const char *name);

/* A table's qualified name, or a query in parentheses with its alias. */
void tm_sql_relation(GString *out, const struct tm_dialect *dialect,
                     const struct tm_relation *relation);

/* The quoted names, separated by commas. */
void tm_sql_columns(GString *out, const struct tm_dialect *dialect,
                    const struct tm_column *const *columns, size_t count);

/* A string as a literal. */
void tm_sql_text(GString *out, const struct tm_dialect *dialect, const char *text);

/* The condition that policies apply to the table, in a dialect that has `policed`. */
void tm_sql_policed(GString *out, const struct tm_dialect *dialect,
                    const struct tm_relation *relation);

/* TM_UNFIT, for an update or delete that a policy kept from a row. */
enum tm_status tm_sql_fail_by_policy(struct tm_error *error);

/* "SELECT items FROM relation". An expression that is NULL, like `expressions` itself, stands for
 * the column's name. */
void tm_sql_select(GString *out, const struct tm_dialect *dialect,
                   const struct tm_relation *relation, const struct tm_column *const *columns,
                   const char *const *expressions, size_t count);

/* Ends a SELECT, so that it gives at most that many rows. */
void tm_sql_limit(GString *select, const struct tm_dialect *dialect, int64_t rows);

/* The condition that the columns, in order, sort after the given cells. */
void tm_sql_after(GString *out, const struct tm_dialect *dialect,
                  const struct tm_column *const *columns, size_t count, const char *cells);

/* The condition that the columns equal the first cells of one of the rows, of which there is one
 * at least. */
void tm_sql_among(GString *out, const struct tm_dialect *dialect,
                  const struct tm_column *const *columns, size_t count, struct tm_rows rows);

/* A copy of a script's first statement, which may be empty. Moves *script to the next. */
char *tm_sql_take(const struct tm_dialect *dialect, const char **script);

/* A copy of a user's SQL without the semicolons, comments and space at its end. NULL if it holds
 * a second statement. */
char *tm_sql_trim(const struct tm_dialect *dialect, const char *sql);

/* Runs a read to its end, appending all its rows. */
enum tm_status tm_sql_read_all(struct tm_conn *conn, const struct tm_read *read,
                               struct tm_batch *rows, struct tm_error *error);
