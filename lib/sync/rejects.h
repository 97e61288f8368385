// SPDX-License-Identifier: MIT
/* Rows that are set aside. A record is a JSON object, a NUL, and the source row's cells. */
#pragma once

#include "lib/sync/parcel.h"

GString *tm_reject_record(const struct tm_plan *plan, const char *cells,
                          const struct tm_refusal *refusal);

/* From any thread: appends at most `most` of them, as objects, to the array. */
enum tm_status tm_rejects_list(struct tm_stream *stream, const char *name, size_t most,
                               json_t *array, struct tm_error *error);

/* Tries those that wait for other rows, for as long as that helps; with `all`, the others too. */
enum tm_status tm_rejects_retry(struct tm_run *run, bool all, struct tm_error *error);

enum tm_status tm_rejects_drop(struct tm_run *run, struct tm_error *error);

/* A value for JSON: a string, or null. */
json_t *tm_value_json(const struct tm_value *value, size_t limit);
