// SPDX-License-Identifier: MIT
/* A whole, valid configuration. It never changes, and lives as long as a reference to it. */
#pragma once

#include "lib/config/cron.h"
#include "lib/driver/driver.h"

/* The values of these follow the lists of words in keys.c. */
enum tm_mode {
    TM_MODE_UPSERT,
    TM_MODE_INSERT,
    TM_MODE_UPDATE,
    TM_MODE_APPEND,
    TM_MODE_SNAPSHOT,
    TM_MODE_REPLACE,
    TM_MODE_UNSET
};
enum tm_names {
    TM_NAMES_KEEP,
    TM_NAMES_LOWER,
    TM_NAMES_SNAKE
};
enum tm_deletes {
    TM_DELETES_KEEP,
    TM_DELETES_DELETE,
    TM_DELETES_MARK
};
enum tm_new_columns {
    TM_NEW_ADD,
    TM_NEW_IGNORE,
    TM_NEW_STOP
};
enum tm_on_unfit {
    TM_UNFIT_REJECT,
    TM_UNFIT_ROUND,
    TM_UNFIT_NULL
};

extern const char *const tm_mode_words[];

/* In place of a duration. */
enum {
    TM_UNSET = -1, /* Also "auto". */
    TM_OFF = -2,   /* "manual" or "never". */
};

/* Each part starts with where it was written and what was written there, to tell it from others. */
struct tm_origin {
    char *place; /* "file:line" */
    GString *signature;
};

struct tm_connection {
    struct tm_origin origin;
    char *name;
    struct tm_endpoint endpoint;
    char *password_file;
    int64_t max_connections, max_rows_per_second, statement_timeout_us;
    const struct tm_driver *driver;
    char *identity;
};

/* One entry of `columns`. With none of from, expr and value it is "*". */
struct tm_mapping {
    struct tm_origin origin;
    char *to, *from, *expr, *value, *type;
    bool is_volatile;
};

struct tm_target {
    struct tm_origin origin;
    char *connection_name, *table, *stamp, *source_column, *before_sql, *after_sql;
    GPtrArray *columns; /* struct tm_mapping, or NULL */
    char **exclude_columns;
    enum tm_mode mode;
    enum tm_names names;
    enum tm_deletes deletes;
    enum tm_new_columns new_columns;
    enum tm_on_unfit on_unfit;
    int64_t max_rejects;
    bool create;
    bool keep_schemas; /* Tables outside the source's default schema go to one of the same name. */
    const struct tm_connection *connection;
};

struct tm_job {
    struct tm_origin origin;
    char *name, *table, *query, *where, *start;
    char **source_names, **tables, **exclude, **key, **watermark, **after;
    int64_t interval_us, stale_after_us, lookback_us, sweep_us;
    struct tm_cron schedule;
    GTimeZone *timezone;
    GPtrArray *targets; /* struct tm_target */
    GPtrArray *sources; /* struct tm_connection, borrowed */
};

struct tm_config {
    char *state_dir, *http_listen;
    int64_t workers;
    GPtrArray *connections, *jobs;
};

/* What stands for a file when there are only two URLs. The strings may be NULL. */
struct tm_shorthand {
    const char *source, *target;
    const char *const *tables;
    const char *interval, *mode, *watermark, *deletes;
};

/* `drivers` ends with NULL. Both give NULL on failure, and neither connects to anything. */
struct tm_config *tm_config_read(const char *path, const struct tm_driver *const *drivers,
                                 struct tm_error *error);
struct tm_config *tm_config_from_urls(const struct tm_shorthand *urls,
                                      const struct tm_driver *const *drivers,
                                      struct tm_error *error);

struct tm_config *tm_config_ref(struct tm_config *config);
void tm_config_unref(struct tm_config *config);

/* Only the state folder of a file, for reaching a daemon whose file has since gone bad elsewhere.
 * A new string, or NULL. */
char *tm_config_state_dir(const char *path, struct tm_error *error);

const struct tm_connection *tm_config_connection(const struct tm_config *config, const char *name);

static inline bool tm_job_has_timer(const struct tm_job *job)
{
    return job->interval_us != TM_UNSET || job->schedule.minutes != 0;
}

typedef struct tm_config tm_config;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tm_config, tm_config_unref)
