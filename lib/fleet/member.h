// SPDX-License-Identifier: MIT
/* The inside of the fleet. Everything here is guarded by the fleet's mutex. */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/state/folder.h"

struct tm_member {
    char *id;
    struct tm_stream *stream; /* NULL for a placeholder; never changes. */
    struct tm_spec *spec; /* A placeholder's own, or one that the stream takes after its turn. */
    bool retired, claimed, reserved, queued, undiscovered;
    bool source_failed; /* Its error is that of listing its source's tables. */
    unsigned claimants;
    int64_t claimed_us;

    bool paused, stopped, given_up;
    struct tm_error error; /* Its status is TM_OK unless the last run failed. */
    unsigned failures, repeats;

    /* Monotonic times. */
    int64_t next_poll_us, next_sweep_us, retry_us, period_us;
    int64_t wanted_us, sweep_wanted_us; /* When a run was last asked for. */
    int64_t fresh_us, swept_us, failed_us, due_us, made_us;
    bool thorough, unfinished, retry_waiting;

    /* Order among streams. The arrays hold members, without references. */
    char **parent_tables; /* NULL until the target has been looked at. */
    GPtrArray *earlier, *parents;
    bool awaits_children;
    char *waiting_on;

    /* The run in hand, which may take several turns; and all runs of this process. */
    int64_t run_began_us;
    bool run_is_load, run_was_asked;
    struct tm_counts run_counts, counts;
    int64_t rejected; /* As last logged. */

    /* Unix times, and what else the catalogue keeps. */
    int64_t fresh_at, succeeded_at, changed_at, ran_at;
    json_t *history;
    bool unsaved;
};

/* Lists the tables of one source. */
struct tm_finder {
    struct tm_pool *pool;
    GArray *tables; /* struct tm_listed; NULL if they have never been listed. */
    bool live;      /* They were listed by this process, under this configuration. */
    bool busy, wanted;
    int64_t next_us, tried_us, period_us;
    unsigned failures;
    struct tm_error error;
};

struct tm_fleet {
    enum tm_fleet_mode mode;
    struct tm_folder folder;
    void (*wake)(void *context);
    void *context;

    pthread_mutex_t mutex, saving;
    pthread_cond_t work, changed, closing;
    _Atomic enum tm_ending ending;
    bool closed;
    bool saturated; /* Nothing in the queue could start, so a further worker would be woken in vain.
                     */
    bool given_up;  /* Some member just was, which may free those that wait for it. */
    struct tm_config *config;
    GHashTable *pools;    /* By connection name. */
    GPtrArray *all_pools; /* Also those of earlier configurations, while they are in use. */
    GPtrArray *finders;
    GPtrArray *members;
    GHashTable *by_id; /* Has retired members too, while they are claimed. */
    GQueue ready;
    int64_t next_tick_us;
    unsigned running;
    json_t *catalogue, *unsaved;

    int64_t once_us; /* When a single run was asked for; or 0. */
    bool once_sweep;
    const char *once_pattern;

    pthread_t *workers, patrol;
    unsigned worker_count;
};

struct tm_member *tm_member_new(struct tm_fleet *fleet, const char *id, struct tm_spec *spec,
                                bool placeholder);
struct tm_member *tm_member_ref(struct tm_member *member);
void tm_member_unref(void *member);

static inline const struct tm_spec *tm_member_spec(const struct tm_member *member)
{
    g_assert(member->spec || member->stream);
    return member->spec ? member->spec : member->stream->spec;
}

bool tm_member_matches(const struct tm_member *member, const char *pattern, bool exactly);
json_t *tm_member_record(const struct tm_member *member);
void tm_member_remember(struct tm_member *member, const char *action, int64_t began_us,
                        const struct tm_counts *counts, const struct tm_error *error);

/* Stores the records that have changed, or `all` that have run. Call it without the mutex. */
enum tm_status tm_fleet_save(struct tm_fleet *fleet, bool all, struct tm_error *error);

/* In roster.c: makes the members those that configuration and listings call for. */
void tm_roster_update(struct tm_fleet *fleet);

/* In discover.c. tm_finder_run() lets go of the mutex while it works. */
void tm_finders_renew(struct tm_fleet *fleet);
void tm_finder_run(struct tm_fleet *fleet, struct tm_finder *finder);
void tm_finder_unref(void *finder);
struct tm_finder *tm_finder_of(const struct tm_fleet *fleet, const char *connection);

/* In order.c. */
void tm_order_link(struct tm_fleet *fleet, struct tm_member *only);
void tm_order_learn_parents(struct tm_fleet *fleet, struct tm_member *member);
void tm_order_ask_children(struct tm_fleet *fleet, struct tm_member *member);
/* The member that must go first, or NULL. */
const struct tm_member *tm_order_blocker(const struct tm_fleet *fleet,
                                         const struct tm_member *member);

/* In timer.c. */
void tm_timer_start(const struct tm_fleet *fleet, struct tm_member *member);
void tm_timer_advance(const struct tm_fleet *fleet, struct tm_member *member, int64_t spacing_us);
int64_t tm_timer_backoff(unsigned failures, int64_t period_us);
/* When the member next wants a turn; INT64_MAX for never. */
int64_t tm_timer_due(const struct tm_member *member);

/* In worker.c. */
void *tm_worker_main(void *fleet);
void tm_worker_consider(struct tm_fleet *fleet, struct tm_member *member);
bool tm_worker_reserve(const struct tm_spec *spec, int64_t spare);
void tm_worker_let_go(struct tm_fleet *fleet, struct tm_member *member);
