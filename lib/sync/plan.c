// SPDX-License-Identifier: MIT
/* Works out a stream's key, watermark, mode and mapping from its settings and its source table. */
#include "lib/sync/plan.h"

#include "lib/base/text.h"
#include "lib/sql/sql.h"

static const struct tm_column text_like = {.engine = "", .kind = TM_TEXT};
static const struct tm_column tag_like = {.engine = "", .kind = TM_TEXT, .max_chars = 64};
static const struct tm_column clock_like = {
    .engine = "", .kind = TM_INSTANT, .scale = 6, .max = INT64_C(1) << 50};

struct planner {
    const struct tm_spec *spec;
    const struct tm_position *position;
    struct tm_link *link;
    struct tm_plan *plan;
    GPtrArray *excluded; /* struct tm_column */
    GHashTable *sql;     /* Computed column to its SQL. */
};

static enum tm_status trim(const struct planner *planner, const char *what, const char *sql,
                           char **to, struct tm_error *error)
{
    *to = tm_sql_trim(planner->plan->dialect, sql);
    return *to && **to ? TM_OK
                       : tm_fail(error, TM_FAILED,
                                 "%s must be one piece of SQL, with no statement after it", what);
}

static enum tm_status describe_source(const struct planner *planner, struct tm_error *error)
{
    struct tm_relation relation = planner->spec->from;
    g_autofree char *query = NULL;
    g_autofree char *name = tm_name_within(relation.name, planner->plan->dialect);

    if (relation.query) {
        TM_TRY(trim(planner, "query", relation.query, &query, error));
        relation = (struct tm_relation){.name = name, .query = query};
    }
    /* The shape comes first: if the table changes in between, the next run sees another. */
    if (TM_CALL(planner->link, shape, &relation, &planner->plan->shape, error) != TM_OK ||
        TM_CALL(planner->link, describe, &relation, &planner->plan->source, error) != TM_OK)
        return tm_context(error, "cannot read %s", planner->spec->table);
    return TM_OK;
}

/* Asks the source what type an expression has. NULL on failure. */
static const struct tm_column *compute(const struct planner *planner, const char *expression,
                                       struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;
    g_autoptr(GString) query = g_string_new(NULL);
    g_autofree char *sql = NULL;
    struct tm_table *table = NULL;

    if (trim(planner, "expr", expression, &sql, error) != TM_OK)
        return NULL;
    g_string_printf(query, "SELECT (%s) AS computed FROM ", sql);
    tm_sql_relation(query, plan->dialect, &plan->source->relation);

    const struct tm_relation relation = {.name = (char *)"mapped", .query = query->str};

    if (TM_CALL(planner->link, describe, &relation, &table, error) != TM_OK) {
        tm_context(error, "cannot compute %s", sql);
        return NULL;
    }
    g_ptr_array_add(plan->computed, table);
    g_hash_table_insert(planner->sql, tm_table_column(table, 0), g_strdup_printf("(%s)", sql));
    return tm_table_column(table, 0);
}

static enum tm_status choose_key(const struct planner *planner, struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;
    const GArray *own = plan->source->key;
    char **names = planner->spec->job->key;

    for (size_t i = 0; names ? names[i] != NULL : i < own->len; i++) {
        const struct tm_column *column =
            names ? tm_need_column(plan->source, names[i], error)
                  : tm_table_column(plan->source, g_array_index(own, size_t, i));

        if (!column)
            return tm_context(error, "key");
        if (!g_ptr_array_find(plan->key, column, NULL))
            g_ptr_array_add(plan->key, (void *)column);
    }
    plan->unique = own->len > 0;
    for (size_t i = 0; i < own->len; i++)
        plan->unique &= g_ptr_array_find(
            plan->key, tm_table_column(plan->source, g_array_index(own, size_t, i)), NULL);
    plan->pageable = plan->unique && plan->key->len == own->len;
    for (size_t i = 0; plan->pageable && i < own->len; i++) {
        const struct tm_column *column =
            tm_table_column(plan->source, g_array_index(own, size_t, i));

        plan->key->pdata[i] = (void *)column;
    }
    for (size_t i = 0; i < plan->key->len; i++)
        plan->pageable &= (~tm_columns_of(plan->key)[i]->flags & (TM_PAGEABLE | TM_NOT_NULL)) == 0;
    return TM_OK;
}

