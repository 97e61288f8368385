// SPDX-License-Identifier: MIT
/* The control socket: one JSON object to a line, each way. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define WIRE_SOCKET "control.sock"

/* Each gives a descriptor, or -1 with errno set. */
int wire_connect(const char *state_dir);
int wire_listen(const char *state_dir);

bool wire_send(int fd, const json_t *message);

/* The next message, or NULL if the peer has left, sent something else, or passed a limit. `buffer`
 * keeps what was read beyond it. */
json_t *wire_receive(int fd, GString *buffer, size_t max_bytes, int64_t deadline_us);
