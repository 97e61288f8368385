// SPDX-License-Identifier: MIT
/* A configuration file as a tree of settings that know where they were written. */
#pragma once

#include <libconfig.h>

#include "lib/base/error.h"

struct tm_document {
    config_t tree;
    GPtrArray *places; /* "file:line" for each line that the parser saw. */
    char *folder;
};

/* Starts an empty one. Relative paths start from `folder`. */
void tm_document_init(struct tm_document *document, const char *folder);
void tm_document_clear(struct tm_document *document);

/* In the tree, numbers are strings and arrays are lists. */
enum tm_status tm_document_read(struct tm_document *document, const char *path,
                                struct tm_error *error);

const char *tm_document_place(const struct tm_document *document, const config_setting_t *setting);
