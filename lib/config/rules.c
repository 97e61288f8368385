// SPDX-License-Identifier: MIT
/* Checks a configuration as a whole, and resolves the names in it. */
#include "lib/config/rules.h"

#include "lib/base/text.h"

#define REFUSE(part, pattern, ...)                                                                 \
    tm_fail(error, TM_FAILED, "%s: " pattern, (part)->origin.place, __VA_ARGS__)

static enum tm_status read_password(struct tm_connection *connection, struct tm_error *error)
{
    g_autofree char *path =
        g_canonicalize_filename(connection->password_file, connection->endpoint.folder);
    g_autoptr(GError) cause = NULL;
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, &cause))
        return REFUSE(connection, "password_file: %s", cause->message);

    const char *start = text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0);

    connection->endpoint.password = g_strndup(start, strcspn(start, "\r\n"));
    g_string_append(connection->origin.signature, connection->endpoint.password);
    return TM_OK;
}

enum tm_status tm_rules_connection(struct tm_connection *connection,
                                   const struct tm_driver *const *drivers, struct tm_error *error)
{
    if (!connection->endpoint.url)
        return REFUSE(connection, "connection %s has no url", connection->name);
    if (connection->password_file)
        TM_TRY(read_password(connection, error));

    char *url = g_strstrip(connection->endpoint.url);
    const char *scheme = g_uri_peek_scheme(url);
    g_autoptr(GString) known = g_string_new(NULL);

    for (; *drivers; drivers++) {
        if (scheme && g_strv_contains((*drivers)->schemes, scheme))
            connection->driver = *drivers;
        g_string_append_printf(known, " %s:", (*drivers)->schemes[0]);
    }
    if (!scheme || !connection->driver) {
        REFUSE(connection, "the URL of %s names no engine that this build has", connection->name);
        return tm_hint(error, "start it with one of%s", known->str);
    }
    for (size_t i = 0; scheme[i]; i++)
        url[i] = scheme[i];
    if (connection->driver->identify(&connection->endpoint, &connection->identity, error) != TM_OK)
        return tm_context(error, "%s: %s", connection->origin.place, connection->name);
    return TM_OK;
}

enum tm_status tm_rules_mapping(struct tm_mapping *mapping, struct tm_error *error)
{
    const int origins = !!mapping->from + !!mapping->expr + !!mapping->value;

    if (origins > 1)
        return REFUSE(mapping, "a column takes only one of %s", "from, expr and value");
    if (!mapping->to && !mapping->from)
        return REFUSE(mapping, "the column needs a name: %s", "to = \"name\";");
    if (mapping->is_volatile && !mapping->expr)
        return REFUSE(mapping, "only an expr can be %s", "volatile");
    if (origins == 0)
        mapping->from = g_strdup(mapping->to);
    return TM_OK;
}

static enum tm_status no_connection(const struct tm_config *config, const struct tm_origin *origin,
                                    const char *name, struct tm_error *error)
{
    struct tm_guess guess = {.word = name};

    for (unsigned i = 0; i < config->connections->len; i++)
        tm_guess_offer(&guess, ((const struct tm_connection *)config->connections->pdata[i])->name);
    if (strstr(name, ":"))
        tm_fail(error, TM_FAILED, "%s: a URL stands where the name of a connection belongs",
                origin->place);
    else
        tm_fail(error, TM_FAILED, "%s: there is no connection \"%s\"", origin->place, name);
    return guess.best ? tm_hint(error, "did you mean \"%s\"?", guess.best)
                      : tm_hint(error, "add connections = { name = { url = \"...\"; }; };");
}

static enum tm_status find_sources(const struct tm_config *config, struct tm_job *job,
                                   struct tm_error *error)
{
    if (!job->source_names)
        return REFUSE(job, "job %s has no source", job->name);
    for (char **name = job->source_names; *name; name++) {
        const struct tm_connection *exact = tm_config_connection(config, *name);
        bool found = false;

        for (unsigned i = 0; i < config->connections->len; i++) {
            struct tm_connection *connection = config->connections->pdata[i];

            if (exact ? exact != connection : !tm_glob_matches(*name, connection->name))
                continue;
            found = true;
            if (!g_ptr_array_find(job->sources, connection, NULL))
                g_ptr_array_add(job->sources, connection);
        }
        if (!found)
            return no_connection(config, &job->origin, *name, error);
    }
    return TM_OK;
}

