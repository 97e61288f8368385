// SPDX-License-Identifier: MIT
/* Decimal numbers, held as text. */
#pragma once

#include "lib/value/value.h"

/* The significant digits of a finite decimal: no leading or trailing zero. */
struct tm_digits {
    bool negative;
    const char *whole, *fraction;
    size_t whole_size, fraction_size;
};

/* Splits a TM_DECIMAL. False for NaN and the infinities. */
bool tm_decimal_split(const struct tm_value *value, struct tm_digits *digits);

/* Appends the TM_DECIMAL form of a number in any usual notation. False if it is not one. */
bool tm_decimal_parse(GString *out, const char *text, size_t size);

/* Appends the number rounded, half away from zero, to `scale` digits after the point. */
void tm_decimal_round(GString *out, const struct tm_digits *digits, int32_t scale);

int tm_decimal_compare(const struct tm_value *a, const struct tm_value *b);
