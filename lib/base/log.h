// SPDX-License-Identifier: MIT
/* The log: one line on stderr for each event. */
#pragma once

#include <syslog.h>

#include "lib/base/error.h"

/* Events less urgent than `level` are left out. Under systemd lines carry their priority. */
void tm_log_open(int level, bool with_time);

void tm_log(int level, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The message after its subject, which may be NULL, and then the hint. */
void tm_log_error(int level, const char *subject, const struct tm_error *error);
