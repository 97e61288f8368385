// SPDX-License-Identifier: MIT
/* Reads a slice, and makes each mode's writes of what the sieve lets through. */
#include "lib/sync/slice.h"

#include "lib/sql/sql.h"
#include "lib/sync/delivery.h"
#include "lib/sync/sift.h"
#include "lib/sync/target.h"

/* Of all lanes' batches together. About four times this is held in all. */
#define BATCH_BYTES ((size_t)9 << 20)
#define KEYS_PER_READ 1000
#define MOST_UNSETTLED_KEYS 100000

struct slicing {
    struct tm_sieve sieve;
    bool in_doubt; /* The rows so far could be part of a mass change. */
    bool read_all; /* The source's connection is free again. */
};

/* A parcel holds a row's cells twice, its key twice, an item and an edit. */
static size_t batch_rows(const struct tm_link *link, size_t budget, struct tm_row_size size)
{
    const int64_t rate = link->pool->connection->max_rows_per_second;
    const size_t rows =
        budget / link->pool->lanes / (size.cells + size.key + sizeof(struct tm_item));

    return rate > 0 && link->role == TM_SOURCE ? MIN(rows, (size_t)rate / 4 + 1) : rows;
}

static size_t batch_limit(const struct tm_link *link, size_t budget, struct tm_row_size size)
{
    size.cells = size.cells ?: 24;
    return MAX(batch_rows(link, budget, size) * size.cells, 1);
}

/* Changes take more memory than new rows: they are staged, and dirty the ledger's pages. */
static size_t source_budget(const struct tm_run *run)
{
    return run->position->loaded ? BATCH_BYTES / 2 : BATCH_BYTES;
}

int64_t tm_slice_batch_rows(const struct tm_run *run)
{
    return (int64_t)batch_rows(run->source, source_budget(run), run->stream->row_size) * 7 / 8;
}

static enum tm_status read_within(size_t budget, struct tm_row_size *size, struct tm_link *link,
                                  const struct tm_read *read, const char *what, tm_take_fn *take,
                                  void *context, struct tm_error *error)
{
    TM_AUTO_BATCH batch = tm_batch_new();
    enum tm_status status = TM_CALL(link, read_start, read, error);
    bool done = false, stop = false;

    while (status == TM_OK && !done && !stop) {
        const size_t limit = batch_limit(link, budget, *size);

        tm_batch_clear(&batch);
        if ((status = TM_CALL(link, read_next, &batch, limit, &done, error)) != TM_OK)
            break;
        if (batch.rows > 0)
            size->cells = batch.bytes->len / batch.rows;
        if (link->role == TM_SOURCE)
            tm_link_pace(link, batch.rows);
        status = *link->ending != TM_GO_ON ? tm_fail(error, TM_CANCELLED, "interrupted")
                                           : take(context, &batch, done, &stop, error);
        link->broken |= !done && (status != TM_OK || stop);
        TM_TRY(status);
    }
    return status == TM_OK ? TM_OK : tm_context(error, "cannot read %s", what);
}

enum tm_status tm_read_batches(struct tm_link *link, const struct tm_read *read, const char *what,
                               tm_take_fn *take, void *context, struct tm_error *error)
{
    return read_within(BATCH_BYTES, &(struct tm_row_size){0}, link, read, what, take, context,
                       error);
}

enum tm_status tm_read_source(struct tm_run *run, const char *sql, bool small, tm_take_fn *take,
                              void *context, struct tm_error *error)
{
    const GPtrArray *inputs = run->stream->plan->inputs;
    const struct tm_read read = {sql, tm_columns_of(inputs), inputs->len, small,
                                 g_str_equal(run->spec->source_pool->connection->identity,
                                             run->spec->target_pool->connection->identity)};

    TM_TRY(tm_run_need_source(run, error));

    const enum tm_status status =
        read_within(source_budget(run), &run->stream->row_size, run->source, &read,
                    run->spec->table, take, context, error);

    run->stream->polling.read_us = g_get_monotonic_time();
    return status;
}

