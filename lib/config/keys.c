// SPDX-License-Identifier: MIT
/* Lists every key, and reads a value of each type. */
#include "lib/config/keys.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define WORDS(...)                                                                                 \
    .words = (const char *const[])                                                                 \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define KEY(part, key, kind, member)                                                               \
    .name = (key), .type = TM_KEY_##kind, .offset = offsetof(struct part, member)

const char *const tm_mode_words[] = {"upsert",   "insert",  "update", "append",
                                     "snapshot", "replace", NULL};

const struct tm_key tm_top_keys[] = {
    {KEY(tm_config, "state_dir", EXPANDED, state_dir)},
    {KEY(tm_config, "workers", COUNT, workers), .min = 1, .max = 256},
    {KEY(tm_config, "http_listen", TEXT, http_listen)},
    {.name = "connections", .type = TM_KEY_NESTED},
    {.name = "defaults", .type = TM_KEY_NESTED},
    {.name = "jobs", .type = TM_KEY_NESTED},
    {0},
};

const struct tm_key tm_connection_keys[] = {
    {KEY(tm_connection, "url", EXPANDED, endpoint.url)},
    {KEY(tm_connection, "password_file", EXPANDED, password_file)},
    {KEY(tm_connection, "max_connections", COUNT, max_connections), .min = 1, .max = 256},
    {KEY(tm_connection, "max_rows_per_second", COUNT, max_rows_per_second), .min = 1,
     .max = INT32_MAX},
    {KEY(tm_connection, "statement_timeout", DURATION, statement_timeout_us),
     .min = TM_MILLISECOND},
    {0},
};

const struct tm_key tm_job_keys[] = {
    {KEY(tm_job, "name", TEXT, name)},
    {KEY(tm_job, "source", LIST, source_names)},
    {KEY(tm_job, "table", EXPANDED, table)},
    {KEY(tm_job, "tables", EXPANDED_LIST, tables)},
    {KEY(tm_job, "exclude", EXPANDED_LIST, exclude)},
    {KEY(tm_job, "query", TEXT, query)},
    {KEY(tm_job, "where", TEXT, where)},
    {KEY(tm_job, "key", LIST, key)},
    {KEY(tm_job, "watermark", LIST, watermark)},
    {KEY(tm_job, "start", TEXT, start)},
    {KEY(tm_job, "interval", DURATION, interval_us), .min = 10 * TM_MILLISECOND, WORDS("manual")},
    {KEY(tm_job, "schedule", CRON, schedule)},
    {KEY(tm_job, "timezone", ZONE, timezone)},
    {KEY(tm_job, "stale_after", DURATION, stale_after_us), .min = TM_MILLISECOND},
    {KEY(tm_job, "lookback", DURATION, lookback_us)},
    {KEY(tm_job, "sweep", DURATION, sweep_us), .min = 10 * TM_MILLISECOND, WORDS("never", "auto")},
    {KEY(tm_job, "after", LIST, after)},
    {.name = "targets", .type = TM_KEY_NESTED},
    {0},
};

const struct tm_key tm_target_keys[] = {
    {KEY(tm_target, "connection", TEXT, connection_name)},
    {KEY(tm_target, "table", EXPANDED, table)},
    {KEY(tm_target, "mode", WORD, mode), .words = tm_mode_words},
    {KEY(tm_target, "create", BOOL, create)},
    {.name = "columns", .type = TM_KEY_NESTED},
    {KEY(tm_target, "exclude_columns", LIST, exclude_columns)},
    {KEY(tm_target, "names", WORD, names), WORDS("keep", "lower", "snake")},
    {KEY(tm_target, "stamp", TEXT, stamp)},
    {KEY(tm_target, "source_column", TEXT, source_column)},
    {KEY(tm_target, "deletes", WORD, deletes), WORDS("keep", "delete", "mark")},
    {KEY(tm_target, "new_columns", WORD, new_columns), WORDS("add", "ignore", "stop")},
    {KEY(tm_target, "on_unfit", WORD, on_unfit), WORDS("reject", "round", "null")},
    {KEY(tm_target, "max_rejects", COUNT, max_rejects), .max = INT32_MAX},
    {KEY(tm_target, "before_sql", TEXT, before_sql)},
    {KEY(tm_target, "after_sql", TEXT, after_sql)},
    {0},
};

