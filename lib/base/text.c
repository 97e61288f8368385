// SPDX-License-Identifier: MIT
/* Compares, guesses and escapes names. */
#include "lib/base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <xxhash.h>

static char *fold(const char *text)
{
    return g_utf8_validate(text, -1, NULL) ? g_utf8_casefold(text, -1) : g_strdup(text);
}

bool tm_same_but_case(const char *a, const char *b)
{
    if (g_str_is_ascii(a) && g_str_is_ascii(b))
        return g_ascii_strcasecmp(a, b) == 0;

    g_autofree char *x = fold(a);
    g_autofree char *y = fold(b);

    return g_str_equal(x, y);
}

bool tm_glob_matches(const char *pattern, const char *name)
{
    g_autofree char *x = fold(pattern);
    g_autofree char *y = fold(name);

    return g_str_equal(x, y) || fnmatch(x, y, 0) == 0;
}

bool tm_is_glob(const char *pattern)
{
    return strpbrk(pattern, "*?[") != NULL;
}

static size_t edit_distance(const char *a, const char *b)
{
    const size_t size = strlen(b);
    g_autofree size_t *row = g_new(size_t, size + 1);

    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= size; j++) {
            const size_t replace = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

void tm_guess_offer(struct tm_guess *guess, const char *candidate)
{
    const size_t distance = edit_distance(guess->word, candidate);

    if (!guess->best || distance < guess->distance) {
        guess->best = candidate;
        guess->distance = distance;
    }
}

void tm_append_printable(GString *out, const char *text)
{
    while (*text) {
        const gunichar c = g_utf8_get_char_validated(text, -1);
        const bool reorders = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

        if (!g_unichar_validate(c) || g_unichar_iscntrl(c) || reorders) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        } else {
            g_string_append_unichar(out, c);
            text = g_utf8_next_char(text);
        }
    }
}

json_t *tm_json_text(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

    return valid ? json_string(valid) : json_null();
}

const char *tm_json_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t tm_json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool tm_json_flag(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);

    return json_is_true(member);
}

void tm_hash_text(char hex[33], const char *text)
{
    const XXH128_hash_t hash = XXH3_128bits(text, strlen(text));

    g_snprintf(hex, 33, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}
