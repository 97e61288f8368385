// SPDX-License-Identifier: MIT
/* The statements and operations that drivers for SQL engines share, steered by their dialect. */
#pragma once

#include "lib/sql/sql.h"

/* The `ddl` operation in standard SQL. A driver wraps it for the changes that it words otherwise.
 */
void tm_sql_ddl(struct tm_conn *conn, const struct tm_ddl *ddl, GString *out);

/* Pieces of that, with no semicolon. */
void tm_sql_create_table(GString *out, const struct tm_dialect *dialect,
                         const struct tm_table *table);
void tm_sql_define_column(GString *out, const struct tm_dialect *dialect,
                          const struct tm_column *column);

/* Set-based writes from a stage: a table or subquery, given as SQL, whose columns c0, c1... hold
 * the write's. Each appends one statement, with no semicolon. The target's alias is t. */

/* The condition that t and the stage, as s, have the same key. */
void tm_sql_keys_match(GString *out, const struct tm_dialect *dialect,
                       const struct tm_write *write);

/* Sets the columns beyond the key that can be set, of which there must be one. */
bool tm_sql_updates_any(const struct tm_dialect *dialect, const struct tm_write *write);
void tm_sql_update_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage);

/* For TM_UPSERT, only of the keys that are absent. `modifier` goes before the SELECT. */
void tm_sql_insert_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage, const char *modifier);

void tm_sql_delete_staged(GString *out, const struct tm_dialect *dialect,
                          const struct tm_write *write, const char *stage);

/* The receipt operations, for an engine with transactions. */
enum tm_status tm_sql_receipt_read(struct tm_conn *conn, struct tm_receipt *receipt,
                                   struct tm_error *error);
enum tm_status tm_sql_receipt_claim(struct tm_conn *conn, const struct tm_receipt *receipt,
                                    struct tm_error *error);
enum tm_status tm_sql_receipt_advance(struct tm_conn *conn, const struct tm_receipt *receipt,
                                      unsigned lane, struct tm_error *error);

/* The two halves of that, for a driver that holds it back: a new statement, and what follows from
 * its outcome and the rows that it matched. */
char *tm_sql_receipt_step(const struct tm_conn *conn, const struct tm_receipt *receipt,
                          unsigned lane);
enum tm_status tm_sql_receipt_judge(enum tm_status status, int64_t affected,
                                    struct tm_error *error);
