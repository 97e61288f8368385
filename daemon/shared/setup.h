// SPDX-License-Identifier: MIT
/* What both programs take from the command line to find their configuration. */
#pragma once

#include "lib/fleet/fleet.h"

#define DEFAULT_CONFIG "/etc/tidemark/tidemark.conf"

struct setup {
    const char *path, *state_dir;
    struct tm_shorthand urls; /* Used instead of the file if it has a source. */
};

/* Prepares the process: signals, limits and the allocator. */
void setup_process(void);

/* Returns a copy of the arguments, and blanks the passwords in those that the process list shows.
 */
char **setup_hide_passwords(char **argv);

/* NULL on failure. */
struct tm_config *setup_load(const struct setup *setup, struct tm_error *error);

/* Waits a little if another process has the state folder, as tidemarkctl does for a moment. */
enum tm_status setup_open_fleet(struct tm_config *config, const struct tm_fleet_options *options,
                                struct tm_fleet **fleet, struct tm_error *error);