/* Of rows that share a key, the latest must come first, and the same one every time. */
static void order_latest_first(const struct tm_plan *plan, GString *sql)
{
    const char *separator = " ORDER BY ";

    if (plan->watermark) {
        g_string_append_printf(sql, " ORDER BY CASE WHEN %s IS NULL THEN 0 ELSE 1 END, %s DESC",
                               plan->watermark_sql, plan->watermark_sql);
        separator = ", ";
    }
    for (size_t i = 0; i < plan->source->key->len; i++) {
        const struct tm_column *column =
            tm_table_column(plan->source, g_array_index(plan->source->key, size_t, i));

        /* Some engines refuse a column that is named twice. */
        if (column == plan->watermark)
            continue;
        tm_sql_name(g_string_append(sql, separator), plan->dialect, column->name);
        g_string_append(sql, " DESC");
        separator = ", ";
    }
}

void tm_slice_sql(const struct tm_plan *plan, const struct tm_slice *slice, GString *sql)
{
    tm_plan_select(plan, sql);
    if (slice->condition)
        g_string_append_printf(sql, " AND (%s)", slice->condition);
    if (slice->page_rows > 0) {
        if (slice->cursor->len > 0)
            tm_sql_after(g_string_append(sql, " AND "), plan->dialect, tm_columns_of(plan->key),
                         plan->key->len, slice->cursor->str);
        tm_sql_columns(g_string_append(sql, " ORDER BY "), plan->dialect, tm_columns_of(plan->key),
                       plan->key->len);
        tm_sql_limit(sql, plan->dialect, slice->page_rows);
    } else if (plan->keyed && !plan->unique) {
        order_latest_first(plan, sql);
    }
    if (slice->most_rows > 0)
        tm_sql_limit(sql, plan->dialect, slice->most_rows);
}

static void free_bytes(void *bytes)
{
    g_bytes_unref(bytes);
}

static GBytes *target_key(struct tm_sieve *sieve, const char *cells)
{
    tm_mapper_target_key(&sieve->mapper, cells, g_string_truncate(sieve->scratch, 0));
    return g_bytes_new(sieve->scratch->str, sieve->scratch->len);
}

/* Insert and update modes write only some rows, and the ledger must know which. */
static enum tm_status keep_by_presence(struct tm_sieve *sieve, struct tm_parcel *parcel,
                                       bool present, struct tm_error *error)
{
    g_autoptr(GHashTable) keys =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, free_bytes, NULL);
    TM_AUTO_BATCH found = tm_batch_new();
    TM_AUTO_BATCH all = parcel->rows;

    parcel->rows = tm_batch_new();
    TM_TRY(tm_delivery_wait(sieve->run, error));
    TM_TRY(tm_target_read_keys(sieve->run, tm_batch_rows(&all), sieve->mapper.plan->key_count,
                               &found, error));

    struct tm_rows rows = tm_batch_rows(&found);

    for (const char *cells; (cells = tm_rows_next(&rows));)
        g_hash_table_add(keys, target_key(sieve, cells));
    rows = tm_batch_rows(&all);
    for (size_t i = 0; i < parcel->items->len; i++) {
        struct tm_item *item = tm_parcel_item(parcel, i);
        const char *cells = item->fate == TM_SEND ? tm_rows_next(&rows) : NULL;
        g_autoptr(GBytes) key = cells ? target_key(sieve, cells) : NULL;
        const bool unmark = !present && (item->was & TM_MARKED);

        if (!cells)
            continue;
        if (g_hash_table_contains(keys, key) == present || unmark)
            tm_row_put(&parcel->rows, cells, (size_t)(rows.at - cells));
        else
            item->fate = TM_NOTE;
        if (unmark)
            parcel->action = TM_UPSERT;
    }
    return TM_OK;
}

static enum tm_status choose_action(struct tm_sieve *sieve, struct tm_parcel *parcel,
                                    struct tm_error *error)
{
    const struct tm_run *run = sieve->run;
    const struct tm_plan *plan = run->stream->plan;
    const bool may_hope =
        sieve->all_new && !plan->target->no_rollback && !tm_delivery_met_conflict(run);

