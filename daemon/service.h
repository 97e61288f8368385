// SPDX-License-Identifier: MIT
/* The running daemon: its event loop, signals and reloads. */
#pragma once

#include "daemon/shared/command.h"
#include "daemon/shared/setup.h"

/* Runs until stopped, or in mode TM_FLEET_ONCE until caught up. */
enum exit_code service_run(const struct setup *setup, struct tm_config *config,
                           struct tm_fleet_options options);
