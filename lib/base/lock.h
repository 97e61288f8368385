// SPDX-License-Identifier: MIT
/* A mutex held to the end of a scope. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <time.h>

static inline void tm_unlock_scope(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define TM_LOCKED(mutex)                                                                           \
    __attribute__((cleanup(tm_unlock_scope), unused)) pthread_mutex_t *const held_mutex =          \
        (pthread_mutex_lock(mutex), (mutex))

/* Waits for a signal, for at most this long. */
static inline void tm_wait_for(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t limit_us)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    const int64_t nanos = until.tv_nsec + limit_us % 1000000 * 1000;
    until.tv_sec += limit_us / 1000000 + nanos / 1000000000;
    until.tv_nsec = nanos % 1000000000;
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
}
