// SPDX-License-Identifier: MIT
/* The parts of tidemarkctl that never run in the daemon. */
#pragma once

#include "daemon/shared/command.h"
#include "daemon/shared/setup.h"

/* Prints a reply as JSON or as text, from the same fields. */
void render_reply(const json_t *request, const json_t *reply);

/* The command "init". `state_dir` may be NULL. */
enum exit_code init_print(const json_t *request, const char *state_dir);
