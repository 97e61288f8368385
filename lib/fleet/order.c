// SPDX-License-Identifier: MIT
/* Keeps streams in the order that `after` and the target's foreign keys call for. */
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/fleet/member.h"

static bool same_target(const struct tm_member *a, const struct tm_member *b)
{
    return g_str_equal(tm_member_spec(a)->target->connection->identity,
                       tm_member_spec(b)->target->connection->identity);
}

static bool comes_after(const struct tm_member *member, const struct tm_member *other,
                        GHashTable *seen)
{
    if (member == other)
        return true;
    if (!g_hash_table_add(seen, (void *)member))
        return false;
    for (unsigned i = 0; i < member->parents->len; i++)
        if (comes_after(member->parents->pdata[i], other, seen))
            return true;
    for (unsigned i = 0; i < member->earlier->len; i++)
        if (comes_after(member->earlier->pdata[i], other, seen))
            return true;
    return false;
}

static bool refers_to(const struct tm_member *member, const struct tm_member *other)
{
    for (char **name = member->parent_tables; name && *name; name++)
        if (tm_same_but_case(*name, tm_member_spec(other)->to.name))
            return !tm_same_but_case(*name, tm_member_spec(member)->to.name) &&
                   same_target(member, other);
    return false;
}

static void link_parents(const struct tm_fleet *fleet, struct tm_member *member, bool report)
{
    g_ptr_array_set_size(member->parents, 0);
    for (unsigned i = 0;
         member->parent_tables && member->parent_tables[0] && i < fleet->members->len; i++) {
        struct tm_member *other = fleet->members->pdata[i];

        if (!other->stream || !refers_to(member, other))
            continue;

        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

        if (!comes_after(other, member, seen))
            g_ptr_array_add(member->parents, other);
        else if (report)
            tm_log(LOG_WARNING,
                   "%s: foreign keys form a cycle between %s and %s; rows that need each other "
                   "stay set aside until one of those keys is dropped",
                   tm_member_spec(member)->name, tm_member_spec(member)->to.name,
                   tm_member_spec(other)->to.name);
    }
}

void tm_order_link(struct tm_fleet *fleet, struct tm_member *only)
{
    for (unsigned i = 0; !only && i < fleet->members->len; i++) {
        struct tm_member *member = fleet->members->pdata[i];
        const char *const *after = (const char *const *)tm_member_spec(member)->job->after;

        g_ptr_array_set_size(member->parents, 0);
        g_ptr_array_set_size(member->earlier, 0);
        for (unsigned j = 0; after && j < fleet->members->len; j++)
            if (g_strv_contains(after, tm_member_spec(fleet->members->pdata[j])->job->name))
                g_ptr_array_add(member->earlier, fleet->members->pdata[j]);
    }
    for (unsigned i = 0; i < fleet->members->len; i++)
        if (!only || only == fleet->members->pdata[i])
            link_parents(fleet, fleet->members->pdata[i], only != NULL);
}

void tm_order_learn_parents(struct tm_fleet *fleet, struct tm_member *member)
{
    const struct tm_plan *plan = member->stream->plan;

    if (!plan || !plan->target ||
        (member->parent_tables &&
         g_strv_length(member->parent_tables) == plan->target->parents->len))
        return;
    g_strfreev(member->parent_tables);
    member->parent_tables = g_new0(char *, plan->target->parents->len + 1);
    for (unsigned i = 0; i < plan->target->parents->len; i++)
        member->parent_tables[i] =
            g_strdup(g_array_index(plan->target->parents, struct tm_relation, i).name);
    if (member->parent_tables[0])
        tm_order_link(fleet, member);
}

static bool is_busy(const struct tm_member *member)
{
    return member->claimed || member->queued || tm_timer_due(member) <= g_get_monotonic_time();
}

/* One that has not looked at its table yet may turn out to be a child. */
static bool may_be_child(const struct tm_member *other, const struct tm_member *member)
{
    return other != member && other->stream && other->error.status == TM_OK && !other->paused &&
           tm_member_spec(other)->target->deletes == TM_DELETES_DELETE &&
           (other->parent_tables ? g_ptr_array_find(other->parents, member, NULL)
                                 : same_target(other, member) && is_busy(other));
}

void tm_order_ask_children(struct tm_fleet *fleet, struct tm_member *member)
{
    member->awaits_children = true;
    for (unsigned i = 0; i < fleet->members->len; i++) {
        struct tm_member *other = fleet->members->pdata[i];

        if (may_be_child(other, member) && tm_member_spec(other)->job->interval_us != TM_OFF &&
            other->swept_us < member->run_began_us) {
            other->sweep_wanted_us = MAX(other->sweep_wanted_us, member->run_began_us);
            tm_worker_consider(fleet, other);
        }
    }
}

static bool is_behind(const struct tm_member *other, const struct tm_member *member)
{
    return other->fresh_us < member->due_us && !other->awaits_children &&
           (other->undiscovered || is_busy(other));
}

const struct tm_member *tm_order_blocker(const struct tm_fleet *fleet,
                                         const struct tm_member *member)
{
    for (unsigned i = 0; member->awaits_children && i < fleet->members->len; i++) {
        const struct tm_member *other = fleet->members->pdata[i];

        if (may_be_child(other, member) && other->sweep_wanted_us > other->swept_us &&
            is_busy(other))
            return other;
    }
    for (unsigned i = 0; !member->unfinished && i < member->earlier->len; i++) {
        const struct tm_member *other = member->earlier->pdata[i];

        if (other->error.status != TM_OK || is_behind(other, member))
            return other;
    }
    /* A parent that fails holds up nobody: the rows that need it wait by themselves. */
    for (unsigned i = 0; !member->unfinished && i < member->parents->len; i++) {
        const struct tm_member *other = member->parents->pdata[i];

        if (other->failures == 0 && is_behind(other, member))
            return other;
    }
    return NULL;
}
