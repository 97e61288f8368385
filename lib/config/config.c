// SPDX-License-Identifier: MIT
/* Builds a configuration from a file's settings, or from two URLs. */
#include "lib/config/config.h"

#include "lib/base/clock.h"
#include "lib/base/shared.h"
#include "lib/base/text.h"
#include "lib/config/keys.h"
#include "lib/config/rules.h"

#define DEFAULT_STATE_DIR "/var/lib/tidemark"

struct builder {
    struct tm_document document;
    const config_setting_t *defaults;
    struct tm_config *config;
};

static void free_part(const struct tm_key *keys, struct tm_origin *part)
{
    tm_keys_clear(keys, part);
    g_free(part->place);
    g_string_free(part->signature, TRUE);
    g_free(part);
}

static void free_connection(void *part)
{
    struct tm_connection *connection = part;

    g_free(connection->name);
    g_free(connection->identity);
    g_free(connection->endpoint.password);
    g_free(connection->endpoint.folder);
    free_part(tm_connection_keys, part);
}

static void free_mapping(void *part)
{
    free_part(tm_mapping_keys, part);
}

static void free_target(void *part)
{
    g_clear_pointer(&((struct tm_target *)part)->columns, g_ptr_array_unref);
    free_part(tm_target_keys, part);
}

static void free_job(void *part)
{
    struct tm_job *job = part;

    g_ptr_array_unref(job->targets);
    g_ptr_array_unref(job->sources);
    free_part(tm_job_keys, part);
}

static void clear_config(void *box)
{
    struct tm_config *config = box;

    tm_keys_clear(tm_top_keys, config);
    g_ptr_array_unref(config->jobs);
    g_ptr_array_unref(config->connections);
}

struct tm_config *tm_config_ref(struct tm_config *config)
{
    return tm_shared_ref(config);
}

void tm_config_unref(struct tm_config *config)
{
    tm_shared_unref(config, clear_config);
}

const struct tm_connection *tm_config_connection(const struct tm_config *config, const char *name)
{
    for (unsigned i = 0; i < config->connections->len; i++)
        if (g_str_equal(((const struct tm_connection *)config->connections->pdata[i])->name, name))
            return config->connections->pdata[i];
    return NULL;
}

static void *add_part(const struct builder *builder, GPtrArray *parts, size_t size,
                      const config_setting_t *setting)
{
    struct tm_origin *part = g_malloc0(size);

    *part = (struct tm_origin){g_strdup(tm_document_place(&builder->document, setting)),
                               g_string_new(NULL)};
    g_ptr_array_add(parts, part);
    return part;
}

/* A job's own timer, of either kind, replaces the default one; a default table is a target's. */
static const config_setting_t *lookup(const struct builder *builder, const config_setting_t *group,
                                      const struct tm_key *keys, const char *name)
{
    const config_setting_t *own = config_setting_get_member(group, name);
    const bool timer = g_str_equal(name, "interval") || g_str_equal(name, "schedule");

    if (own || !builder->defaults || (keys != tm_job_keys && keys != tm_target_keys) ||
        (keys == tm_job_keys && g_str_equal(name, "table")) ||
        (timer && (config_setting_get_member(group, "interval") ||
                   config_setting_get_member(group, "schedule"))))
        return own;
    return config_setting_get_member(builder->defaults, name);
}

static enum tm_status read_keys(const struct builder *builder, const config_setting_t *group,
                                const struct tm_key *keys, void *part, GString *signature,
                                struct tm_error *error)
{
    TM_TRY(tm_keys_check(&builder->document, group, keys, NULL, error));
    for (const struct tm_key *key = keys; key->name; key++) {
        const config_setting_t *setting = lookup(builder, group, keys, key->name);

        if (setting)
            TM_TRY(tm_key_read(&builder->document, setting, key, part, signature, error));
    }
    return TM_OK;
}

/* One item stands for a list of it. */
static const config_setting_t *item_of(const config_setting_t *list, unsigned index)
{
    if (list && config_setting_is_list(list))
        return config_setting_get_elem(list, index);
    return index == 0 ? list : NULL;
}

static enum tm_status read_mapping(const struct builder *builder, const config_setting_t *setting,
                                   struct tm_target *target, struct tm_error *error)
{
    if (!target->columns)
        target->columns = g_ptr_array_new_with_free_func(free_mapping);

