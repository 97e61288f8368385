// SPDX-License-Identifier: MIT
/* Blocks that live as long as a reference to them. GLib has these too, but counts where
 * ThreadSanitizer cannot see it. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

union tm_shared_head {
    atomic_int references;
    max_align_t alignment;
};

/* Zeroed, with one reference. */
static inline void *tm_shared_new(size_t size)
{
    union tm_shared_head *head = g_malloc0(sizeof *head + size);

    head->references = 1;
    return head + 1;
}

static inline void *tm_shared_ref(void *block)
{
    ((union tm_shared_head *)block - 1)->references++;
    return block;
}

static inline void tm_shared_unref(void *block, GDestroyNotify clear)
{
    union tm_shared_head *head = (union tm_shared_head *)block - 1;

    if (--head->references == 0) {
        clear(block);
        g_free(head);
    }
}
