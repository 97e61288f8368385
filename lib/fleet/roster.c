// SPDX-License-Identifier: MIT
/* Works out which streams there are, and changes the members to match. */
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/fleet/member.h"

struct candidate {
    struct tm_spec *spec;
    bool by_pattern;
    bool placeholder;
    bool undiscovered; /* Its source has yet to be listed. */
    bool dropped;
    bool own_error; /* Rather than its source's, which is logged once for all. */
    struct tm_error error;
};

struct search {
    struct tm_fleet *fleet;
    GPtrArray *candidates;
    const struct tm_job *job;
    const struct tm_target *target;
    const struct tm_connection *source;
    const struct tm_finder *finder;
};

static void free_candidate(void *item)
{
    struct candidate *candidate = item;

    g_clear_pointer(&candidate->spec, tm_spec_free);
    g_free(candidate);
}

static struct candidate *add(const struct search *search, const struct tm_relation *from,
                             const char *schema)
{
    GHashTable *pools = search->fleet->pools;
    struct candidate *candidate = g_new0(struct candidate, 1);
    const struct tm_finder *finder = search->finder;

    candidate->spec =
        tm_spec_new(search->fleet->config, search->job, search->target,
                    g_hash_table_lookup(pools, search->source->name),
                    g_hash_table_lookup(pools, search->target->connection_name), from, schema);
    candidate->undiscovered = finder && !finder->live && finder->next_us != INT64_MAX;
    if (finder && !finder->live)
        candidate->error = finder->error;
    g_ptr_array_add(search->candidates, candidate);
    return candidate;
}

static struct candidate *add_listed(const struct search *search, const struct tm_listed *table)
{
    const struct tm_relation from = {table->in_default_schema ? NULL : table->relation.schema,
                                     table->relation.name, NULL};

    return add(search, &from, table->relation.schema);
}

static void add_missing(const struct search *search, const char *name)
{
    struct candidate *candidate = add(search, &(struct tm_relation){.name = (char *)name}, NULL);
    const GArray *tables = search->finder->tables;
    struct tm_guess guess = {.word = name};

    candidate->placeholder = true;
    if (!search->finder->live || !tables)
        return;
    for (unsigned i = 0; i < tables->len; i++)
        tm_guess_offer(&guess, g_array_index(tables, struct tm_listed, i).relation.name);
    candidate->own_error = true;
    tm_fail(&candidate->error, TM_FAILED, "%s has no table \"%s\" that this account can see",
            search->source->name, name);
    if (guess.best)
        tm_hint(&candidate->error, "did you mean \"%s\"? \"tidemarkctl tables %s\" lists them all",
                guess.best, search->source->name);
}

static bool pattern_matches(const char *pattern, const struct tm_listed *table)
{
    g_autofree char *qualified = g_strconcat(table->relation.schema ? table->relation.schema : "",
                                             ".", table->relation.name, NULL);

    if (strchr(pattern, '.') && tm_glob_matches(pattern, qualified))
        return true;
    return (table->in_default_schema || !table->relation.schema) &&
           tm_glob_matches(pattern, table->relation.name);
}

static bool is_excluded(const struct tm_job *job, const struct tm_listed *table)
{
    for (char **pattern = job->exclude; pattern && *pattern; pattern++)
        if (pattern_matches(*pattern, table) || tm_glob_matches(*pattern, table->relation.name))
            return true;
    return table->is_view || table->is_partition ||
           g_str_has_prefix(table->relation.name, "_tidemark");
}

static void add_name(const struct search *search, const char *name, bool may_be_pattern)
{
    const GArray *tables = search->finder->tables;
    const struct tm_listed *table = NULL;
    struct tm_relation wanted;

    tm_relation_parse(&wanted, name);
    if (tables && !(table = tm_listed_find(tables, &wanted)))
        table = tm_listed_find(tables, &(struct tm_relation){.name = (char *)name});
    tm_relation_clear(&wanted);
    if (table) {
        add_listed(search, table);
    } else if (!tables || !may_be_pattern || !tm_is_glob(name)) {
        add_missing(search, name);
    } else {
        const unsigned before = search->candidates->len;

        for (unsigned i = 0; i < tables->len; i++) {
            table = &g_array_index(tables, struct tm_listed, i);
            if (pattern_matches(name, table) && !is_excluded(search->job, table))
                add_listed(search, table)->by_pattern = true;
        }
        if (search->candidates->len == before && !search->finder->live)
            add_missing(search, name);
    }
}

