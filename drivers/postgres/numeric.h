// SPDX-License-Identifier: MIT
/* Converts between TM_DECIMAL and the binary forms of numeric and money. */
#pragma once

#include "lib/value/value.h"

/* Appends the text of a numeric. False if the bytes are not one. */
bool pg_numeric_decode(GString *out, const char *bytes, size_t size);

/* Writes a numeric, of at most value->size + PG_NUMERIC_EXTRA bytes, and returns its end; or NULL
 * if the type has no room for so many digits. */
char *pg_numeric_encode(char *to, const struct tm_value *value);
#define PG_NUMERIC_EXTRA 12

/* Money is a count of units, of which 10 to the power `scale` make one. */
void pg_money_decode(GString *out, int64_t units, int32_t scale);
bool pg_money_units(const struct tm_value *value, int32_t scale, int64_t *units);
