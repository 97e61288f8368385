// SPDX-License-Identifier: MIT
/* Makes a value ready for a target column, or says why it would not arrive exactly. */
#pragma once

#include "lib/value/column.h"

/* Working space, reused from value to value. */
struct tm_fitter {
    GString *scratch[4];
    bool round;          /* Take the nearest value that fits, where there is one. */
    uint64_t zero_dates; /* Counts the all-zero dates that became NULL. */
};

void tm_fitter_init(struct tm_fitter *fitter, bool round);
void tm_fitter_clear(struct tm_fitter *fitter);

/* Returns NULL and leaves in *value one that the column holds: NULL, or of the column's kind, or a
 * TM_ODD_DATE where those are allowed, or anything that a TM_LOOSE column's `adapt` passed. Its
 * bytes last until the next call. Otherwise returns the reason, a constant. */
const char *tm_fit(struct tm_fitter *fitter, const struct tm_column *column,
                   struct tm_value *value);

/* Whether tm_fit() would take each value just as it is, for columns that are not loose. Much
 * cheaper than asking it. */
bool tm_fit_unchanged(struct tm_fitter *fitter, const struct tm_column *const *columns,
                      const struct tm_value *values, size_t count);

/* Appends a cell that is the same for a fitted value and for what the column gives back for it. */
void tm_fit_canonical(struct tm_fitter *fitter, GString *out, const struct tm_column *column,
                      struct tm_value value);