static enum tm_status check_template(const struct tm_target *target, struct tm_error *error)
{
    for (const char *at = target->table; (at = strchr(at, '{')); at++)
        if (!g_str_has_prefix(at, "{table}") && !g_str_has_prefix(at, "{schema}"))
            return REFUSE(target, "table \"%s\": only {table} and {schema} are filled in",
                          target->table);
    return TM_OK;
}

static enum tm_status check_target(const struct tm_config *config, const struct tm_job *job,
                                   struct tm_target *target, struct tm_error *error)
{
    if (!target->connection_name)
        return REFUSE(target, "a target of job %s has no connection", job->name);
    target->connection = tm_config_connection(config, target->connection_name);
    if (!target->connection)
        return no_connection(config, &target->origin, target->connection_name, error);
    if (!target->table)
        target->table = g_strdup("{table}");
    TM_TRY(check_template(target, error));
    if (job->sources->len > 1 && !target->source_column) {
        REFUSE(target, "job %s reads several sources into one table", job->name);
        return tm_hint(error, "keep their rows apart with source_column = \"source\";");
    }
    if (target->mode == TM_MODE_SNAPSHOT && !tm_job_has_timer(job)) {
        REFUSE(target, "job %s adds all its rows at every run, but does not say how often",
               job->name);
        return tm_hint(error, "give it an interval or a schedule");
    }
    if (target->deletes != TM_DELETES_KEEP &&
        (target->mode == TM_MODE_APPEND || target->mode == TM_MODE_SNAPSHOT)) {
        REFUSE(target, "mode \"%s\" never removes or marks rows", tm_mode_words[target->mode]);
        return tm_hint(error, "set deletes = \"keep\"; for this target");
    }
    if (g_ptr_array_find(job->sources, target->connection, NULL) &&
        target->connection->max_connections < 2)
        return REFUSE(target,
                      "%s is both read and written, so it needs max_connections of 2 or more",
                      target->connection_name);
    return TM_OK;
}

enum tm_status tm_rules_job(const struct tm_config *config, struct tm_job *job,
                            struct tm_error *error)
{
    if (!!job->table + !!job->tables + !!job->query != 1)
        return REFUSE(job, "a job takes exactly one of %s", "table, tables and query");
    if (job->query && !job->name)
        return REFUSE(job, "a job with a query needs a %s", "name");
    if (!job->name)
        job->name = job->table ? g_strdup(job->table) : g_strjoinv(",", job->tables);
    if (job->interval_us != TM_UNSET && job->schedule.minutes)
        return REFUSE(job, "job %s has both an interval and a schedule", job->name);
    if (!job->timezone)
        job->timezone = g_time_zone_new_local();
    TM_TRY(find_sources(config, job, error));
    if (job->targets->len == 0) {
        REFUSE(job, "job %s has no targets", job->name);
        return tm_hint(error, "add targets = ( { connection = \"name\"; } );");
    }
    for (unsigned i = 0; i < job->targets->len; i++)
        TM_TRY(check_target(config, job, job->targets->pdata[i], error));
    return TM_OK;
}

/* `marks` has each job that has been entered, and tells whether it has also been left. */
static enum tm_status check_order(GHashTable *jobs, GHashTable *marks, const struct tm_job *job,
                                  struct tm_error *error)
{
    void *left = NULL;

    if (g_hash_table_lookup_extended(marks, job, NULL, &left))
        return left ? TM_OK : REFUSE(job, "after: job %s would wait for itself", job->name);
    g_hash_table_insert(marks, (void *)job, NULL);
    for (char **name = job->after; name && *name; name++) {
        const struct tm_job *earlier = g_hash_table_lookup(jobs, *name);

        if (!earlier)
            return REFUSE(job, "after: there is no job \"%s\"", *name);
        TM_TRY(check_order(jobs, marks, earlier, error));
    }
    g_hash_table_add(marks, (void *)job);
    return TM_OK;
}

enum tm_status tm_rules_jobs(const struct tm_config *config, struct tm_error *error)
{
    g_autoptr(GHashTable) jobs = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) marks = g_hash_table_new(NULL, NULL);

    for (unsigned i = 0; i < config->jobs->len; i++) {
        struct tm_job *job = config->jobs->pdata[i];

        if (!g_hash_table_insert(jobs, job->name, job)) {
            REFUSE(job, "two jobs are called \"%s\"", job->name);
            return tm_hint(error, "give one of them name = \"...\";");
        }
    }
    for (unsigned i = 0; i < config->jobs->len; i++)
        TM_TRY(check_order(jobs, marks, config->jobs->pdata[i], error));
    return TM_OK;
}
