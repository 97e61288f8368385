// SPDX-License-Identifier: MIT
/* Explains and mends the differences that a comparison has found. */
#include "lib/base/text.h"
#include "lib/sql/sql.h"
#include "lib/sync/pass.h"
#include "lib/sync/rejects.h"
#include "lib/sync/resend.h"
#include "lib/sync/sift.h"
#include "lib/sync/target.h"
#include "lib/verify/verify.h"

#define EXAMPLES_OF_A_KIND 5
#define GROUP_ROWS 20000

typedef enum tm_status visit_fn(void *context, const struct tm_record *record,
                                struct tm_error *error);

static enum tm_status each_difference(const struct tm_comparison *comparison, visit_fn *visit,
                                      void *context, struct tm_error *error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(GPtrArray) records = g_ptr_array_new();

    for (unsigned bucket = 0; bucket < TM_BUCKETS; bucket++) {
        TM_TRY(tm_spool_read(comparison->differences, bucket, bytes, records, error));
        for (unsigned i = 0; i < records->len; i++)
            TM_TRY(visit(context, records->pdata[i], error));
    }
    return TM_OK;
}

struct explaining {
    struct tm_run *run;
    json_t *examples;
    unsigned given[TM_FINDINGS];
    struct tm_mapper mapper;
};

static void list_unequal(struct tm_mapper *mapper, const struct tm_value *inputs,
                         const char *stored, json_t *columns)
{
    g_autoptr(GString) a = g_string_new(NULL);
    g_autoptr(GString) b = g_string_new(NULL);

    for (size_t i = 0; i < mapper->plan->written->len; i++) {
        tm_scan_mapped(mapper, i, inputs, g_string_truncate(a, 0));
        tm_scan_stored(mapper, i, tm_cell_next(&stored), g_string_truncate(b, 0));
        if (!g_string_equal(a, b))
            json_array_append_new(columns,
                                  tm_json_text(tm_columns_of(mapper->plan->columns)[i]->name));
    }
}

static enum tm_status find_columns(struct explaining *explaining, const struct tm_record *record,
                                   json_t *columns, struct tm_error *error)
{
    struct tm_run *run = explaining->run;
    const struct tm_plan *plan = run->stream->plan;
    g_autofree struct tm_value *inputs = g_new(struct tm_value, plan->inputs->len);
    TM_AUTO_BATCH keys = tm_batch_new();
    TM_AUTO_BATCH source = tm_batch_new();
    TM_AUTO_BATCH target = tm_batch_new();
    struct tm_refusal refusal;

    tm_row_put(&keys, tm_record_payload(record), record->size);
    TM_TRY(tm_slice_by_keys(run,
                            &(struct tm_slice){.dry = true, .preview = &source, .preview_rows = 1},
                            tm_batch_rows(&keys), error));
    if (source.rows == 0)
        return TM_OK;
    tm_read_inputs(plan, source.bytes->str + sizeof(uint32_t), inputs);
    tm_batch_clear(&keys);
    tm_mapper_row(&explaining->mapper, inputs, plan->key_count, &keys, &refusal);
    TM_TRY(tm_target_read_keys(run, tm_batch_rows(&keys), plan->columns->len, &target, error));
    if (target.rows > 0)
        list_unequal(&explaining->mapper, inputs, target.bytes->str + sizeof(uint32_t), columns);
    return TM_OK;
}

static enum tm_status explain(void *context, const struct tm_record *record, struct tm_error *error)
{
    static const char *const kinds[] = {
        [TM_ROW_MISSING] = "missing", [TM_ROW_DIFFERENT] = "different", [TM_ROW_EXTRA] = "extra"};
    struct explaining *explaining = context;
    const struct tm_plan *plan = explaining->run->stream->plan;
    const bool extra = record->kind == TM_ROW_EXTRA;
    const char *cells = tm_record_payload(record);

    if (explaining->given[record->kind]++ >= EXAMPLES_OF_A_KIND || !plan->keyed)
        return TM_OK;

    json_t *key = json_object();
    json_t *example = json_pack("{so ss so}", "stream", tm_json_text(explaining->run->spec->name),
                                "kind", kinds[record->kind], "key", key);

