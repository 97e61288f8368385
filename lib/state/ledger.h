// SPDX-License-Identifier: MIT
/* The ledger says what has been delivered. It changes only through intents: an intent is stored
 * before the target commits a batch, and settled, that is applied, once it has. */
#pragma once

#include "lib/state/position.h"

enum tm_entry_flag {
    TM_WRITTEN = 1 << 0,  /* This stream has written some version of the row. */
    TM_REJECTED = 1 << 1, /* This version is set aside. */
    TM_GONE = 1 << 2,     /* The row has left the source. */
    TM_MARKED = 1 << 3,   /* And the target says so. */
};

/* Stored as it is; after it comes the whole key, if that had to be shortened. */
struct __attribute__((packed)) tm_entry {
    union __attribute__((packed)) {
        uint64_t digest;
        struct __attribute__((
            packed)) { /* Without a key: identical rows, now and before `slice`. */
            uint32_t count, count_before;
        };
    };
    union __attribute__((packed)) {
        uint32_t watermark_digest;
        uint32_t slice; /* Without a key: the slice that last added one. */
    };
    uint64_t ordinal : 40; /* Its place in the bitmaps of entries met. */
    uint64_t flags : 4;
    uint64_t epoch : 20;
};

/* Within a transaction. */
bool tm_ledger_find(struct tm_db *db, struct tm_span key, struct tm_entry *entry);

/* Reads a record of the ledger's shelf, and replaces the key by the whole one. */
bool tm_ledger_read(struct tm_db *db, struct tm_span *key, struct tm_span value,
                    struct tm_entry *entry);

/* Stored format. */
enum tm_edit {
    TM_EDIT_CLEAR_REJECTS,
    TM_EDIT_PUT,   /* The value is an entry. */
    TM_EDIT_COUNT, /* The same; adds one identical row. */
    TM_EDIT_FORGET,
    TM_EDIT_UNREJECT,
    TM_EDIT_REJECT, /* The value is the record of a row set aside. */
    TM_EDIT_WAIT,   /* The same, for one to be tried again. */
};

void tm_edits_add(GString *edits, enum tm_edit edit, struct tm_span key, struct tm_span value);

/* Stored as it is. */
struct tm_intent {
    int64_t number; /* Rising within a run. */
    int64_t lane;   /* -1 if nothing is written to the target. */
    int64_t batch;  /* The lane's receipt once the target has committed. */
    struct tm_counts counts;
    int64_t whole_digest, whole_rows; /* Of a replaced or snapshot table; rows are -1 otherwise. */
    int64_t whole_at_us;              /* When that table was written, as Unix time. */
    int64_t fulfils_request;
    int64_t edits_done; /* Of the first part that is left. */
};

/* Stores or replaces the intent, unless it is NULL, and one of its parts, counted from 1, unless
 * `edits` is. */
enum tm_status tm_intent_store(struct tm_db *db, int64_t number, const struct tm_intent *intent,
                               uint32_t part, const GString *edits, struct tm_error *error);

/* Applies the intent to ledger and position, stores both and removes it. If it is not `certain`
 * that the target has the batch, the rows are left to be sent again. */
enum tm_status tm_intent_settle(struct tm_db *db, struct tm_intent intent, bool certain,
                                struct tm_position *position, struct tm_error *error);

/* Within a transaction: appends the intents that are stored, oldest first. */
void tm_intents_list(struct tm_db *db, GArray *intents);
