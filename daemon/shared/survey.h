// SPDX-License-Identifier: MIT
/* Looks over the tables of a database. */
#pragma once

#include "daemon/shared/command.h"

/* Appends an object for each: table, kind, estimated_rows, key, watermark. */
enum tm_status survey_tables(struct tm_pool *pool, json_t *tables, struct tm_error *error);
