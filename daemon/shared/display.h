// SPDX-License-Identifier: MIT
/* Tables and progress for people. Whatever a name or value holds, it is printed as text. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

enum style {
    PLAIN,
    NUMBER,
    SECONDS,
    BYTES,
};

struct heading {
    const char *title; /* NULL ends a list. */
    const char *key;
    enum style style;
    bool optional; /* Left out if no row has anything to show in it. */
};

extern const struct heading written_headings[];

/* Prints an array of objects. */
void display_table(const struct heading *headings, const json_t *rows);

/* Prints "subject: text" on stdout; the subject may be NULL. */
void display_line(const char *subject, const char *text);

/* A bar on a terminal, and a line now and then elsewhere, on stderr. */
struct meter {
    int64_t began_us, shown_us, first_rows, last_rows;
    bool drawn;
};

void meter_show(struct meter *meter, int64_t rows, int64_t total);
void meter_clear(struct meter *meter);
