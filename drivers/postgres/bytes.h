// SPDX-License-Identifier: MIT
/* Integers in network byte order, at any alignment. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define PG_DEFINE_INTEGER(bits)                                                                    \
    static inline uint##bits##_t pg_get##bits(const char *from)                                    \
    {                                                                                              \
        uint##bits##_t number;                                                                     \
                                                                                                   \
        memcpy(&number, from, sizeof number);                                                      \
        return GUINT##bits##_FROM_BE(number);                                                      \
    }                                                                                              \
                                                                                                   \
    static inline char *pg_put##bits(char *to, uint##bits##_t number)                              \
    {                                                                                              \
        number = GUINT##bits##_TO_BE(number);                                                      \
        memcpy(to, &number, sizeof number);                                                        \
        return to + sizeof number;                                                                 \
    }

PG_DEFINE_INTEGER(16)
PG_DEFINE_INTEGER(32)
PG_DEFINE_INTEGER(64)