static enum tm_status choose_mode(const struct planner *planner, struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;

    plan->mode = planner->spec->target->mode;
    if (plan->mode == TM_MODE_UNSET)
        plan->mode =
            plan->key->len > 0 || planner->position->key ? TM_MODE_UPSERT : TM_MODE_REPLACE;
    if (tm_mode_is_keyed(plan->mode) && plan->key->len == 0) {
        tm_fail(error, planner->position->key ? TM_STOPPED : TM_FAILED,
                "%s %s, which mode \"%s\" needs", planner->spec->table,
                planner->position->key ? "has lost its key" : "has no key",
                tm_mode_words[plan->mode]);
        return tm_hint(
            error,
            "name its columns with key = [ \"...\" ]; or choose mode \"append\" or \"replace\"");
    }
    /* Rows that share a key are different rows to an append, so only a unique key can serve it. */
    plan->keyed = tm_mode_is_keyed(plan->mode) || (plan->mode == TM_MODE_APPEND && plan->unique);
    if (!plan->keyed) {
        g_ptr_array_set_size(plan->key, 0);
        plan->unique = plan->pageable = false;
    }
    return TM_OK;
}

static enum tm_status name_watermark(const struct planner *planner, const char *const *names,
                                     struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;
    g_autoptr(GString) sql = g_string_new(names[1] ? "COALESCE(" : "");
    g_autoptr(GString) name = g_string_new(NULL);

    for (size_t i = 0; names[i]; i++) {
        if (!(plan->watermark = tm_need_column(plan->source, names[i], error)))
            return tm_context(error, "watermark");
        tm_sql_name(g_string_append(sql, i > 0 ? ", " : ""), plan->dialect, plan->watermark->name);
        g_string_append_printf(name, "%s%s", i > 0 ? ", " : "", plan->watermark->name);
    }
    if (names[1] && !(plan->watermark = compute(planner, g_string_append_c(sql, ')')->str, error)))
        return error->status;
    plan->watermark_name = g_strdup(name->str);
    plan->watermark_sql = g_strdup(sql->str);

    const enum tm_kind kind = plan->watermark->kind;

    if (kind != TM_BOOL && kind != TM_TIME && kind != TM_UUID &&
        !(plan->watermark->flags & (TM_JSON | TM_OPAQUE)))
        return TM_OK;
    tm_fail(error, TM_FAILED, "watermark: %s is of type %s, which does not rise with time",
            name->str, plan->watermark->native);
    return tm_hint(error, "choose a time stamp or a number, or set watermark = \"none\";");
}

static enum tm_status choose_watermark(const struct planner *planner, struct tm_error *error)
{
    const struct tm_position *position = planner->position;
    const struct tm_table *table = planner->plan->source;
    const char *const *names = (const char *const *)planner->spec->job->watermark;

    if (names && !names[1] && g_ascii_strcasecmp(names[0], "none") == 0)
        return TM_OK;
    if (names)
        return name_watermark(planner, names, error);

    const struct tm_column *column = tm_detect_watermark(table);
    const char *name = position->watermark_detected ? position->watermark_column
                       : column                     ? column->name
                                                    : NULL;

    if (name && tm_table_find(table, name) < 0) {
        tm_fail(error, TM_STOPPED, "%s has lost its watermark column \"%s\"", planner->spec->table,
                name);
        return tm_hint(error,
                       "name another with watermark = \"...\"; or set watermark = \"none\";");
    }
    return name ? name_watermark(planner, (const char *const[]){name, NULL}, error) : TM_OK;
}

static bool is_mapped(const struct planner *planner, const struct tm_column *column)
{
    const GPtrArray *mappings = planner->spec->target->columns;

    for (unsigned i = 0; mappings && i < mappings->len; i++) {
        const struct tm_mapping *mapping = mappings->pdata[i];
        const char *name = mapping->from ? mapping->from : mapping->to;
        const ptrdiff_t index = name ? tm_table_find(planner->plan->source, name) : -1;

        if (index >= 0 && tm_table_column(planner->plan->source, (size_t)index) == column)
            return true;
    }
    return false;
}

static void add_output(const struct planner *planner, const char *name, struct tm_output output)
{
    output.name =
        name ? g_strdup(name) : tm_name_styled(output.like->name, planner->spec->target->names);
    g_array_append_val(planner->plan->outputs, output);
}

static void add_rest(const struct planner *planner)
{
    const struct tm_table *table = planner->plan->source;

    for (size_t i = 0; i < table->columns->len; i++) {
        const struct tm_column *column = tm_table_column(table, i);

        if (!is_mapped(planner, column) && !g_ptr_array_find(planner->excluded, column, NULL))
            add_output(planner, NULL, (struct tm_output){.like = column});
    }
}

static enum tm_status add_mapping(const struct planner *planner, const struct tm_mapping *mapping,
                                  struct tm_error *error)
{
    struct tm_output output = {.type = mapping->type, .unsteady = mapping->is_volatile};

