// SPDX-License-Identifier: MIT
/* The keys of each part of a configuration, and the reading of their values. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/document.h"

enum tm_key_type {
    TM_KEY_TEXT,
    TM_KEY_EXPANDED, /* Text with ${NAME}. */
    TM_KEY_LIST,     /* One string or several. */
    TM_KEY_EXPANDED_LIST,
    TM_KEY_COUNT,
    TM_KEY_DURATION,
    TM_KEY_BOOL,
    TM_KEY_WORD,
    TM_KEY_CRON,
    TM_KEY_ZONE,
    TM_KEY_NESTED, /* Read by the caller. */
};

struct tm_key {
    const char *name;
    enum tm_key_type type;
    size_t offset;
    int64_t min, max;
    const char *const *words; /* For a duration: those for TM_OFF and then TM_UNSET. */
};

/* Each ends with a key that has no name. */
extern const struct tm_key tm_top_keys[], tm_connection_keys[], tm_job_keys[], tm_target_keys[],
    tm_mapping_keys[];

/* Fails at the first member of the group that is in neither table. `more` may be NULL. */
enum tm_status tm_keys_check(const struct tm_document *document, const config_setting_t *group,
                             const struct tm_key *keys, const struct tm_key *more,
                             struct tm_error *error);

/* Stores one setting in the part, and notes it in the signature. */
enum tm_status tm_key_read(const struct tm_document *document, const config_setting_t *setting,
                           const struct tm_key *key, void *part, GString *signature,
                           struct tm_error *error);

/* Frees what the keys stored. */
void tm_keys_clear(const struct tm_key *keys, void *part);
