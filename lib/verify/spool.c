// SPDX-License-Identifier: MIT
/* Buffers each bucket, and appends full buffers to one file. */
#include "lib/verify/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/buffer.h"

#define BUFFER_BYTES 16000

struct extent {
    off_t offset;
    size_t size;
};

struct bucket {
    GString *buffer;
    GArray *extents;
    uint64_t count, sum;
};

struct tm_spool {
    char *pattern;
    int fd, failure;
    off_t size;
    struct bucket buckets[TM_BUCKETS];
};

struct tm_spool *tm_spool_new(const char *folder)
{
    struct tm_spool *spool = g_new0(struct tm_spool, 1);

    spool->pattern = g_build_filename(folder, "verify.XXXXXX", NULL);
    spool->fd = -1;
    for (unsigned i = 0; i < TM_BUCKETS; i++)
        spool->buckets[i] = (struct bucket){g_string_new(NULL),
                                            g_array_new(FALSE, FALSE, sizeof(struct extent)), 0, 0};
    return spool;
}

void tm_spool_free(struct tm_spool *spool)
{
    for (unsigned i = 0; i < TM_BUCKETS; i++) {
        g_string_free(spool->buckets[i].buffer, TRUE);
        g_array_unref(spool->buckets[i].extents);
    }
    if (spool->fd >= 0)
        close(spool->fd);
    g_free(spool->pattern);
    g_free(spool);
}

static void spill(struct tm_spool *spool, struct bucket *bucket)
{
    const struct extent extent = {spool->size, bucket->buffer->len};

    if (spool->fd < 0 && spool->failure == 0 &&
        (spool->fd = mkostemp(spool->pattern, O_CLOEXEC)) >= 0)
        unlink(spool->pattern);
    if (spool->failure == 0) {
        const ssize_t written =
            spool->fd < 0 ? -1 : write(spool->fd, bucket->buffer->str, extent.size);

        if (written != (ssize_t)extent.size)
            spool->failure = written < 0 ? errno : ENOSPC;
    }
    g_array_append_val(bucket->extents, extent);
    spool->size += (off_t)extent.size;
    bucket->buffer->len = 0;
}

void tm_spool_add(struct tm_spool *spool, const struct tm_record *record, const char *payload)
{
    struct bucket *bucket = &spool->buckets[record->key % TM_BUCKETS];

    tm_append(bucket->buffer, record, sizeof *record);
    tm_append(bucket->buffer, payload, record->size);
    bucket->count++;
    bucket->sum += record->digest;
    if (bucket->buffer->len > BUFFER_BYTES)
        spill(spool, bucket);
}

bool tm_spool_same(const struct tm_spool *a, const struct tm_spool *b, unsigned bucket)
{
    return a->buckets[bucket].count == b->buckets[bucket].count &&
           a->buckets[bucket].sum == b->buckets[bucket].sum;
}

enum tm_status tm_spool_read(const struct tm_spool *spool, unsigned bucket, GString *bytes,
                             GPtrArray *records, struct tm_error *error)
{
    const struct bucket *from = &spool->buckets[bucket];
    int failure = spool->failure;

    g_string_truncate(bytes, 0);
    g_ptr_array_set_size(records, 0);
    for (unsigned i = 0; i < from->extents->len && failure == 0; i++) {
        const struct extent *extent = &g_array_index(from->extents, struct extent, i);

        if (pread(spool->fd, tm_reserve(bytes, extent->size), extent->size, extent->offset) !=
            (ssize_t)extent->size)
            failure = EIO;
        bytes->len += extent->size;
    }
    if (failure != 0) {
        tm_fail(error, TM_FAILED, "cannot keep the comparison in the state folder: %s",
                g_strerror(failure));
        return tm_hint(error, "it needs about 60 bytes of free space for each row");
    }
    tm_append(bytes, from->buffer->str, from->buffer->len);
    for (size_t at = 0; at < bytes->len;
         at += sizeof(struct tm_record) + ((const struct tm_record *)(bytes->str + at))->size)
        g_ptr_array_add(records, bytes->str + at);
    return TM_OK;
}
