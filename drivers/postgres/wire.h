// SPDX-License-Identifier: MIT
/* Converts between cells and PostgreSQL's binary fields: a length in 4 bytes, and the value. */
#pragma once

#include "lib/value/batch.h"
#include "lib/value/column.h"

/* Binary COPY data starts with a signature, no flags and no extension. */
#define PG_COPY_HEADER "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"
#define PG_COPY_HEADER_SIZE (sizeof PG_COPY_HEADER - 1)

/* Adds a row of COPY data to the batch. False, adding nothing, if it is not one of such columns. */
bool pg_decode_row(struct tm_batch *batch, const char *row, size_t size,
                   const struct tm_column *const *columns, size_t count, GString *scratch);

/* Appends a row of COPY data. These two return false if a number has too many digits. */
bool pg_encode_row(GString *out, const char *cells, const struct tm_column *const *columns,
                   size_t count);

/* Appends to each of `arrays` an array of one column's values. */
bool pg_encode_arrays(GString *const *arrays, struct tm_rows rows,
                      const struct tm_column *const *columns, size_t count);
