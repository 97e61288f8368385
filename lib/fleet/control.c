// SPDX-License-Identifier: MIT
/* What an operator can ask of the fleet's members. */
#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/fleet/member.h"

#define RECHECK_US (100 * TM_MILLISECOND)

static bool finders_done(struct tm_fleet *fleet, int64_t since_us)
{
    for (unsigned i = 0; i < fleet->finders->len; i++) {
        struct tm_finder *finder = fleet->finders->pdata[i];

        if (finder->tried_us >= since_us)
            continue;
        if (finder->busy || !tm_pool_reserve(finder->pool, TM_SOURCE, 0))
            tm_wait_for(&fleet->changed, &fleet->mutex, RECHECK_US);
        else
            tm_finder_run(fleet, finder);
        return false;
    }
    return true;
}

void tm_fleet_discover(struct tm_fleet *fleet)
{
    const int64_t since_us = g_get_monotonic_time();
    TM_LOCKED(&fleet->mutex);

    while (fleet->ending == TM_GO_ON && g_get_monotonic_time() - since_us < 15 * TM_SECOND &&
           !finders_done(fleet, since_us))
        continue;
}

GPtrArray *tm_fleet_select(struct tm_fleet *fleet, const char *pattern)
{
    GPtrArray *selected = g_ptr_array_new_with_free_func(tm_member_unref);
    TM_LOCKED(&fleet->mutex);

    for (int exactly = 1; exactly >= 0 && selected->len == 0; exactly--)
        for (unsigned i = 0; i < fleet->members->len; i++)
            if (tm_member_matches(fleet->members->pdata[i], pattern, exactly))
                g_ptr_array_add(selected, tm_member_ref(fleet->members->pdata[i]));
    return selected;
}

enum tm_status tm_fleet_claim(struct tm_fleet *fleet, struct tm_member *member, bool connections,
                              struct tm_stream **stream, struct tm_error *error)
{
    TM_LOCKED(&fleet->mutex);

    if (!member->stream && member->error.status != TM_OK)
        return (*error = member->error).status;
    if (!member->stream)
        return tm_fail(error, TM_FAILED, "the source's tables have not been listed yet");
    member->claimants++;
    while (fleet->ending == TM_GO_ON && !member->retired &&
           (member->claimed || (connections && !tm_worker_reserve(member->stream->spec, 0))))
        tm_wait_for(&fleet->changed, &fleet->mutex, RECHECK_US);
    member->claimants--;
    if (fleet->ending != TM_GO_ON || member->retired)
        return tm_fail(error, TM_CANCELLED,
                       "the daemon is stopping, or the stream has been removed");
    member->claimed = true;
    member->reserved = connections;
    member->claimed_us = g_get_monotonic_time();
    *stream = member->stream;
    return TM_OK;
}

void tm_fleet_lend(struct tm_fleet *fleet, struct tm_member *member)
{
    TM_LOCKED(&fleet->mutex);

    member->reserved = false;
    tm_worker_let_go(fleet, member);
}

void tm_fleet_unreserve(struct tm_fleet *fleet, const struct tm_spec *spec)
{
    TM_LOCKED(&fleet->mutex);

    tm_pool_unreserve(spec->source_pool, TM_SOURCE);
    tm_pool_unreserve(spec->target_pool, TM_TARGET);
    pthread_cond_signal(&fleet->work);
}

void tm_fleet_release(struct tm_fleet *fleet, struct tm_member *member, const char *action,
                      const struct tm_counts *counts, const struct tm_error *error)
{
    TM_LOCKED(&fleet->mutex);

    if (action)
        tm_member_remember(member, action, member->claimed_us, counts, error);
    tm_worker_let_go(fleet, member);
    pthread_cond_signal(&fleet->work);
}

int64_t tm_fleet_run(struct tm_fleet *fleet, struct tm_member *member, bool sweep)
{
    TM_LOCKED(&fleet->mutex);

    if (member->paused || member->stopped)
        return 0;
    member->wanted_us = g_get_monotonic_time();
    if (sweep)
        member->sweep_wanted_us = member->wanted_us;
    member->thorough = true;
    member->retry_us = 0;
    member->due_us = member->wanted_us;
    tm_worker_consider(fleet, member);
    return member->wanted_us;
}

bool tm_fleet_has_run(struct tm_fleet *fleet, const struct tm_member *member, int64_t asked_us)
{
    TM_LOCKED(&fleet->mutex);
    const struct tm_member *blocker = member->queued ? tm_order_blocker(fleet, member) : NULL;
    const bool failed =
        member->failed_us >= asked_us && (member->error.status != TM_RETRY || member->failures > 1);
    const bool done = member->fresh_us >= asked_us && !member->unfinished &&
                      member->swept_us >= MIN(member->sweep_wanted_us, asked_us);

    if (done || failed || fleet->ending != TM_GO_ON || (blocker && blocker->failures > 0) ||
        (!member->claimed && tm_timer_due(member) == INT64_MAX))
        return true;
    tm_wait_for(&fleet->changed, &fleet->mutex, RECHECK_US);
    return false;
}

void tm_fleet_restart(struct tm_fleet *fleet, struct tm_member *member)
{
    TM_LOCKED(&fleet->mutex);

    if (!member->stream)
        return;
    if (member->stopped) {
        member->error.status = TM_OK;
        member->failures = 0;
        member->thorough = member->unsaved = true;
        member->wanted_us = g_get_monotonic_time();
    }
    member->stopped = false;
    member->retry_us = 0;
    tm_worker_consider(fleet, member);
}

enum tm_status tm_fleet_pause(struct tm_fleet *fleet, struct tm_member *member, bool paused,
                              struct tm_error *error)
{
    pthread_mutex_lock(&fleet->mutex);
    member->unsaved |= member->paused != paused;
    member->paused = paused;
    if (paused && member->claimed)
        member->stream->ending = MAX(member->stream->ending, TM_WIND_UP);
    while (paused && member->claimed && fleet->ending == TM_GO_ON)
        tm_wait_for(&fleet->changed, &fleet->mutex, RECHECK_US);
    tm_worker_consider(fleet, member);
    pthread_mutex_unlock(&fleet->mutex);
    return tm_fleet_save(fleet, false, error);
}
