// SPDX-License-Identifier: MIT
/* What the files of the flavor for PostgreSQL share. */
#pragma once

#include "drivers/odbc/odbc.h"

/* Text forms are those of UTC, but a target's defaults and triggers must see its own zone. */
#define IN_UTC "SET LOCAL TimeZone = 'UTC'"
#define IN_OWN_ZONE "SET LOCAL TimeZone TO DEFAULT"

/* The type of the elements of a column's array. */
const char *odbc_postgres_staged_type(const struct tm_column *column);

enum tm_status odbc_postgres_write(struct odbc *conn, const struct tm_write *write,
                                   struct tm_error *error);
