// SPDX-License-Identifier: MIT
/* The drivers in this build. */
#pragma once

#include "lib/driver/driver.h"

#define DRIVER(name) extern const struct tm_driver tm_##name##_driver;
TM_DRIVERS
#undef DRIVER

/* Ends with NULL. */
extern const struct tm_driver *const tm_drivers[];
