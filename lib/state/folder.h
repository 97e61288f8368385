// SPDX-License-Identifier: MIT
/* The state folder: its lock, and the catalogue of streams. Each stream has a file of its own. */
#pragma once

#include <jansson.h>

#include "lib/state/db.h"

struct tm_folder {
    char *path;
    int lock;
    struct tm_db *catalogue;
};

/* Creates the folder, for this user only, and locks it. TM_RETRY if another process has it. */
enum tm_status tm_folder_open(struct tm_folder *folder, const char *path, struct tm_error *error);
void tm_folder_close(struct tm_folder *folder);

/* Gives a new object of records by name. */
enum tm_status tm_catalogue_read(const struct tm_folder *folder, json_t **records,
                                 struct tm_error *error);

/* Stores these records at once. JSON's null removes one. */
enum tm_status tm_catalogue_write(const struct tm_folder *folder, json_t *records,
                                  struct tm_error *error);
