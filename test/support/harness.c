// SPDX-License-Identifier: MIT
/* The small services of the harness: things owned until the test ends, files, and waiting. */
#include "test/support/internal.h"

#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define WAIT_LIMIT_US (INT64_C(60) * G_USEC_PER_SEC)

struct owned {
    void *thing;
    GDestroyNotify release;
    struct owned *older;
};

static struct owned *newest;
static pthread_mutex_t owned_lock = PTHREAD_MUTEX_INITIALIZER;

void *test_own(void *thing, GDestroyNotify release)
{
    struct owned *owned = g_new(struct owned, 1);

    pthread_mutex_lock(&owned_lock);
    *owned = (struct owned){thing, release, newest};
    newest = owned;
    pthread_mutex_unlock(&owned_lock);
    return thing;
}

void test_release(void)
{
    while (newest) {
        g_autofree struct owned *owned = newest;

        newest = owned->older;
        owned->release(owned->thing);
    }
}

void test_skip(const char *why)
{
    printf("skipped %s: %s\n", tcase_name(), why);
    test_estate->skipped = true;
    processes_stop();
    test_release();
    _exit(0);
}

const char *format(const char *pattern, ...)
{
    FORMATTED(text, pattern);
    return text;
}

void write_file(const char *path, const char *pattern, ...)
{
    GError *error = NULL;

    FORMATTED(text, pattern);
    require(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, &error),
            "%s", error->message);
}

const char *read_file(const char *path)
{
    GError *error = NULL;
    char *text = NULL;

    require(g_file_get_contents(path, &text, NULL, &error), "%s", error->message);
    return test_own(text, g_free);
}

const char *source_path(const char *relative)
{
    return test_own(g_canonicalize_filename(relative, TEST_SOURCE), g_free);
}

void wait_step(int64_t began_us, const char *condition)
{
    const int64_t waited_us = g_get_monotonic_time() - began_us;

    require(waited_us < WAIT_LIMIT_US, "waited in vain until %s", condition);
    g_usleep((gulong)CLAMP(waited_us / 8, 1000, 100000));
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    remove(path);
    return 0;
}

void remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