    json_array_append_new(explaining->examples, example);
    for (size_t i = 0; i < (extra ? plan->key_count : plan->key->len); i++) {
        const struct tm_value value = tm_cell_next(&cells);

        json_object_set_new(key, tm_columns_of(extra ? plan->columns : plan->key)[i]->name,
                            tm_value_json(&value, 100));
    }
    if (record->kind != TM_ROW_DIFFERENT)
        return TM_OK;
    json_object_set_new(example, "columns", json_array());
    return find_columns(explaining, record, json_object_get(example, "columns"), error);
}

enum tm_status tm_comparison_examples(struct tm_run *run, const struct tm_comparison *comparison,
                                      json_t *examples, struct tm_error *error)
{
    struct explaining explaining = {run, examples, {0}, {0}};

    tm_mapper_init(&explaining.mapper, run);

    const enum tm_status status = each_difference(comparison, explain, &explaining, error);

    tm_mapper_clear(&explaining.mapper);
    return status;
}

struct repairing {
    struct tm_run *run;
    struct tm_batch send, remove;
    GHashTable *digests;
};

/* Adds the source's form of a target key, if it has one. */
static void add_source_key(const struct tm_plan *plan, struct tm_fitter *fitter, const char *cells,
                           struct tm_batch *keys)
{
    g_autofree struct tm_value *stored = g_new(struct tm_value, plan->key_count);
    const size_t begin = tm_row_begin(keys);

    tm_cells_read(cells, stored, plan->key_count);
    for (size_t k = 0; k < plan->key->len; k++) {
        for (size_t i = 0; i < plan->key_count; i++) {
            if (((const struct tm_output *)plan->written->pdata[i])->like != plan->key->pdata[k])
                continue;
            if (tm_fit(fitter, plan->key->pdata[k], &stored[i])) {
                tm_row_abandon(keys, begin);
                return;
            }
            tm_cell_put(keys->bytes, stored[i]);
        }
    }
    tm_row_end(keys, begin);
}

/* A key that has come to the source since the comparison is sent again after its row is removed. */
static enum tm_status flush(struct repairing *repairing, struct tm_error *error)
{
    struct tm_rows removed = tm_batch_rows(&repairing->remove);
    struct tm_fitter fitter;

    if (removed.count > 0)
        TM_TRY(tm_remove_rows(repairing->run, removed, error));
    tm_fitter_init(&fitter, false);
    for (const char *cells; (cells = tm_rows_next(&removed));)
        add_source_key(repairing->run->stream->plan, &fitter, cells, &repairing->send);
    tm_fitter_clear(&fitter);
    TM_TRY(tm_slice_by_keys(repairing->run, &(struct tm_slice){.force = true},
                            tm_batch_rows(&repairing->send), error));
    tm_batch_clear(&repairing->send);
    tm_batch_clear(&repairing->remove);
    return TM_OK;
}

static enum tm_status mend(void *context, const struct tm_record *record, struct tm_error *error)
{
    struct repairing *repairing = context;
    const char *cells = tm_record_payload(record);

    if (!repairing->run->stream->plan->keyed) {
        void *digest = GSIZE_TO_POINTER(tm_cell_next(&cells).integer);

        g_hash_table_insert(
            repairing->digests, digest,
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(repairing->digests, digest)) +
                             1));
        return TM_OK;
    }
    tm_row_put(record->kind == TM_ROW_EXTRA ? &repairing->remove : &repairing->send, cells,
               record->size);
    return repairing->send.rows + repairing->remove.rows < GROUP_ROWS ? TM_OK
                                                                      : flush(repairing, error);
}

enum tm_status tm_repair(struct tm_run *run, const struct tm_comparison *comparison,
                         struct tm_error *error)
{
    if (run->stream->plan->mode == TM_MODE_REPLACE) {
        tm_position_reload(run->position);
        return tm_send_whole(run, error);
    }

    g_autoptr(GHashTable) digests = g_hash_table_new(NULL, NULL);
    struct repairing repairing = {run, tm_batch_new(), tm_batch_new(), digests};
    enum tm_status status = each_difference(comparison, mend, &repairing, error);

    if (status == TM_OK)
        status = run->stream->plan->keyed
                     ? flush(&repairing, error)
                     : tm_slice_run(run, &(struct tm_slice){.resend = digests}, error);
    tm_batch_free(&repairing.send);
    tm_batch_free(&repairing.remove);
    return status;
}
