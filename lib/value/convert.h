// SPDX-License-Identifier: MIT
/* Changes a value's kind, where the other kind can say the same. */
#pragma once

#include "lib/value/value.h"

/* Returns NULL or, as a constant, why not. New bytes go to `scratch`, which is emptied first.
 * With `round`, digits that the other kind has no room for are given up. */
const char *tm_convert(struct tm_value *value, enum tm_kind kind, bool round, GString *scratch);
