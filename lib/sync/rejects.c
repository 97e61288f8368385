// SPDX-License-Identifier: MIT
/* Records, lists and retries the rows that a target could not take. */
#include "lib/sync/rejects.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/sync/slice.h"

#define SHOWN_BYTES 1000
#define GROUP_ROWS 1000
#define GROUP_BYTES (2 << 20)

json_t *tm_value_json(const struct tm_value *value, size_t limit)
{
    g_autofree char *text = value->kind == TM_NULL ? NULL : tm_value_show(value, limit);

    return tm_json_text(text);
}

GString *tm_reject_record(const struct tm_plan *plan, const char *cells,
                          const struct tm_refusal *refusal)
{
    const struct tm_output *output = refusal->output;
    g_autofree struct tm_value *inputs = g_new(struct tm_value, plan->inputs->len);
    g_autofree char *time = tm_time_show(g_get_real_time());
    json_t *labels = json_array(), *key = json_object(), *value = json_null();
    const char *end = cells;

    for (size_t i = 0; i < plan->inputs->len; i++) {
        inputs[i] = tm_cell_next(&end);
        json_array_append_new(labels, tm_json_text(tm_plan_label(plan, i)));
    }
    for (size_t i = 0; i < plan->key_inputs->len; i++) {
        const size_t input = g_array_index(plan->key_inputs, size_t, i);

        json_object_set_new(key, tm_plan_label(plan, input),
                            tm_value_json(&inputs[input], SHOWN_BYTES));
    }
    if (output)
        value = output->origin == TM_FROM_INPUT ? tm_value_json(&inputs[output->input], SHOWN_BYTES)
                                                : tm_json_text(output->constant);

    json_auto_t *object =
        json_pack("{so so so so ss so}", "key", key, "column",
                  tm_json_text(output ? output->column->name : NULL), "value", value, "reason",
                  tm_json_text(refusal->reason), "time", time, "labels", labels);
    g_autofree char *text = json_dumps(object, JSON_COMPACT);
    GString *record = g_string_new_len(text, (gssize)strlen(text) + 1);

    tm_append(record, cells, (size_t)(end - cells));
    return record;
}

static json_t *parse(struct tm_db *db, struct tm_span record, const char **cells)
{
    const char *end = memchr(record.bytes, '\0', record.size);
    json_t *object = end ? json_loads(record.bytes, 0, NULL) : NULL;

    if (object)
        *cells = end + 1;
    else
        tm_db_damaged(db);
    return object;
}

static json_t *show(struct tm_db *db, const char *name, struct tm_span record, bool waits)
{
    const char *cells = record.bytes;
    json_auto_t *stored = parse(db, record, &cells);
    json_t *shown = json_pack("{so}", "stream", tm_json_text(name));
    json_t *row = json_object();
    const json_t *label;
    size_t index;

    json_array_foreach (json_object_get(stored, "labels"), index, label) {
        const struct tm_value value = tm_cell_next(&cells);

        json_object_set_new(row, json_string_value(label), tm_value_json(&value, SHOWN_BYTES));
    }
    json_object_update(shown, stored);
    json_object_del(shown, "labels");
    json_object_set_new(shown, "waiting", json_boolean(waits));
    json_object_set_new(shown, "row", row);
    return shown;
}

enum tm_status tm_rejects_list(struct tm_stream *stream, const char *name, size_t most,
                               json_t *array, struct tm_error *error)
{
    struct tm_db *db = NULL;

    if (access(stream->path, F_OK) != 0)
        return TM_OK;
    TM_TRY(tm_stream_open(stream, &db, error));
    tm_db_begin(db, false);
    for (enum tm_shelf shelf = TM_SHELF_REJECTS; shelf <= TM_SHELF_WAITING; shelf++) {
        struct tm_span key = {0}, record;

        for (bool more = tm_db_after(db, shelf, &key, &record); more && most > 0;
             more = tm_db_next(db, shelf, &key, &record), most--)
            json_array_append_new(array, show(db, name, record, shelf == TM_SHELF_WAITING));
    }

    const enum tm_status status = tm_db_end(db, error);

    tm_stream_close(stream);
    return status;
}

