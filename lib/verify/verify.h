// SPDX-License-Identifier: MIT
/* Compares the source, as mapped, with what the target really holds. */
#pragma once

#include "lib/sync/parcel.h"
#include "lib/verify/spool.h"

/* The kinds of record. The payload is the cells of the row's key on its own side; for a source with
 * no key, the row's digest in the ledger. */
enum tm_finding {
    TM_ROW,
    TM_ROW_OPTIONAL, /* Skipped in the source, or marked as deleted in the target. */
    TM_ROW_MISSING,
    TM_ROW_DIFFERENT,
    TM_ROW_EXTRA,
    TM_FINDINGS,
};

struct tm_comparison {
    int64_t source_rows, target_rows, kept;
    int64_t found[TM_FINDINGS];
    struct tm_spool *differences; /* NULL before the first comparison. */
};

/* Reads both tables at once. If the comparison has differences already, only those that are still
 * the same count: the others were rows in flight. */
enum tm_status tm_compare(struct tm_run *run, const char *folder, struct tm_comparison *comparison,
                          struct tm_error *error);
void tm_comparison_clear(struct tm_comparison *comparison);

static inline int64_t tm_differences(const struct tm_comparison *comparison)
{
    return comparison->found[TM_ROW_MISSING] + comparison->found[TM_ROW_DIFFERENT] +
           comparison->found[TM_ROW_EXTRA];
}

/* Appends a few of each kind: kind, key, and the columns that differ. */
enum tm_status tm_comparison_examples(struct tm_run *run, const struct tm_comparison *comparison,
                                      json_t *examples, struct tm_error *error);

/* Sends the missing and different rows, and removes the extra ones. The run must be prepared. */
enum tm_status tm_repair(struct tm_run *run, const struct tm_comparison *comparison,
                         struct tm_error *error);

/* In scan.c. */

enum tm_status tm_scan_both(struct tm_run *run, struct tm_spool *source, struct tm_spool *target,
                            struct tm_comparison *comparison, struct tm_error *error);

/* Append the comparable form of a written column: from a source row's inputs, or as read back. */
void tm_scan_mapped(struct tm_mapper *mapper, size_t column, const struct tm_value *inputs,
                    GString *out);
void tm_scan_stored(struct tm_mapper *mapper, size_t column, struct tm_value value, GString *out);