static void add_job(struct search *search)
{
    const struct tm_job *job = search->job;

    for (unsigned i = 0; i < job->sources->len * job->targets->len; i++) {
        search->source = job->sources->pdata[i / job->targets->len];
        search->target = job->targets->pdata[i % job->targets->len];
        search->finder = job->query ? NULL : tm_finder_of(search->fleet, search->source->name);
        if (!search->finder) {
            add(search, &(struct tm_relation){.name = job->name, .query = job->query}, NULL);
            continue;
        }
        if (job->table)
            add_name(search, job->table, false);
        for (char **name = job->tables; name && *name; name++)
            add_name(search, *name, true);
    }
}

static char *place_of(const struct tm_pool *pool, const struct tm_relation *table)
{
    g_autofree char *name = tm_name_styled(table->name, TM_NAMES_LOWER);

    return g_strjoin("\x1f", pool->connection->identity, table->schema ? table->schema : "", name,
                     NULL);
}

static bool same_source(const struct tm_spec *a, const struct tm_spec *b)
{
    return !a->from.query && !b->from.query && g_str_equal(a->table, b->table) &&
           g_str_equal(a->source_pool->connection->identity,
                       b->source_pool->connection->identity) &&
           g_strcmp0(a->tag, b->tag) == 0;
}

static void refuse(const struct tm_fleet *fleet, struct candidate *candidate,
                   const struct candidate *rival)
{
    const struct tm_member *member = g_hash_table_lookup(fleet->by_id, candidate->spec->id);

    /* A stream that has been writing goes on when a rival turns up. */
    if (member && member->succeeded_at != 0 && !g_str_equal(candidate->spec->id, rival->spec->id))
        return;
    candidate->placeholder = candidate->own_error = true;
    tm_fail(&candidate->error, TM_FAILED, "%s would also write the table %s", rival->spec->name,
            candidate->spec->to.name);
    tm_hint(&candidate->error, "give each its own table, as with table = \"{schema}_{table}\"; or, "
                               "for different sources, set source_column");
}

static void settle_rivalry(const struct tm_fleet *fleet, struct candidate *a, struct candidate *b)
{
    if (a->dropped || b->dropped)
        return;
    if (!g_str_equal(a->spec->to.name, b->spec->to.name) && !same_source(a->spec, b->spec)) {
        a->spec->has_twin = b->spec->has_twin = !a->spec->tag || !b->spec->tag;
    } else if (same_source(a->spec, b->spec) &&
               (a->by_pattern != b->by_pattern || a->spec->target == b->spec->target)) {
        (a->by_pattern && !b->by_pattern ? a : b)->dropped = true;
    } else if (!a->spec->tag || !b->spec->tag || g_str_equal(a->spec->tag, b->spec->tag)) {
        refuse(fleet, a, b);
        refuse(fleet, b, a);
    }
}

static void free_array(void *array)
{
    g_ptr_array_unref(array);
}

static void resolve(const struct tm_fleet *fleet, const GPtrArray *candidates)
{
    g_autoptr(GHashTable) writers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_array);

    for (unsigned i = 0; i < candidates->len; i++) {
        struct candidate *candidate = candidates->pdata[i];
        g_autofree char *place = place_of(candidate->spec->target_pool, &candidate->spec->to);
        GPtrArray *rivals = g_hash_table_lookup(writers, place);

        if (candidate->placeholder)
            continue;
        if (!rivals)
            g_hash_table_insert(writers, g_steal_pointer(&place), rivals = g_ptr_array_new());
        for (unsigned j = 0; j < rivals->len; j++)
            settle_rivalry(fleet, rivals->pdata[j], candidate);
        g_ptr_array_add(rivals, candidate);
    }
    /* Within one database a pattern would otherwise go on to copy its own copies. */
    for (unsigned i = 0; i < candidates->len; i++) {
        struct candidate *candidate = candidates->pdata[i];
        g_autofree char *place = place_of(candidate->spec->source_pool, &candidate->spec->from);
        const GPtrArray *others =
            candidate->by_pattern ? g_hash_table_lookup(writers, place) : NULL;
        const struct candidate *writer = others ? others->pdata[0] : NULL;

        candidate->dropped |= writer && writer != candidate &&
                              writer->spec->job == candidate->spec->job &&
                              g_str_equal(writer->spec->to.name, candidate->spec->from.name);
    }
}