    parcel->action = plan->mode == TM_MODE_UPSERT   ? TM_UPSERT
                     : plan->mode == TM_MODE_UPDATE ? TM_UPDATE
                                                    : TM_INSERT;
    if (plan->mode == TM_MODE_UPSERT)
        parcel->hopeful = may_hope && (plan->key_enforced || run->stream->target_was_empty ||
                                       run->position->key_pending);
    if (parcel->rows.rows == 0 || (plan->mode != TM_MODE_INSERT && plan->mode != TM_MODE_UPDATE) ||
        (plan->mode == TM_MODE_INSERT && may_hope && run->stream->target_was_empty))
        return TM_OK;
    /* Within a backfill's transaction the lookup sees the range already cleared. */
    TM_TRY(keep_by_presence(sieve, parcel, plan->mode == TM_MODE_UPDATE, error));
    if (plan->target->no_rollback && parcel->action == TM_INSERT)
        parcel->action = TM_UPSERT;
    return TM_OK;
}

static void move_cursor(struct tm_sieve *sieve, struct tm_parcel *parcel)
{
    const GArray *key_inputs = sieve->run->stream->plan->key_inputs;
    GString *cursor = g_string_truncate(sieve->slice->cursor, 0);

    for (size_t i = 0; i < key_inputs->len; i++)
        tm_cell_put(cursor, sieve->inputs[g_array_index(key_inputs, size_t, i)]);
    tm_append(parcel->cursor, cursor->str, cursor->len);
}

/* An append cannot be taken back, so before many rows are added again, all are counted. */
static bool raises_doubt(const struct tm_sieve *sieve, const struct tm_tally *before, size_t rows)
{
    const struct tm_run *run = sieve->run;
    const struct tm_tally *after = &sieve->slice->tally;
    const int64_t suspects =
        run->stream->plan->keyed ? after->changed - before->changed : after->fresh - before->fresh;

    return run->stream->plan->mode == TM_MODE_APPEND && !run->stream->vetted &&
           !sieve->slice->force && !sieve->slice->resend &&
           sieve->claims.first.size + (uint64_t)run->stream->plan->keyed > 0 && suspects > 50 &&
           suspects * 4 > (int64_t)rows;
}

/* A key that may repeat is remembered until the ledger has it. */
static enum tm_status settle_keys(struct tm_sieve *sieve, struct tm_error *error)
{
    if (g_hash_table_size(sieve->unsettled) <= MOST_UNSETTLED_KEYS)
        return TM_OK;
    TM_TRY(tm_delivery_drain(sieve->run, error));
    if (!tm_delivery_is_open(sieve->run))
        g_hash_table_remove_all(sieve->unsettled);
    return TM_OK;
}

static enum tm_status deliver(struct slicing *slicing, struct tm_batch *batch,
                              const GPtrArray *names, bool more, struct tm_error *error)
{
    struct tm_sieve *sieve = &slicing->sieve;
    struct tm_run *run = sieve->run;
    const struct tm_tally before = sieve->slice->tally;
    struct tm_parcel *parcel = NULL;

    if (run->stream->plan->keyed && sieve->unsettled)
        TM_TRY(settle_keys(sieve, error));
    TM_TRY(tm_delivery_parcel(run, &parcel, error));

    const struct tm_batch spare = parcel->source;

    parcel->source = *batch;
    *batch = spare;
    TM_TRY(tm_sift(sieve, &parcel->source, parcel, names, error));
    if (parcel->items->len > 0)
        run->stream->row_size.key = parcel->keys->len / parcel->items->len;
    if (raises_doubt(sieve, &before, parcel->source.rows)) {
        sieve->slice->tally = before;
        slicing->in_doubt = true;
        return TM_OK;
    }
    if (sieve->slice->page_rows > 0)
        move_cursor(sieve, parcel);
    /* An appended row gets no second chance at a column that was added just before it was read. */
    if (slicing->read_all && parcel->rows.rows > 0 && run->stream->plan->mode == TM_MODE_APPEND)
        TM_TRY(tm_run_check_shape(run, error));
    TM_TRY(choose_action(sieve, parcel, error));

    const bool too_many = parcel->set_aside > parcel->room;

    TM_TRY(tm_delivery_submit(run, parcel, more, error));
    return too_many ? tm_delivery_drain(run, error) : TM_OK;
}

static enum tm_status take(void *context, struct tm_batch *batch, bool last, bool *stop,
                           struct tm_error *error)
{
    struct slicing *slicing = context;
    const struct tm_slice *slice = slicing->sieve.slice;

