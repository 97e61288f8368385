// SPDX-License-Identifier: MIT
/* Inline appends to a GString, which serves as the byte buffer everywhere. They do not keep the
 * terminating NUL: call tm_buffer_text() before using the buffer as a C string. */
#pragma once

#include <glib.h>
#include <string.h>

/* Makes room for `size` more bytes and returns where they go. The caller advances `len`. */
static inline char *tm_reserve(GString *buffer, size_t size)
{
    const size_t used = buffer->len;

    if (G_UNLIKELY(used + size >= buffer->allocated_len)) {
        g_string_set_size(buffer, used + size);
        buffer->len = used;
    }
    return buffer->str + used;
}

static inline void tm_append(GString *buffer, const void *bytes, size_t size)
{
    if (size > 0)
        memcpy(tm_reserve(buffer, size), bytes, size);
    buffer->len += size;
}

static inline void tm_append_byte(GString *buffer, char byte)
{
    *tm_reserve(buffer, 1) = byte;
    buffer->len++;
}

static inline const char *tm_buffer_text(GString *buffer)
{
    buffer->str[buffer->len] = '\0';
    return buffer->str;
}
