// SPDX-License-Identifier: MIT
/* Records spread over buckets by a hash, spilling into a file, so that two tables of any size can
 * be compared one bucket at a time. */
#pragma once

#include "lib/state/db.h"

#define TM_BUCKETS 256

/* Its payload follows it. */
struct __attribute__((packed)) tm_record {
    uint64_t key; /* A hash of the row's key. */
    uint64_t digest;
    uint32_t size;
    uint8_t kind;
};

struct tm_spool;

/* The file is made in this folder when it is needed, and has no name. */
struct tm_spool *tm_spool_new(const char *folder);
void tm_spool_free(struct tm_spool *spool);

/* A failure to write is remembered, and reported by tm_spool_read(). */
void tm_spool_add(struct tm_spool *spool, const struct tm_record *record, const char *payload);

/* Whether the two have, in all likelihood, the same keys and digests in this bucket. */
bool tm_spool_same(const struct tm_spool *a, const struct tm_spool *b, unsigned bucket);

/* Replaces `bytes` by a bucket's records, and `records` by pointers to them in the order added. */
enum tm_status tm_spool_read(const struct tm_spool *spool, unsigned bucket, GString *bytes,
                             GPtrArray *records, struct tm_error *error);

static inline const char *tm_record_payload(const struct tm_record *record)
{
    return (const char *)(record + 1);
}
