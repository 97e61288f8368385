// SPDX-License-Identifier: MIT
/* Small jobs on names and messages. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

bool tm_same_but_case(const char *a, const char *b);

/* Whether a shell pattern matches, ignoring case. */
bool tm_glob_matches(const char *pattern, const char *name);
bool tm_is_glob(const char *pattern);

/* Finds the likeliest meaning of a mistyped word: offer each candidate, then read `best`. */
struct tm_guess {
    const char *word;
    const char *best;
    size_t distance;
};

void tm_guess_offer(struct tm_guess *guess, const char *candidate);

/* Appends text with control characters and invalid bytes escaped, so that it is safe to print. */
void tm_append_printable(GString *out, const char *text);

/* A JSON string from text that may not be valid UTF-8; JSON's null for NULL. */
json_t *tm_json_text(const char *text);

/* Members of an object; NULL or 0 where they are absent. */
const char *tm_json_string(const json_t *object, const char *key);
int64_t tm_json_int(const json_t *object, const char *key);
bool tm_json_flag(const json_t *object, const char *key);

/* A hash as 32 hexadecimal digits. */
void tm_hash_text(char hex[33], const char *text);
