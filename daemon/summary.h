// SPDX-License-Identifier: MIT
/* What a single run shows: its progress, and a table at its end. */
#pragma once

#include "daemon/shared/command.h"
#include "daemon/shared/display.h"

void summary_progress(const GPtrArray *members, struct meter *meter);

/* `only` is the pattern that the run was limited to, or NULL. */
enum exit_code summary_print(struct tm_fleet *fleet, const char *only);
