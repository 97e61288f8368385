// SPDX-License-Identifier: MIT
/* Answers tidemarkctl. Each client has a thread, so that a slow one holds up nobody. */
#pragma once

#include <ev.h>

#include "daemon/shared/command.h"

struct server;

enum tm_status server_open(struct ev_loop *loop, const char *state_dir, const struct host *host,
                           struct server **server, struct tm_error *error);

/* Gives up the commands in progress, and waits for their threads. */
void server_close(struct server *server);
