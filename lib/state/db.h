// SPDX-License-Identifier: MIT
/* One LMDB file. Only db.c calls LMDB.
 *
 * Transactions exclude each other, across threads. One remembers its first error and then does
 * nothing more, so only tm_db_end() has to be checked. Bytes that it gives last until it next
 * writes or ends. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* The version of everything that is stored in LMDB. */
#define TM_STATE_FORMAT 1
#define TM_MAX_KEY 511

enum tm_shelf {
    TM_SHELF_META,
    TM_SHELF_LEDGER,
    TM_SHELF_INTENTS,
    TM_SHELF_REJECTS,
    TM_SHELF_WAITING, /* Rows set aside that another row's arrival may let in. */
    TM_SHELVES,
};

struct tm_span {
    const char *bytes;
    size_t size;
};

struct tm_db;

/* Creates the file if it is missing. One that is damaged or newer is TM_STOPPED, and untouched. */
enum tm_status tm_db_open(const char *path, struct tm_db **db, struct tm_error *error);
void tm_db_close(struct tm_db *db);

void tm_db_begin(struct tm_db *db, bool write);
/* Commits, durably, a transaction that met no error. */
enum tm_status tm_db_end(struct tm_db *db, struct tm_error *error);
/* Makes the transaction fail, because what it read makes no sense. */
void tm_db_damaged(struct tm_db *db);

/* Fastest when keys come in order. */
bool tm_db_get(struct tm_db *db, enum tm_shelf shelf, struct tm_span key, struct tm_span *value);
void tm_db_put(struct tm_db *db, enum tm_shelf shelf, struct tm_span key, struct tm_span value);
void tm_db_delete(struct tm_db *db, enum tm_shelf shelf, struct tm_span key);
void tm_db_empty(struct tm_db *db, enum tm_shelf shelf);
int64_t tm_db_count(struct tm_db *db, enum tm_shelf shelf);

/* Moves to the first record whose key is after *key; an empty key comes before all. */
bool tm_db_after(struct tm_db *db, enum tm_shelf shelf, struct tm_span *key, struct tm_span *value);
/* Moves on from there. */
bool tm_db_next(struct tm_db *db, enum tm_shelf shelf, struct tm_span *key, struct tm_span *value);

/* Whether the transaction holds enough changed pages in memory that it should end. */
bool tm_db_is_full(const struct tm_db *db);

static inline struct tm_span tm_span_of(const GString *buffer)
{
    return (struct tm_span){buffer->str, buffer->len};
}

static inline struct tm_span tm_span_text(const char *text)
{
    return (struct tm_span){text, strlen(text)};
}

static inline int tm_span_compare(struct tm_span a, struct tm_span b)
{
    const int order = memcmp(a.bytes, b.bytes, MIN(a.size, b.size));

    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}
