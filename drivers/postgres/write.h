// SPDX-License-Identifier: MIT
/* What the two ways of writing share. */
#pragma once

#include "drivers/postgres/postgres.h"

/* Appends a query for no rows, whose result has the present types of the write's columns and whose
 * lock keeps them so. */
void pg_sql_types(GString *out, const struct tm_write *write);
enum tm_status pg_check_types(const PGresult *types, const struct tm_write *write,
                              struct tm_error *error);

enum tm_status pg_fail_digits(struct tm_error *error);

/* Writes by set-based statements, whose stage is one binary array for each column. */
enum tm_status pg_write_staged(struct pg_conn *conn, const struct tm_write *write,
                               struct tm_error *error);

/* Up to this many rows, a round trip costs more than any other saving. */
#define PG_FEW_ROWS 200