    if (mapping->value) {
        output = (struct tm_output){.origin = TM_FROM_CONSTANT,
                                    .constant = mapping->value,
                                    .type = mapping->type,
                                    .like = &text_like};
    } else if (mapping->expr) {
        output.like = compute(planner, mapping->expr, error);
        output.unsteady |= planner->plan->mode == TM_MODE_APPEND;
    } else if (mapping->from) {
        output.like = tm_need_column(planner->plan->source, mapping->from, error);
    } else {
        add_rest(planner);
        return TM_OK;
    }
    if (!output.like)
        return tm_context(error, "%s", mapping->origin.place);
    add_output(planner, mapping->to, output);
    return TM_OK;
}

static enum tm_status choose_outputs(const struct planner *planner, struct tm_error *error)
{
    const struct tm_target *target = planner->spec->target;
    const bool by_key = tm_mode_is_keyed(planner->plan->mode);

    for (char **name = target->exclude_columns; name && *name; name++) {
        const struct tm_column *column = tm_need_column(planner->plan->source, *name, error);

        /* A misspelt name would let the column through; but of many tables only some have it. */
        if (!column && !planner->spec->job->tables)
            return tm_context(error, "exclude_columns");
        g_ptr_array_add(planner->excluded, (void *)column);
    }
    if (target->source_column)
        add_output(planner, target->source_column,
                   (struct tm_output){.origin = TM_FROM_CONSTANT,
                                      .constant = planner->spec->tag,
                                      .like = &tag_like,
                                      .is_key = by_key});
    if (!target->columns)
        add_rest(planner);
    for (unsigned i = 0; target->columns && i < target->columns->len; i++)
        TM_TRY(add_mapping(planner, target->columns->pdata[i], error));
    if (target->stamp)
        add_output(
            planner, target->stamp,
            (struct tm_output){.origin = TM_FROM_CLOCK, .like = &clock_like, .unsteady = true});
    if (target->deletes == TM_DELETES_MARK && by_key)
        add_output(planner, TM_DELETED_AT,
                   (struct tm_output){.origin = TM_FROM_DELETION, .like = &clock_like});
    return TM_OK;
}

static size_t add_input(const struct planner *planner, const struct tm_column *column)
{
    struct tm_plan *plan = planner->plan;
    unsigned index = plan->inputs->len;

    if (!g_ptr_array_find(plan->inputs, column, &index)) {
        index = plan->inputs->len;
        g_ptr_array_add(plan->inputs, (void *)column);
        g_ptr_array_add(plan->expressions, g_strdup(g_hash_table_lookup(planner->sql, column)));
    }
    return index;
}

static struct tm_output *output_of(const struct tm_plan *plan, const struct tm_column *column)
{
    for (size_t i = 0; i < plan->outputs->len; i++)
        if (tm_plan_output(plan, i)->like == column)
            return tm_plan_output(plan, i);
    return NULL;
}

/* An append's digest leaves expressions out, so it must cover all that they could be made from. */
static void choose_digested(const struct planner *planner)
{
    struct tm_plan *plan = planner->plan;
    const bool append = plan->mode == TM_MODE_APPEND;
    bool all = false;

    for (size_t i = 0; i < plan->outputs->len; i++)
        all |= append && tm_plan_output(plan, i)->origin == TM_FROM_INPUT &&
               tm_plan_output(plan, i)->unsteady;
    for (size_t i = 0; i < plan->source->columns->len; i++) {
        const struct tm_column *column = tm_table_column(plan->source, i);

        if (output_of(plan, column) || (all && !g_ptr_array_find(planner->excluded, column, NULL)))
            add_input(planner, column);
    }
    for (size_t i = 0; i < plan->outputs->len; i++)
        if (tm_plan_output(plan, i)->origin == TM_FROM_INPUT && !tm_plan_output(plan, i)->unsteady)
            add_input(planner, tm_plan_output(plan, i)->like);
    if (append && plan->watermark)
        add_input(planner, plan->watermark);
    plan->digested = plan->inputs->len;
}

