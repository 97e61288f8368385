// SPDX-License-Identifier: MIT
/* Passes over the whole table: the first load, and sweeps. */
#pragma once

#include "lib/sync/run.h"

/* Begins a pass, giving up any other. */
enum tm_status tm_pass_begin(struct tm_run *run, const struct tm_request *request,
                             struct tm_error *error);

/* Takes up a pass that an earlier process or a failure has left, if there is one. */
enum tm_status tm_pass_resume(struct tm_run *run, struct tm_error *error);

/* Goes on for a while, or to the end, and says which in the outcome. */
enum tm_status tm_pass_continue(struct tm_run *run, const struct tm_request *request,
                                struct tm_outcome *outcome, struct tm_error *error);

/* All rows up to this key are about to be settled. */
void tm_pass_advance(struct tm_run *run, const GString *cursor);

/* In removal.c: deals with the entries that a complete pass has not met. */
enum tm_status tm_remove_unmet(struct tm_run *run, const struct tm_request *request,
                               struct tm_outcome *outcome, struct tm_error *error);

/* Deletes or marks target rows that the ledger does not know, by their keys in the target. */
enum tm_status tm_remove_rows(struct tm_run *run, struct tm_rows keys, struct tm_error *error);
