// SPDX-License-Identifier: MIT
/* Lists the drivers that the Makefile found. */
#include "drivers/registry.h"

#define DRIVER(name) &tm_##name##_driver,
const struct tm_driver *const tm_drivers[] = {TM_DRIVERS NULL};