static enum tm_status choose_inputs(const struct planner *planner, struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;

    choose_digested(planner);
    for (size_t i = 0; i < plan->outputs->len; i++)
        if (tm_plan_output(plan, i)->origin == TM_FROM_INPUT)
            tm_plan_output(plan, i)->input = add_input(planner, tm_plan_output(plan, i)->like);
    if (plan->watermark)
        plan->watermark_input = add_input(planner, plan->watermark);
    for (size_t i = 0; i < plan->key->len; i++) {
        const struct tm_column *column = plan->key->pdata[i];
        struct tm_output *output = output_of(plan, column);
        const size_t input = add_input(planner, column);

        g_array_append_val(plan->key_inputs, input);
        if (output) {
            output->is_key = tm_mode_is_keyed(plan->mode);
        } else if (tm_mode_is_keyed(plan->mode)) {
            tm_fail(error, TM_FAILED, "the key column \"%s\" is not among the columns written",
                    column->name);
            return tm_hint(error, "add it to columns, or choose another key");
        }
    }
    for (size_t i = 0; i < plan->inputs->len; i++) {
        if (g_ptr_array_find(planner->excluded, plan->inputs->pdata[i], NULL)) {
            tm_fail(
                error, TM_FAILED,
                "\"%s\" is in exclude_columns, but is needed as key, watermark or mapped column",
                tm_plan_label(plan, i));
            return tm_hint(error,
                           "to read a column without writing it, leave it out of columns instead");
        }
    }
    return plan->inputs->len > 0
               ? TM_OK
               : tm_fail(error, TM_FAILED, "no column of %s is read", planner->spec->table);
}

static enum tm_status make(const struct planner *planner, struct tm_error *error)
{
    struct tm_plan *plan = planner->plan;
    g_autoptr(GString) select = g_string_new(NULL);

    TM_TRY(describe_source(planner, error));
    TM_TRY(choose_key(planner, error));
    TM_TRY(choose_mode(planner, error));
    TM_TRY(choose_watermark(planner, error));
    TM_TRY(choose_outputs(planner, error));
    TM_TRY(choose_inputs(planner, error));
    if (planner->spec->job->where)
        TM_TRY(trim(planner, "where", planner->spec->job->where, &plan->filter, error));
    if (planner->spec->job->start && !plan->watermark) {
        tm_fail(error, TM_FAILED, "start needs a watermark, and %s has none", planner->spec->table);
        return tm_hint(error, "name one with watermark = \"...\"; or use where");
    }
    tm_sql_select(select, plan->dialect, &plan->source->relation, tm_columns_of(plan->inputs),
                  (const char *const *)plan->expressions->pdata, plan->inputs->len);
    plan->select = g_strdup(select->str);
    return TM_OK;
}

static void free_table(void *table)
{
    tm_table_free(table);
}

static void clear_output(void *output)
{
    g_free(((struct tm_output *)output)->name);
}

enum tm_status tm_plan_new(const struct tm_spec *spec, const struct tm_position *position,
                           struct tm_link *source, struct tm_plan **plan, struct tm_error *error)
{
    g_autoptr(GPtrArray) excluded = g_ptr_array_new();
    g_autoptr(GHashTable) sql = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    *plan = g_new(struct tm_plan, 1);
    **plan = (struct tm_plan){
        .dialect = source->conn->dialect,
        .computed = g_ptr_array_new_with_free_func(free_table),
        .inputs = g_ptr_array_new(),
        .expressions = g_ptr_array_new_with_free_func(g_free),
        .key = g_ptr_array_new(),
        .key_inputs = g_array_new(FALSE, FALSE, sizeof(size_t)),
        .outputs = g_array_new(FALSE, FALSE, sizeof(struct tm_output)),
        .written = g_ptr_array_new(),
        .columns = g_ptr_array_new(),
    };
    g_array_set_clear_func((*plan)->outputs, clear_output);
    if (make(&(struct planner){spec, position, source, *plan, excluded, sql}, error) == TM_OK)
        return TM_OK;
    g_clear_pointer(plan, tm_plan_free);
    return error->status;
}

void tm_plan_free(struct tm_plan *plan)
{
    GPtrArray *const arrays[] = {plan->computed, plan->inputs,  plan->expressions,
                                 plan->key,      plan->written, plan->columns};

    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    g_array_unref(plan->key_inputs);
    g_array_unref(plan->outputs);
    tm_table_free(plan->source);
    tm_table_free(plan->target);
    g_free(plan->select);
    g_free(plan->filter);
    g_free(plan->watermark_name);
    g_free(plan->watermark_sql);
    g_free(plan);
}

const char *tm_plan_label(const struct tm_plan *plan, size_t input)
{
    return plan->expressions->pdata[input] ? plan->expressions->pdata[input]
                                           : tm_columns_of(plan->inputs)[input]->name;
}

ptrdiff_t tm_plan_find_input(const struct tm_plan *plan, const char *label)
{
    for (size_t i = 0; i < plan->inputs->len; i++)
        if (g_strcmp0(tm_plan_label(plan, i), label) == 0)
            return (ptrdiff_t)i;
    return -1;
}

void tm_plan_select(const struct tm_plan *plan, GString *out)
{
    g_string_printf(out, "%s WHERE (%s)", plan->select, plan->filter ? plan->filter : "1 = 1");
}