    struct tm_mapping *mapping = add_part(builder, target->columns, sizeof *mapping, setting);
    const char *name = config_setting_get_string(setting);

    if (!name) {
        TM_TRY(
            read_keys(builder, setting, tm_mapping_keys, mapping, target->origin.signature, error));
        return tm_rules_mapping(mapping, error);
    }
    mapping->from = g_str_equal(name, "*") ? NULL : g_strdup(name);
    g_string_append_printf(target->origin.signature, "column=%s\n", name);
    return TM_OK;
}

static enum tm_status read_target(const struct builder *builder, const config_setting_t *setting,
                                  struct tm_job *job, struct tm_error *error)
{
    struct tm_target *target = add_part(builder, job->targets, sizeof *target, setting);
    const config_setting_t *item;

    target->mode = TM_MODE_UNSET;
    target->create = true;
    target->max_rejects = 1000;
    TM_TRY(read_keys(builder, setting, tm_target_keys, target, target->origin.signature, error));
    for (unsigned i = 0; (item = item_of(lookup(builder, setting, tm_target_keys, "columns"), i));
         i++)
        TM_TRY(read_mapping(builder, item, target, error));
    return TM_OK;
}

static enum tm_status read_job(const struct builder *builder, const config_setting_t *setting,
                               struct tm_error *error)
{
    struct tm_job *job = add_part(builder, builder->config->jobs, sizeof *job, setting);
    const config_setting_t *item;

    job->targets = g_ptr_array_new_with_free_func(free_target);
    job->sources = g_ptr_array_new();
    job->interval_us = job->stale_after_us = job->sweep_us = TM_UNSET;
    job->lookback_us = TM_MINUTE;
    TM_TRY(read_keys(builder, setting, tm_job_keys, job, job->origin.signature, error));
    for (unsigned i = 0; (item = item_of(lookup(builder, setting, tm_job_keys, "targets"), i)); i++)
        TM_TRY(read_target(builder, item, job, error));
    return tm_rules_job(builder->config, job, error);
}

static enum tm_status read_connections(const struct builder *builder, const config_setting_t *group,
                                       const struct tm_driver *const *drivers,
                                       struct tm_error *error)
{
    const config_setting_t *item;

    if (!config_setting_is_group(group))
        return tm_fail(error, TM_FAILED,
                       "%s: connections are written { name = { url = \"...\"; }; }",
                       tm_document_place(&builder->document, group));
    for (unsigned i = 0; (item = config_setting_get_elem(group, i)); i++) {
        struct tm_connection *connection =
            add_part(builder, builder->config->connections, sizeof *connection, item);

        connection->name = g_strdup(config_setting_name(item));
        connection->endpoint.folder = g_strdup(builder->document.folder);
        connection->max_connections = 4;
        connection->statement_timeout_us = 10 * TM_MINUTE;
        g_string_append_printf(connection->origin.signature, "%s\n", connection->name);
        TM_TRY(read_keys(builder, item, tm_connection_keys, connection,
                         connection->origin.signature, error));
        TM_TRY(tm_rules_connection(connection, drivers, error));
    }
    return TM_OK;
}

static void start(struct builder *builder, const char *folder)
{
    *builder = (struct builder){.config = tm_shared_new(sizeof(struct tm_config))};
    tm_document_init(&builder->document, folder);
    builder->config->connections = g_ptr_array_new_with_free_func(free_connection);
    builder->config->jobs = g_ptr_array_new_with_free_func(free_job);
    builder->config->workers = CLAMP(2 * (int64_t)g_get_num_processors(), 8, 32);
}

static enum tm_status build(struct builder *builder, const struct tm_driver *const *drivers,
                            struct tm_error *error)
{
    const config_setting_t *root = config_root_setting(&builder->document.tree);
    const config_setting_t *connections = config_setting_get_member(root, "connections");
    const config_setting_t *item;
    g_autoptr(GString) signature = g_string_new(NULL);

    TM_TRY(read_keys(builder, root, tm_top_keys, builder->config, signature, error));
    builder->defaults = config_setting_get_member(root, "defaults");
    if (builder->defaults)
        TM_TRY(tm_keys_check(&builder->document, builder->defaults, tm_job_keys, tm_target_keys,
                             error));
    if (connections)
        TM_TRY(read_connections(builder, connections, drivers, error));
    for (unsigned i = 0; (item = item_of(config_setting_get_member(root, "jobs"), i)); i++)
        TM_TRY(read_job(builder, item, error));
    return tm_rules_jobs(builder->config, error);
}

