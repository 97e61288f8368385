// SPDX-License-Identifier: MIT
/* Writes one parcel through one connection. Runs on a lane's thread, and leaves the position alone.
 */
#pragma once

#include "lib/sync/parcel.h"

struct tm_writer {
    const struct tm_plan *plan;
    struct tm_link *link;
    struct tm_db *db;
    const struct tm_receipt *receipt; /* NULL if the target keeps none. */
};

/* Opens a transaction that will be the intent's batch, and follows this one in its lane. */
enum tm_status tm_write_begin(const struct tm_writer *writer, const struct tm_intent *intent,
                              int64_t batch_before, struct tm_error *error);
enum tm_status tm_write_commit(const struct tm_writer *writer, struct tm_error *error);

/* First in an open transaction: removes the rows that meet the condition. */
enum tm_status tm_write_clear(const struct tm_writer *writer, const char *condition,
                              struct tm_error *error);

/* Writes within an open transaction. Rows that the target refuses are set aside. */
enum tm_status tm_write_within(const struct tm_writer *writer, struct tm_parcel *parcel,
                               struct tm_error *error);

/* Writes in a transaction of its own, whose intent is stored. It amends the intent for the rows
 * that it sets aside before it commits. */
enum tm_status tm_write_alone(const struct tm_writer *writer, struct tm_parcel *parcel,
                              struct tm_error *error);