const struct tm_key tm_mapping_keys[] = {
    {KEY(tm_mapping, "to", TEXT, to)},
    {KEY(tm_mapping, "from", TEXT, from)},
    {KEY(tm_mapping, "expr", TEXT, expr)},
    {KEY(tm_mapping, "value", TEXT, value), .min = -1}, /* It may be empty. */
    {KEY(tm_mapping, "type", TEXT, type)},
    {KEY(tm_mapping, "volatile", BOOL, is_volatile)},
    {0},
};

static bool offer_keys(struct tm_guess *guess, const struct tm_key *keys)
{
    for (; keys && keys->name; keys++) {
        if (g_str_equal(keys->name, guess->word))
            return true;
        tm_guess_offer(guess, keys->name);
    }
    return false;
}

enum tm_status tm_keys_check(const struct tm_document *document, const config_setting_t *group,
                             const struct tm_key *keys, const struct tm_key *more,
                             struct tm_error *error)
{
    if (!config_setting_is_group(group))
        return tm_fail(error, TM_FAILED, "%s: expected settings in braces: { key = \"value\"; }",
                       tm_document_place(document, group));
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *setting = config_setting_get_elem(group, (unsigned)i);
        struct tm_guess guess = {.word = config_setting_name(setting)};

        if (offer_keys(&guess, keys) || offer_keys(&guess, more))
            continue;
        tm_fail(error, TM_FAILED, "%s: unknown key \"%s\"", tm_document_place(document, setting),
                guess.word);
        if (keys == tm_job_keys && offer_keys(&guess, tm_target_keys))
            return tm_hint(error, "\"%s\" belongs in one of the job's targets, or in defaults",
                           guess.word);
        if (keys == tm_target_keys && offer_keys(&guess, tm_job_keys))
            return tm_hint(error, "\"%s\" belongs in the job, not in its target", guess.word);
        return tm_hint(error, "did you mean \"%s\"?", guess.best);
    }
    return TM_OK;
}

