// SPDX-License-Identifier: MIT
/* Says when streams are due. */
#include "lib/base/clock.h"
#include "lib/fleet/member.h"

#define DEFAULT_INTERVAL_US (10 * TM_SECOND)

static int64_t from_unix(int64_t unix_us)
{
    return unix_us == INT64_MAX ? INT64_MAX
                                : MAX(g_get_monotonic_time() + unix_us - g_get_real_time(), 1);
}

static int64_t next_firing(struct tm_member *member, int64_t after_us)
{
    const struct tm_job *job = tm_member_spec(member)->job;
    const int64_t next_us = tm_cron_next(&job->schedule, job->timezone, after_us);

    member->period_us = next_us == INT64_MAX
                            ? TM_DAY
                            : MAX(next_us - after_us,
                                  tm_cron_next(&job->schedule, job->timezone, next_us) - next_us);
    return from_unix(next_us);
}

void tm_timer_start(const struct tm_fleet *fleet, struct tm_member *member)
{
    const struct tm_spec *spec = tm_member_spec(member);
    const struct tm_job *job = spec->job;
    const int64_t now_us = g_get_real_time();

    member->period_us = job->interval_us > 0 ? job->interval_us : DEFAULT_INTERVAL_US;
    member->next_sweep_us = INT64_MAX;
    member->next_poll_us = g_get_monotonic_time();
    if (job->schedule.minutes) {
        /* A firing that was missed is in the past, and so happens once, now. */
        member->unsaved |= member->ran_at == 0 && fleet->mode == TM_FLEET_SERVE;
        member->ran_at = member->ran_at ? MIN(member->ran_at, now_us) : now_us;
        member->next_poll_us = next_firing(member, member->ran_at);
    } else if (spec->target->mode == TM_MODE_SNAPSHOT) {
        member->next_poll_us =
            MAX(member->next_poll_us, from_unix(MIN(member->ran_at, now_us) + member->period_us));
    }
    if (job->interval_us == TM_OFF || fleet->mode != TM_FLEET_SERVE)
        member->next_poll_us = INT64_MAX;
}

void tm_timer_advance(const struct tm_fleet *fleet, struct tm_member *member, int64_t spacing_us)
{
    const struct tm_spec *spec = tm_member_spec(member);
    const int64_t now_us = g_get_monotonic_time();

    if (fleet->mode != TM_FLEET_SERVE || member->next_poll_us > member->claimed_us)
        return;
    if (spec->job->schedule.minutes) {
        /* The two clocks may disagree by a little about whether the firing has come. */
        member->next_poll_us = next_firing(member, member->ran_at = g_get_real_time() + TM_SECOND);
        return;
    }
    if (!tm_job_has_timer(spec->job))
        member->period_us = MAX(DEFAULT_INTERVAL_US, spacing_us);

    /* Short timers fire together, so that their streams share one listing of the source's work. */
    const bool aligned =
        member->period_us <= DEFAULT_INTERVAL_US && spec->target->mode != TM_MODE_SNAPSHOT;

    member->next_poll_us = now_us + member->period_us -
                           (now_us - (aligned ? 0 : member->next_poll_us)) % member->period_us;
}

int64_t tm_timer_backoff(unsigned failures, int64_t period_us)
{
    const int64_t delay_us = MIN(125 * TM_MILLISECOND << MIN(failures, 16),
                                 CLAMP(3 * period_us, 2 * TM_SECOND, TM_MINUTE));

    return (int64_t)((double)delay_us * g_random_double_range(0.75, 1.25));
}

int64_t tm_timer_due(const struct tm_member *member)
{
    const bool asked = member->unfinished || member->wanted_us > member->fresh_us ||
                       member->sweep_wanted_us > member->swept_us;

    if (!member->stream || member->undiscovered || member->retired || member->paused ||
        member->stopped || member->given_up)
        return INT64_MAX;
    return MAX(asked ? 0 : MIN(member->next_poll_us, member->next_sweep_us), member->retry_us);
}