/* Adds the stored row, with its cells where the plan now has them. */
static void restore(const struct tm_run *run, struct tm_span record, struct tm_batch *rows,
                    struct tm_batch *keys)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autofree struct tm_value *inputs = g_new0(struct tm_value, plan->inputs->len);
    const char *cells = record.bytes;
    json_auto_t *stored = parse(run->db, record, &cells);
    const json_t *label;
    size_t index, begin = tm_row_begin(rows);

    json_array_foreach (json_object_get(stored, "labels"), index, label) {
        const struct tm_value value = tm_cell_next(&cells);
        const ptrdiff_t input = tm_plan_find_input(plan, json_string_value(label));

        if (input >= 0)
            inputs[input] = value;
    }
    for (size_t i = 0; i < plan->inputs->len; i++)
        tm_cell_put(rows->bytes, inputs[i]);
    tm_row_end(rows, begin);
    begin = tm_row_begin(keys);
    for (size_t i = 0; i < plan->key_inputs->len; i++)
        tm_cell_put(keys->bytes, inputs[g_array_index(plan->key_inputs, size_t, i)]);
    tm_row_end(keys, begin);
}

static void free_name(void *name)
{
    g_string_free(name, TRUE);
}

static enum tm_status list_names(const struct tm_run *run, enum tm_shelf shelf, bool backwards,
                                 GPtrArray *names, struct tm_error *error)
{
    struct tm_span key = {0}, record;

    tm_db_begin(run->db, false);
    for (bool more = tm_db_after(run->db, shelf, &key, &record); more;
         more = tm_db_next(run->db, shelf, &key, &record))
        g_ptr_array_insert(names, backwards ? 0 : -1,
                           g_string_new_len(key.bytes, (gssize)key.size));
    return tm_db_end(run->db, error);
}

/* With `reread`, the source is asked for the rows' present versions, which supersede them. */
static enum tm_status retry_shelf(struct tm_run *run, enum tm_shelf shelf, bool reread,
                                  bool backwards, struct tm_error *error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(free_name);
    g_autoptr(GPtrArray) group = g_ptr_array_new();
    TM_AUTO_BATCH rows = tm_batch_new();
    TM_AUTO_BATCH keys = tm_batch_new();
    struct tm_span record;

    TM_TRY(list_names(run, shelf, backwards, names, error));
    for (unsigned next = 0; next < names->len;) {
        tm_batch_clear(&rows);
        tm_batch_clear(&keys);
        g_ptr_array_set_size(group, 0);
        tm_db_begin(run->db, false);
        for (; next < names->len && rows.rows < GROUP_ROWS && rows.bytes->len < GROUP_BYTES;
             next++) {
            if (tm_db_get(run->db, shelf, tm_span_of(names->pdata[next]), &record)) {
                restore(run, record, &rows, &keys);
                g_ptr_array_add(group, names->pdata[next]);
            }
        }
        TM_TRY(tm_db_end(run->db, error));
        TM_TRY(reread ? tm_slice_by_keys(run, &(struct tm_slice){0}, tm_batch_rows(&keys), error)
                      : tm_slice_replay(run, &rows, group, error));
    }
    return TM_OK;
}

enum tm_status tm_rejects_retry(struct tm_run *run, bool all, struct tm_error *error)
{
    const struct tm_position *position = run->position;
    int64_t before = INT64_MAX;

    for (enum tm_shelf shelf = TM_SHELF_REJECTS;
         all && run->stream->plan->keyed && shelf <= TM_SHELF_WAITING; shelf++)
        TM_TRY(retry_shelf(run, shelf, true, false, error));
    if (all)
        TM_TRY(retry_shelf(run, TM_SHELF_REJECTS, false, false, error));
    /* Changing direction lets a chain of rows in at once, whichever way it points. */
    for (bool backwards = true; position->waiting > 0 && position->waiting < before;
         backwards = !backwards) {
        before = position->waiting;
        TM_TRY(retry_shelf(run, TM_SHELF_WAITING, false, backwards, error));
    }
    return TM_OK;
}

enum tm_status tm_rejects_drop(struct tm_run *run, struct tm_error *error)
{
    TM_TRY(tm_run_need_db(run, error));
    tm_db_begin(run->db, true);
    tm_db_empty(run->db, TM_SHELF_REJECTS);
    tm_db_empty(run->db, TM_SHELF_WAITING);
    tm_position_store(run->db, run->position);
    return tm_db_end(run->db, error);
}