static void want_once(const struct tm_fleet *fleet, struct tm_member *member)
{
    if (fleet->once_pattern ? !tm_member_matches(member, fleet->once_pattern, false)
                            : tm_member_spec(member)->job->interval_us == TM_OFF)
        return;
    member->wanted_us = fleet->once_us;
    member->sweep_wanted_us = fleet->once_sweep ? fleet->once_us : 0;
    member->thorough = true;
}

static struct tm_member *enrol(struct tm_fleet *fleet, struct candidate *candidate)
{
    g_autofree char *id = candidate->placeholder
                              ? g_strconcat("?", candidate->spec->name, candidate->spec->id, NULL)
                              : g_strdup(candidate->spec->id);
    struct tm_member *member = g_hash_table_lookup(fleet->by_id, id);
    const bool news = candidate->error.status != TM_OK &&
                      (!member || !g_str_equal(member->error.message, candidate->error.message));

    if (news && candidate->own_error)
        tm_log_error(LOG_ERR, candidate->spec->name, &candidate->error);
    if (!member) {
        member =
            tm_member_new(fleet, id, g_steal_pointer(&candidate->spec), candidate->placeholder);
        g_hash_table_insert(fleet->by_id, member->id, member);
        member->undiscovered = true;
        if (member->stream)
            tm_timer_start(fleet, member);
    } else if (!g_str_equal(tm_member_spec(member)->signature, candidate->spec->signature)) {
        g_clear_pointer(&member->spec, tm_spec_free);
        member->spec = g_steal_pointer(&candidate->spec);
    }
    if (member->undiscovered || !member->stream) {
        member->undiscovered = candidate->undiscovered;
        member->given_up = !candidate->undiscovered && candidate->error.status != TM_OK;
        if (candidate->error.status != TM_OK || member->source_failed)
            member->error = candidate->error;
        member->source_failed = candidate->error.status != TM_OK;
    }
    if (fleet->once_us != 0 && member->wanted_us == 0)
        want_once(fleet, member);
    member->retired = false;
    return member;
}

static void refresh(struct tm_fleet *fleet, struct tm_member *member)
{
    if (!member->retired && !(member->stream && member->spec)) {
        tm_worker_consider(fleet, member);
    } else if (!member->stream) {
        g_hash_table_remove(fleet->by_id, member->id);
    } else if (member->claimed) {
        member->stream->ending = MAX(member->stream->ending, TM_WIND_UP);
    } else {
        tm_worker_let_go(fleet, member);
    }
}

void tm_roster_update(struct tm_fleet *fleet)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new_with_free_func(free_candidate);
    g_autoptr(GPtrArray) old = fleet->members;
    struct search search = {.fleet = fleet, .candidates = candidates};

    for (unsigned i = 0; i < fleet->config->jobs->len; i++) {
        search.job = fleet->config->jobs->pdata[i];
        add_job(&search);
    }
    resolve(fleet, candidates);
    for (unsigned i = 0; i < old->len; i++)
        ((struct tm_member *)old->pdata[i])->retired = true;
    fleet->members = g_ptr_array_new_with_free_func(tm_member_unref);
    for (unsigned i = 0; i < candidates->len; i++)
        if (!((struct candidate *)candidates->pdata[i])->dropped)
            g_ptr_array_add(fleet->members, tm_member_ref(enrol(fleet, candidates->pdata[i])));
    tm_order_link(fleet, NULL);
    for (unsigned i = 0; i < old->len; i++) {
        struct tm_member *member = old->pdata[i];

        if (!member->retired)
            continue;
        if (member->stream)
            json_object_set_new(fleet->catalogue, member->id, tm_member_record(member));
        g_ptr_array_set_size(member->earlier, 0);
        g_ptr_array_set_size(member->parents, 0);
        refresh(fleet, member);
    }
    for (unsigned i = 0; i < fleet->members->len; i++)
        refresh(fleet, fleet->members->pdata[i]);
}
