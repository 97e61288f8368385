// SPDX-License-Identifier: MIT
/* Takes parcels to the target while the next are being read, and settles them in order.
 *
 * Each lane is a thread with a connection and a receipt of its own; the first has the run's
 * connection, which nobody else may use until the delivery has been drained. After a failure the
 * run must end: the next one settles, by the receipts, whatever was left.
 *
 * For a driver that gathers, parcels join one transaction until it is large or is drained. */
#pragma once

#include "lib/sync/parcel.h"

void tm_delivery_free(struct tm_delivery *delivery);

/* Gives an empty parcel, which must be submitted, waiting if too many are under way. */
enum tm_status tm_delivery_parcel(struct tm_run *run, struct tm_parcel **parcel,
                                  struct tm_error *error);

/* With `more`, further parcels follow at once, so this one is written in the background. */
enum tm_status tm_delivery_submit(struct tm_run *run, struct tm_parcel *parcel, bool more,
                                  struct tm_error *error);

/* Waits until all that was submitted is settled. */
enum tm_status tm_delivery_drain(struct tm_run *run, struct tm_error *error);

/* Only waits until the run's connection is free, and leaves a gathered transaction open. */
enum tm_status tm_delivery_wait(struct tm_run *run, struct tm_error *error);

/* Whether a transaction is open, of whose rows the ledger does not know yet. */
bool tm_delivery_is_open(const struct tm_run *run);

/* The condition of the rows that it has removed, if reads of the target still see them; or NULL. */
const char *tm_delivery_unseen_clearing(const struct tm_run *run);

/* Whether an insert has met a key that the ledger did not know, during this run. */
bool tm_delivery_met_conflict(const struct tm_run *run);

/* How many rows the target would not let go of during this run, and the last reason. */
int64_t tm_delivery_kept(const struct tm_run *run, const char **reason);

/* From here to tm_delivery_commit(), all parcels are one transaction, which first removes the
 * target's rows that meet the condition `clearing`, unless that is NULL. */
enum tm_status tm_delivery_begin(struct tm_run *run, const char *clearing, bool clear_rejects,
                                 struct tm_error *error);

/* `outcome` gives the whole_ members and fulfils_request. */
enum tm_status tm_delivery_commit(struct tm_run *run, struct tm_intent outcome,
                                  struct tm_error *error);