static struct tm_config *finish(struct builder *builder, enum tm_status status)
{
    g_autofree char *state_dir = builder->config->state_dir;

    builder->config->state_dir = g_canonicalize_filename(state_dir ? state_dir : DEFAULT_STATE_DIR,
                                                         builder->document.folder);
    tm_document_clear(&builder->document);
    if (status != TM_OK)
        g_clear_pointer(&builder->config, tm_config_unref);
    return builder->config;
}

static enum tm_status start_file(struct builder *builder, const char *path, struct tm_error *error)
{
    g_autofree char *folder = g_path_get_dirname(path);

    start(builder, folder);
    return tm_document_read(&builder->document, path, error);
}

struct tm_config *tm_config_read(const char *path, const struct tm_driver *const *drivers,
                                 struct tm_error *error)
{
    struct builder builder;
    const enum tm_status status = start_file(&builder, path, error);

    return finish(&builder, status == TM_OK ? build(&builder, drivers, error) : status);
}

char *tm_config_state_dir(const char *path, struct tm_error *error)
{
    struct builder builder;
    enum tm_status status = start_file(&builder, path, error);
    const config_setting_t *setting = config_lookup(&builder.document.tree, tm_top_keys[0].name);
    g_autoptr(GString) signature = g_string_new(NULL);

    if (status == TM_OK && setting)
        status = tm_key_read(&builder.document, setting, &tm_top_keys[0], builder.config, signature,
                             error);

    g_autoptr(tm_config) config = finish(&builder, status);

    return config ? g_strdup(config->state_dir) : NULL;
}

static void set_text(config_setting_t *parent, const char *name, const char *text)
{
    if (text)
        config_setting_set_string(config_setting_add(parent, name, CONFIG_TYPE_STRING), text);
}

static void describe_urls(config_setting_t *root, const struct tm_shorthand *urls)
{
    config_setting_t *connections = config_setting_add(root, "connections", CONFIG_TYPE_GROUP);
    config_setting_t *job = config_setting_add(root, "jobs", CONFIG_TYPE_GROUP);
    config_setting_t *tables = config_setting_add(job, "tables", CONFIG_TYPE_LIST);
    config_setting_t *target = config_setting_add(job, "targets", CONFIG_TYPE_GROUP);

    set_text(config_setting_add(connections, "source", CONFIG_TYPE_GROUP), "url", urls->source);
    set_text(config_setting_add(connections, "target", CONFIG_TYPE_GROUP), "url", urls->target);
    for (size_t i = 0; urls->tables && urls->tables[i]; i++)
        set_text(tables, NULL, urls->tables[i]);
    if (config_setting_length(tables) == 0)
        set_text(tables, NULL, "*.*");
    set_text(job, "name", "sync");
    set_text(job, "source", "source");
    set_text(job, "interval", urls->interval);
    set_text(job, "watermark", urls->watermark);
    set_text(target, "connection", "target");
    set_text(target, "mode", urls->mode);
    set_text(target, "deletes", urls->deletes);
}

struct tm_config *tm_config_from_urls(const struct tm_shorthand *urls,
                                      const struct tm_driver *const *drivers,
                                      struct tm_error *error)
{
    struct builder builder;
    char name[33];

    start(&builder, ".");
    describe_urls(config_root_setting(&builder.document.tree), urls);

    const enum tm_status status = build(&builder, drivers, error);

    if (status == TM_OK) {
        g_autofree char *pair =
            g_strconcat(tm_config_connection(builder.config, "source")->identity, "\n",
                        tm_config_connection(builder.config, "target")->identity, NULL);

        const struct tm_job *job = builder.config->jobs->pdata[0];
        struct tm_target *target = job->targets->pdata[0];

        target->keep_schemas =
            target->connection->driver == tm_config_connection(builder.config, "source")->driver;
        tm_hash_text(name, pair);
        builder.config->state_dir =
            g_strdup_printf("%s/tidemark/%.16s", g_get_user_state_dir(), name);
    }
    return finish(&builder, status);
}