static enum tm_status expand(const char *text, GString *out, struct tm_error *error)
{
    for (const char *start; (start = strstr(text, "${")); text = strchr(start, '}') + 1) {
        g_autofree char *name =
            g_strndup(start + 2, strspn(start + 2, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"));

        if (start[2 + strlen(name)] != '}')
            return tm_fail(error, TM_FAILED, "a variable is written ${NAME}");
        if (!g_getenv(name)) {
            tm_fail(error, TM_FAILED, "the environment variable %s is not set", name);
            return tm_hint(error, "export it, or under systemd name it in an EnvironmentFile");
        }
        g_string_append(g_string_append_len(out, text, start - text), g_getenv(name));
    }
    g_string_append(out, text);
    return TM_OK;
}

/* What the command line gives has been through the shell, and is not expanded again. */
static enum tm_status read_text(const config_setting_t *setting, const struct tm_key *key,
                                char **to, struct tm_error *error)
{
    const char *text = config_setting_get_string(setting);
    g_autoptr(GString) out = g_string_new(NULL);

    if (key->type == TM_KEY_BOOL && config_setting_type(setting) == CONFIG_TYPE_BOOL)
        text = config_setting_get_bool(setting) ? "true" : "false";
    if (!text)
        return tm_fail(error, TM_FAILED, "expected one value in double quotes");
    if ((key->type == TM_KEY_EXPANDED || key->type == TM_KEY_EXPANDED_LIST) &&
        config_setting_source_line(setting) > 0)
        TM_TRY(expand(text, out, error));
    else
        g_string_append(out, text);
    if (out->len == 0 && key->min >= 0)
        return tm_fail(error, TM_FAILED, "the value is empty");
    if (!g_utf8_validate(out->str, -1, NULL))
        return tm_fail(error, TM_FAILED, "the value is not UTF-8");
    *to = g_strdup(out->str);
    return TM_OK;
}

static enum tm_status read_list(const config_setting_t *setting, const struct tm_key *key,
                                char ***to, GString *signature, struct tm_error *error)
{
    const bool several = config_setting_is_list(setting);
    const unsigned count = several ? (unsigned)config_setting_length(setting) : 1;

    if (count == 0)
        return TM_OK;
    *to = g_new0(char *, count + 1);
    for (unsigned i = 0; i < count; i++) {
        TM_TRY(read_text(several ? config_setting_get_elem(setting, i) : setting, key, &(*to)[i],
                         error));
        g_string_append_printf(signature, "%s\n", (*to)[i]);
    }
    return TM_OK;
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words && words[i]; i++)
        if (g_ascii_strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

static enum tm_status read_duration(const char *text, const struct tm_key *key, int64_t *to,
                                    struct tm_error *error)
{
    const int word = find_word(key->words, text);

    if (word >= 0) {
        *to = word == 0 ? TM_OFF : TM_UNSET;
    } else if (!tm_duration_parse(text, to)) {
        g_autofree char *words = key->words ? g_strjoinv(", ", (char **)key->words) : NULL;

        tm_fail(error, TM_FAILED, "\"%s\" is not a duration of at most ten years", text);
        return tm_hint(
            error,
            "give a number and a unit, as in \"250ms\", \"10s\", \"5m\", \"2h\" or \"1d\"%s%s",
            words ? "; or: " : "", words ? words : "");
    } else if (*to < key->min) {
        return tm_fail(error, TM_FAILED, "the least allowed is %dms",
                       (int)(key->min / TM_MILLISECOND));
    }
    return TM_OK;
}

static enum tm_status read_scalar(const char *text, const struct tm_key *key, void *to,
                                  struct tm_error *error)
{
    static const char *const truths[] = {"false", "true", "no", "yes", "0", "1", NULL};
    const int word = find_word(key->type == TM_KEY_BOOL ? truths : key->words, text);

    switch (key->type) {
    case TM_KEY_COUNT:
        if (g_ascii_string_to_signed(text, 10, key->min, key->max, to, NULL))
            return TM_OK;
        return tm_fail(error, TM_FAILED,
                       "%s is not a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT,
                       text, key->min, key->max);
    case TM_KEY_DURATION:
        return read_duration(text, key, to, error);
    case TM_KEY_BOOL:
        *(bool *)to = word % 2 == 1;
        return word >= 0 ? TM_OK
                         : tm_fail(error, TM_FAILED, "\"%s\" is neither true nor false", text);
    case TM_KEY_WORD: {
        g_autofree char *words = g_strjoinv(", ", (char **)key->words);

        memcpy(to, &word, sizeof word);
        return word >= 0 ? TM_OK
                         : tm_fail(error, TM_FAILED, "\"%s\" is not one of: %s", text, words);
    }
    case TM_KEY_CRON:
        return tm_cron_parse(text, to, error);
    default:
        if ((*(GTimeZone **)to = g_time_zone_new_identifier(text)))
            return TM_OK;
        tm_fail(error, TM_FAILED, "\"%s\" is not a time zone", text);
        return tm_hint(error, "use a name such as \"Europe/Berlin\", from the package tzdata");
    }
}

static enum tm_status read_value(const config_setting_t *setting, const struct tm_key *key,
                                 void *to, GString *signature, struct tm_error *error)
{
    g_autofree char *text = NULL;

    if (key->type == TM_KEY_LIST || key->type == TM_KEY_EXPANDED_LIST)
        return read_list(setting, key, to, signature, error);
    TM_TRY(read_text(setting, key, &text, error));
    g_string_append_printf(signature, "%s\n", text);
    if (key->type > TM_KEY_EXPANDED)
        return read_scalar(g_strstrip(text), key, to, error);
    *(char **)to = g_steal_pointer(&text);
    return TM_OK;
}

enum tm_status tm_key_read(const struct tm_document *document, const config_setting_t *setting,
                           const struct tm_key *key, void *part, GString *signature,
                           struct tm_error *error)
{
    if (key->type == TM_KEY_NESTED)
        return TM_OK;
    g_string_append_printf(signature, "%s=", key->name);
    if (read_value(setting, key, (char *)part + key->offset, signature, error) != TM_OK)
        return tm_context(error, "%s: %s", tm_document_place(document, setting), key->name);
    return TM_OK;
}

void tm_keys_clear(const struct tm_key *keys, void *part)
{
    for (; keys->name; keys++) {
        void *member = (char *)part + keys->offset;

        if (keys->type <= TM_KEY_EXPANDED)
            g_free(*(char **)member);
        else if (keys->type <= TM_KEY_EXPANDED_LIST)
            g_strfreev(*(char ***)member);
        else if (keys->type == TM_KEY_ZONE)
            g_clear_pointer((GTimeZone **)member, g_time_zone_unref);
    }
}
