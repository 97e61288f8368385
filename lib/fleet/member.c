// SPDX-License-Identifier: MIT
/* Makes members, matches their names, and keeps their records. */
#include "lib/fleet/member.h"

#include "lib/base/clock.h"
#include "lib/base/shared.h"
#include "lib/base/text.h"

#define HISTORY_RUNS 50

static void recall(struct tm_member *member, const json_t *record)
{
    member->paused = tm_json_flag(record, "paused");
    member->fresh_at = tm_json_int(record, "fresh_at");
    member->succeeded_at = tm_json_int(record, "succeeded_at");
    member->changed_at = tm_json_int(record, "changed_at");
    member->ran_at = tm_json_int(record, "ran_at");
    member->history = json_copy(json_object_get(record, "history"));
    if (!member->history)
        member->history = json_array();
    if (tm_json_string(record, "error") && tm_json_string(record, "hint")) {
        tm_fail(&member->error, tm_json_flag(record, "stopped") ? TM_STOPPED : TM_FAILED, "%s",
                tm_json_string(record, "error"));
        tm_hint(&member->error, "%s", tm_json_string(record, "hint"));
    }
}

struct tm_member *tm_member_new(struct tm_fleet *fleet, const char *id, struct tm_spec *spec,
                                bool placeholder)
{
    struct tm_member *member = tm_shared_new(sizeof(struct tm_member));

    member->id = g_strdup(id);
    member->earlier = g_ptr_array_new();
    member->parents = g_ptr_array_new();
    member->made_us = g_get_monotonic_time();
    member->next_poll_us = member->next_sweep_us = INT64_MAX;
    recall(member, placeholder ? NULL : json_object_get(fleet->catalogue, id));
    if (placeholder) {
        member->spec = spec;
        return member;
    }
    member->stream = tm_stream_new(spec, fleet->folder.path);
    /* A stream that had stopped finds out for itself whether it still must. */
    member->stopped = fleet->mode == TM_FLEET_IDLE && member->error.status == TM_STOPPED;
    tm_stream_load(member->stream, &member->error);
    return member;
}

static void clear_member(void *box)
{
    struct tm_member *member = box;

    g_clear_pointer(&member->stream, tm_stream_free);
    g_clear_pointer(&member->spec, tm_spec_free);
    g_ptr_array_unref(member->earlier);
    g_ptr_array_unref(member->parents);
    g_strfreev(member->parent_tables);
    json_decref(member->history);
    g_free(member->waiting_on);
    g_free(member->id);
}

struct tm_member *tm_member_ref(struct tm_member *member)
{
    return tm_shared_ref(member);
}

void tm_member_unref(void *member)
{
    tm_shared_unref(member, clear_member);
}

struct tm_stream *tm_member_stream(const struct tm_member *member)
{
    return member->stream;
}

static bool part_matches(const char *pattern, const char *name, bool exactly)
{
    return !pattern || !*pattern ||
           (exactly ? g_str_equal(pattern, name) : tm_glob_matches(pattern, name));
}

static bool table_matches(const char *pattern, const struct tm_spec *spec, bool exactly)
{
    g_autofree char *sourced =
        g_strconcat(spec->source_pool->connection->name, ":", spec->table, NULL);
    g_autofree char *qualified =
        g_strconcat(spec->schema ? spec->schema : "", ".", spec->from.name, NULL);

    return part_matches(pattern, spec->table, exactly) ||
           part_matches(pattern, spec->from.name, exactly) ||
           (strchr(pattern, ':') && part_matches(pattern, sourced, exactly)) ||
           (strchr(pattern, '.') && part_matches(pattern, qualified, exactly));
}

bool tm_member_matches(const struct tm_member *member, const char *pattern, bool exactly)
{
    const struct tm_spec *spec = tm_member_spec(member);

    if (!pattern || g_str_equal(pattern, spec->name) || g_str_equal(pattern, spec->table) ||
        g_str_equal(pattern, spec->job->name))
        return true;

    g_autofree char *job = g_strdup(pattern);
    char *connection = strrchr(job, '@');

    if (connection)
        *connection++ = '\0';

    char *table = strchr(job, '/');

    if (table)
        *table++ = '\0';
    if (!part_matches(connection, spec->target->connection_name, exactly))
        return false;
    if (table)
        return part_matches(job, spec->job->name, exactly) && table_matches(table, spec, exactly);
    return part_matches(job, spec->job->name, exactly) || table_matches(job, spec, exactly);
}

json_t *tm_member_record(const struct tm_member *member)
{
    const bool failed = member->error.status != TM_OK;

    return json_pack("{sb sb ss* ss* sI sI sI sI so}", "paused", member->paused, "stopped",
                     member->error.status == TM_STOPPED, "error",
                     failed ? member->error.message : NULL, "hint",
                     failed ? member->error.hint : NULL, "fresh_at", (json_int_t)member->fresh_at,
                     "succeeded_at", (json_int_t)member->succeeded_at, "changed_at",
                     (json_int_t)member->changed_at, "ran_at", (json_int_t)member->ran_at,
                     "history", json_copy(member->history));
}

void tm_member_remember(struct tm_member *member, const char *action, int64_t began_us,
                        const struct tm_counts *counts, const struct tm_error *error)
{
    const int64_t took_us = g_get_monotonic_time() - began_us;
    const int64_t took_ms = took_us / TM_MILLISECOND;
    const bool failed = error && error->status != TM_OK;
    g_autofree char *started = tm_time_show(g_get_real_time() - took_us);

    if (counts->written + counts->deleted > 0)
        member->changed_at = g_get_real_time();
    if (json_array_size(member->history) >= HISTORY_RUNS)
        json_array_remove(member->history, 0);
    json_array_append_new(member->history,
                          json_pack("{ss ss sf sI sI sI ss ss?}", "started", started, "action",
                                    action, "seconds", (double)took_ms / 1000, "rows_read",
                                    (json_int_t)counts->read, "rows_written",
                                    (json_int_t)counts->written, "rows_deleted",
                                    (json_int_t)counts->deleted, "outcome",
                                    !failed                       ? "ok"
                                    : error->status == TM_STOPPED ? "stopped"
                                                                  : "failed",
                                    "error", failed ? error->message : NULL));
    member->unsaved = true;
}