    slicing->read_all = last;
    if (batch->rows == 0)
        return TM_OK;
    if (slice->dry) {
        TM_TRY(tm_sift(&slicing->sieve, batch, NULL, NULL, error));
    } else {
        slicing->sieve.run->stream->progress_rows += (int64_t)batch->rows;
        TM_TRY(deliver(slicing, batch, NULL, !last || slice->goes_on, error));
    }
    *stop = slicing->in_doubt || (slice->preview && slice->preview->rows >= slice->preview_rows);
    return TM_OK;
}

static enum tm_status read_slice(struct tm_run *run, struct tm_slice *slice, bool *in_doubt,
                                 struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    struct slicing slicing = {0};

    tm_slice_sql(run->stream->plan, slice, sql);
    tm_sieve_init(&slicing.sieve, run, slice);

    const enum tm_status status =
        tm_read_source(run, sql->str, slice->small, take, &slicing, error);

    tm_sieve_clear(&slicing.sieve);
    *in_doubt = slicing.in_doubt;
    return status;
}

/* Without a key, a row that is added again looks new; but then as many known ones are missing. */
static enum tm_status vet(struct tm_run *run, const char *condition, struct tm_error *error)
{
    const int64_t entries = run->position->entries;
    struct tm_slice part = {.condition = condition, .dry = true};
    struct tm_slice whole = {.dry = true};

    TM_TRY(tm_slice_run(run, &part, error));

    int64_t again = run->stream->plan->keyed ? part.tally.changed : part.tally.fresh;

    if (!run->stream->plan->keyed && tm_is_mass_change(again, entries)) {
        TM_TRY(tm_slice_run(run, &whole, error));
        again = MIN(again, entries - whole.tally.known);
    }
    run->stream->vetted = true;
    if (!tm_is_mass_change(again, entries))
        return TM_OK;
    tm_fail(error, TM_STOPPED,
            "%" G_GINT64_FORMAT " of %" G_GINT64_FORMAT
            " rows have changed and would be appended again",
            again, entries);
    return tm_run_confirm(run, "allows it", error);
}

enum tm_status tm_slice_run(struct tm_run *run, struct tm_slice *slice, struct tm_error *error)
{
    const int64_t rows_before = slice->tally.rows;
    bool in_doubt = false;

    TM_TRY(read_slice(run, slice, &in_doubt, error));
    if (in_doubt) {
        TM_TRY(tm_delivery_drain(run, error));
        TM_TRY(vet(run, slice->condition, error));
        slice->tally.rows = rows_before;
        TM_TRY(read_slice(run, slice, &in_doubt, error));
    }
    return slice->goes_on || slice->dry ? TM_OK : tm_delivery_drain(run, error);
}

enum tm_status tm_slice_by_keys(struct tm_run *run, struct tm_slice *slice, struct tm_rows keys,
                                struct tm_error *error)
{
    const struct tm_plan *plan = run->stream->plan;
    g_autoptr(GString) condition = g_string_new(NULL);
    const bool goes_on = slice->goes_on;

    slice->small = true;
    while (keys.count > 0) {
        tm_sql_among(g_string_truncate(condition, 0), plan->dialect, tm_columns_of(plan->key),
                     plan->key->len, tm_rows_take(&keys, KEYS_PER_READ));
        slice->condition = condition->str;
        /* Two reads may find one row, if the source takes two keys for the same. */
        slice->goes_on =
            goes_on || (keys.count > 0 && tm_run_gathers(run) && tm_mode_is_keyed(plan->mode));

        const enum tm_status status = tm_slice_run(run, slice, error);

        slice->condition = NULL;
        TM_TRY(status);
    }
    return TM_OK;
}

enum tm_status tm_slice_replay(struct tm_run *run, struct tm_batch *rows, const GPtrArray *names,
                               struct tm_error *error)
{
    struct tm_slice slice = {.force = true};
    struct slicing slicing = {0};

    tm_sieve_init(&slicing.sieve, run, &slice);

    const enum tm_status status = deliver(&slicing, rows, names, false, error);

    tm_sieve_clear(&slicing.sieve);
    return status == TM_OK ? tm_delivery_drain(run, error) : status;
}
