// SPDX-License-Identifier: MIT
/* Row keys as the ledger stores them: bytes that keep the values' order and can be read back. */
#pragma once

#include "lib/state/db.h"
#include "lib/value/batch.h"

/* Appends one column of a key. Numbers that are equal give the same bytes. */
void tm_key_put(GString *key, struct tm_value value);

/* Adds the key's columns to the batch as one row. False if it is no key. */
bool tm_key_to_row(struct tm_span key, struct tm_batch *rows);

/* The key itself, or, if it is too long for LMDB, its start and a hash, made in `room`. */
struct tm_span tm_key_shorten(struct tm_span key, char room[TM_MAX_KEY]);
