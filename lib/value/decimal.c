// SPDX-License-Identifier: MIT
/* Splits, reads, rounds and orders decimal numbers. */
#include "lib/value/decimal.h"

#include "lib/base/buffer.h"

/* No engine holds more digits, and a short text must not ask for a huge one. */
#define MAX_EXPONENT 140000

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && g_ascii_isdigit(*at))
        at++;
    return at;
}

/* Splits as far as the digits go, keeping every zero, and returns where they end. */
static const char *split(const char *at, const char *end, struct tm_digits *digits)
{
    digits->negative = at < end && *at == '-';
    digits->whole = at + (at < end && (*at == '-' || *at == '+'));
    at = skip_digits(digits->whole, end);
    digits->whole_size = (size_t)(at - digits->whole);
    digits->fraction = at + (at < end && *at == '.');
    at = skip_digits(digits->fraction, end);
    digits->fraction_size = (size_t)(at - digits->fraction);
    return at;
}

bool tm_decimal_split(const struct tm_value *value, struct tm_digits *digits)
{
    const char *end = value->bytes + value->size;

    if (split(value->bytes, end, digits) != end)
        return false;
    for (; digits->whole_size > 0 && *digits->whole == '0'; digits->whole++)
        digits->whole_size--;
    while (digits->fraction_size > 0 && digits->fraction[digits->fraction_size - 1] == '0')
        digits->fraction_size--;
    digits->negative = digits->negative && digits->whole_size + digits->fraction_size > 0;
    return true;
}

/* The digit at a place counted from the first whole one, with zeros all around. */
static char digit_at(const struct tm_digits *digits, int64_t place)
{
    const size_t index = (size_t)place;

    if (place < 0 || index >= digits->whole_size + digits->fraction_size)
        return '0';
    if (index < digits->whole_size)
        return digits->whole[index];
    return digits->fraction[index - digits->whole_size];
}

/* Appends the digits before place `end`, with the point before place `point`. */
static void put_digits(GString *out, const struct tm_digits *digits, int64_t point, int64_t end)
{
    int64_t first = 0;

    while (first < end && digit_at(digits, first) == '0')
        first++;
    if (digits->negative && first < end)
        tm_append_byte(out, '-');
    for (int64_t place = first < end ? MIN(first, point - 1) : point - 1; place < MAX(point, end);
         place++) {
        if (place == point)
            tm_append_byte(out, '.');
        tm_append_byte(out, (char)(place < end ? digit_at(digits, place) : '0'));
    }
    tm_buffer_text(out);
}

static bool parse_non_finite(GString *out, const char *text, size_t size)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (size == strlen(words[i]) && memcmp(text, words[i], size) == 0)
            return g_string_append(out, words[i]) != NULL;
    return false;
}

bool tm_decimal_parse(GString *out, const char *text, size_t size)
{
    const char *end = text + size;
    struct tm_digits digits, power;
    const char *at = split(text, end, &digits);
    int64_t exponent = 0;

    if (digits.whole_size + digits.fraction_size == 0)
        return parse_non_finite(out, text, size);
    if (at < end) {
        if (g_ascii_tolower(*at) != 'e' || split(at + 1, end, &power) != end ||
            power.whole_size == 0 || power.whole + power.whole_size != end)
            return false;
        for (size_t i = 0; i < power.whole_size && exponent <= MAX_EXPONENT; i++)
            exponent = exponent * 10 + (power.whole[i] - '0');
        if (exponent > MAX_EXPONENT)
            return false;
        exponent = power.negative ? -exponent : exponent;
    }
    put_digits(out, &digits, (int64_t)digits.whole_size + exponent,
               (int64_t)(digits.whole_size + digits.fraction_size));
    return true;
}

void tm_decimal_round(GString *out, const struct tm_digits *digits, int32_t scale)
{
    const int64_t end = (int64_t)digits->whole_size + scale;
    g_autoptr(GString) kept = g_string_new("0");

    for (int64_t place = 0; place < end; place++)
        tm_append_byte(kept, digit_at(digits, place));
    if (digit_at(digits, end) >= '5') {
        size_t i = kept->len - 1;

        for (; kept->str[i] == '9'; i--)
            kept->str[i] = '0';
        kept->str[i]++;
    }
    const struct tm_digits rounded = {digits->negative, kept->str, "", kept->len, 0};
    put_digits(out, &rounded, (int64_t)kept->len - scale, (int64_t)kept->len);
}

/* -Infinity, negative, zero or positive, Infinity, NaN. */
static int rank(const struct tm_value *value, struct tm_digits *digits)
{
    if (tm_decimal_split(value, digits))
        return digits->negative ? -1 : 1;
    return value->bytes[0] == '-' ? -2 : value->bytes[0] == 'I' ? 2 : 3;
}

int tm_decimal_compare(const struct tm_value *a, const struct tm_value *b)
{
    struct tm_digits x, y;
    const int sign = rank(a, &x);
    const int other = rank(b, &y);

    if (sign != other || sign * sign != 1)
        return sign - other;
    if (x.whole_size != y.whole_size)
        return x.whole_size < y.whole_size ? -sign : sign;
    for (int64_t i = 0; i < (int64_t)(x.whole_size + MAX(x.fraction_size, y.fraction_size)); i++)
        if (digit_at(&x, i) != digit_at(&y, i))
            return digit_at(&x, i) < digit_at(&y, i) ? -sign : sign;
    return 0;
}
