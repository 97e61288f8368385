// SPDX-License-Identifier: MIT
/* Decides, row by row, what is new. This is the hot path of every load and sweep. */
#include "lib/sync/sift.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/text.h"
#include "lib/state/key.h"

#define ORDINAL(number) ((uint64_t)(number) & ((UINT64_C(1) << 40) - 1))
#define EPOCH(number) ((uint32_t)(number) & ((1U << 20) - 1))

enum verdict {
    KNOWN,
    RENEW,
    SEND,
    SUPERSEDED
};

struct row {
    struct tm_span cells, digested;
    struct tm_value watermark;
    struct tm_item item;
    bool found, same_watermark;
};

static unsigned fold_hash(const void *hash)
{
    return (unsigned)((const XXH128_hash_t *)hash)->low64;
}

static gboolean same_hash(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(XXH128_hash_t)) == 0;
}

static GArray *find_old_inputs(const struct tm_plan *plan, const json_t *columns)
{
    GArray *inputs =
        json_array_size(columns) > 0 ? g_array_new(FALSE, FALSE, sizeof(size_t)) : NULL;

    for (size_t i = 0; inputs && i < json_array_size(columns); i++) {
        const ptrdiff_t input =
            tm_plan_find_input(plan, tm_json_string(json_array_get(columns, i), "label"));

        if (input < 0)
            g_clear_pointer(&inputs, g_array_unref);
        else
            g_array_append_val(inputs, input);
    }
    return inputs;
}

void tm_sieve_init(struct tm_sieve *sieve, struct tm_run *run, struct tm_slice *slice)
{
    const struct tm_plan *plan = run->stream->plan;

    *sieve = (struct tm_sieve){
        .run = run,
        .slice = slice,
        .inputs = g_new(struct tm_value, plan->inputs->len),
        .key = g_string_new(NULL),
        .scratch = g_string_new(NULL),
        .old_inputs = find_old_inputs(plan, run->position->old_columns),
    };
    tm_mapper_init(&sieve->mapper, run);
    /* Of a row that one read gives twice, the first version stands; the next poll has the other. */
    if ((!plan->unique || (plan->dialect->reads_twice && slice->page_rows == 0)) && run->db) {
        sieve->id = g_random_int() | 1;
        sieve->claims.further = g_hash_table_new(NULL, NULL);
        sieve->unsettled = g_hash_table_new_full(fold_hash, same_hash, g_free, NULL);
        tm_bitmap_reset(&sieve->claims.first, (uint64_t)run->position->next_ordinal);
    }
}

void tm_sieve_clear(struct tm_sieve *sieve)
{
    tm_mapper_clear(&sieve->mapper);
    tm_bitmap_reset(&sieve->claims.first, 0);
    g_clear_pointer(&sieve->claims.further, g_hash_table_unref);
    g_clear_pointer(&sieve->unsettled, g_hash_table_unref);
    g_clear_pointer(&sieve->old_inputs, g_array_unref);
    g_string_free(sieve->key, TRUE);
    g_string_free(sieve->scratch, TRUE);
    g_free(sieve->inputs);
}

struct tm_span tm_read_inputs(const struct tm_plan *plan, const char *cells,
                              struct tm_value *inputs)
{
    const char *at = cells;

    for (size_t i = 0; i < plan->digested; i++)
        inputs[i] = tm_cell_next(&at);
    tm_cells_read(at, inputs + plan->digested, plan->inputs->len - plan->digested);
    return (struct tm_span){cells, (size_t)(at - cells)};
}

uint64_t tm_digest(struct tm_span cells)
{
    return XXH3_64bits(cells.bytes, cells.size);
}

static struct tm_span old_cells(const struct tm_sieve *sieve)
{
    g_string_truncate(sieve->scratch, 0);
    for (size_t i = 0; i < sieve->old_inputs->len; i++)
        tm_cell_put(sieve->scratch, sieve->inputs[g_array_index(sieve->old_inputs, size_t, i)]);
    return tm_span_of(sieve->scratch);
}

static bool is_below_watermark(const struct tm_sieve *sieve, const struct row *row)
{
    return !sieve->run->stream->plan->watermark ||
           tm_mark_order(row->watermark, &sieve->run->position->watermark) <= 0;
}

/* Rows with a NULL in their key are all set aside, so each needs an entry of its own. */
static void make_key(const struct tm_sieve *sieve, const struct row *row)
{
    const GArray *key_inputs = sieve->run->stream->plan->key_inputs;
    bool null = false;

    sieve->key->len = 0;
    for (size_t i = 0; i < key_inputs->len; i++) {
        const struct tm_value value = sieve->inputs[g_array_index(key_inputs, size_t, i)];

        null |= value.kind == TM_NULL;
        tm_key_put(sieve->key, value);
    }
    if (null)
        tm_key_put(sieve->key, tm_integer(TM_INT, (int64_t)row->item.entry.digest));
}

/* Where a key may repeat, the rows come latest first, and the first of each key stands. */
static bool is_repeat(struct tm_sieve *sieve, const struct row *row, const struct tm_entry *old)
{
    if (row->found)
        return tm_bitmap_set(&sieve->claims.first, old->ordinal);
    const XXH128_hash_t hash = XXH3_128bits(sieve->key->str, sieve->key->len);

    return !g_hash_table_add(sieve->unsettled, g_memdup2(&hash, sizeof hash));
}

static bool had_old_digest(const struct tm_sieve *sieve, const struct row *row,
                           const struct tm_entry *old)
{
    const struct tm_position *position = sieve->run->position;

    if (!position->old_columns || old->epoch >= EPOCH(position->epoch) ||
        (old->flags & TM_REJECTED))
        return false;
    return sieve->old_inputs ? tm_digest(old_cells(sieve)) == old->digest : row->same_watermark;
}

static enum verdict judge_keyed(struct tm_sieve *sieve, struct row *row)
{
    const struct tm_run *run = sieve->run;
    const struct tm_value *watermark = &row->watermark;
    struct tm_entry *entry = &row->item.entry;
    struct tm_entry old = {0};

    make_key(sieve, row);
    row->found = tm_ledger_find(run->db, tm_span_of(sieve->key), &old);
    if (row->found && !sieve->slice->dry)
        tm_bitmap_set(&run->stream->met, old.ordinal);
    if (sieve->unsettled && is_repeat(sieve, row, &old))
        return SUPERSEDED;
    if (row->found && old.digest == entry->digest &&
        old.epoch >= EPOCH(run->position->stale_before) && !(old.flags & TM_GONE) &&
        !sieve->slice->force)
        return KNOWN;
    entry->watermark_digest =
        (uint32_t)(tm_kind_has_bytes(watermark->kind)
                       ? XXH3_64bits(watermark->bytes, watermark->size)
                       : XXH3_64bits(&watermark->integer, sizeof watermark->integer));
    entry->ordinal = old.ordinal;
    entry->flags = old.flags & TM_WRITTEN;
    row->item.was = (uint8_t)old.flags;
    row->item.edit = TM_EDIT_PUT;
    row->same_watermark = row->found && old.watermark_digest == entry->watermark_digest;
    if (!row->found || sieve->slice->force || old.epoch < EPOCH(run->position->stale_before) ||
        (old.flags & TM_MARKED) ||
        (old.digest != entry->digest && !had_old_digest(sieve, row, &old)))
        return SEND;
    entry->flags = old.flags & (TM_WRITTEN | TM_REJECTED);
    return RENEW;
}

/* Whether the ledger had one more such row before this slice. Filing rows under their watermark
 * keeps new entries together. */
static bool claim(struct tm_sieve *sieve, struct tm_span cells)
{
    const struct tm_plan *plan = sieve->run->stream->plan;
    const XXH128_hash_t hash = XXH3_128bits(cells.bytes, cells.size);
    struct tm_entry entry;

    sieve->key->len = 0;
    if (plan->watermark && !(tm_kind_has_bytes(sieve->inputs[plan->watermark_input].kind) &&
                             sieve->inputs[plan->watermark_input].size > TM_MARK_BYTES))
        tm_key_put(sieve->key, sieve->inputs[plan->watermark_input]);
    tm_append(sieve->key, &hash, sizeof hash);
    if (!tm_ledger_find(sieve->run->db, tm_span_of(sieve->key), &entry))
        return false;

    const uint32_t before = entry.slice == sieve->id ? entry.count_before : entry.count;
    void *ordinal = GSIZE_TO_POINTER(entry.ordinal);

    if (before == 0 || !tm_bitmap_set(&sieve->claims.first, entry.ordinal))
        return before > 0;

    const size_t further =
        GPOINTER_TO_SIZE(g_hash_table_lookup(sieve->claims.further, ordinal)) + 1;

    if (further >= before)
        return false;
    g_hash_table_insert(sieve->claims.further, ordinal, GSIZE_TO_POINTER(further));
    return true;
}

static bool asked_again(const struct tm_slice *slice, uint64_t digest)
{
    const size_t count =
        slice->resend
            ? GPOINTER_TO_SIZE(g_hash_table_lookup(slice->resend, GSIZE_TO_POINTER(digest)))
            : 0;

    if (count > 0)
        g_hash_table_insert(slice->resend, GSIZE_TO_POINTER(digest), GSIZE_TO_POINTER(count - 1));
    return count > 0;
}

static enum verdict judge_keyless(struct tm_sieve *sieve, struct row *row)
{
    const bool renewing = sieve->run->position->old_columns != NULL;
    const bool had = renewing && (sieve->old_inputs ? claim(sieve, old_cells(sieve))
                                                    : is_below_watermark(sieve, row));

    row->found = claim(sieve, row->digested);
    if (row->found) {
        row->item.has_entry = false;
        return sieve->slice->force || asked_again(sieve->slice, row->item.entry.digest) ? SEND
                                                                                        : KNOWN;
    }
    row->item.entry.slice = sieve->id;
    row->item.edit = TM_EDIT_COUNT;
    return had && !sieve->slice->force ? RENEW : SEND;
}

static bool add_row(struct tm_sieve *sieve, struct tm_span cells, struct tm_parcel *parcel,
                    struct tm_refusal *refusal)
{
    if (!tm_mapper_passes(&sieve->mapper, sieve->inputs))
        return tm_mapper_row(&sieve->mapper, sieve->inputs, parcel->columns->len, &parcel->rows,
                             refusal);
    tm_row_put(&parcel->rows, cells.bytes, cells.size);
    return true;
}

static void map(struct tm_sieve *sieve, struct tm_span cells, struct tm_parcel *parcel,
                struct tm_item *item)
{
    const struct tm_table *target = sieve->mapper.plan->target;
    struct tm_refusal refusal;

    if (!add_row(sieve, cells, parcel, &refusal)) {
        tm_parcel_set_aside(parcel, item, refusal);
    } else if (target->max_row_bytes > 0 &&
               parcel->rows.bytes->len - item->row_at > target->max_row_bytes) {
        g_autofree char *reason = g_strdup_printf("the row is larger than the target's %s allows",
                                                  target->row_limit_setting);

        parcel->rows.bytes->len = item->row_at;
        parcel->rows.rows--;
        tm_parcel_set_aside(parcel, item, (struct tm_refusal){.reason = reason});
    }
}

static void count_fresh(const struct tm_sieve *sieve, const struct row *row)
{
    const struct tm_run *run = sieve->run;
    struct tm_tally *tally = &sieve->slice->tally;

    tally->fresh++;
    tally->changed += row->found;
    tm_watermark_see_sent(run->stream, row->watermark, &tally->sighting);
    if (sieve->slice->sweeping && row->watermark.kind != TM_NULL &&
        tm_mark_order(row->watermark, &run->position->horizon.base) < 0)
        tally->missed[!row->same_watermark]++;
}

static void pack(struct tm_sieve *sieve, struct row *row, enum verdict verdict,
                 struct tm_parcel *parcel, const GString *name)
{
    struct tm_position *position = sieve->run->position;

    if (row->item.has_entry && !row->found)
        row->item.entry.ordinal = ORDINAL(position->next_ordinal++);
    row->item.entry.epoch = EPOCH(position->epoch);
    row->item.fate = verdict == SEND ? TM_SEND : TM_NOTE;
    row->item.source_at = (uint32_t)(row->cells.bytes - parcel->source.bytes->str);
    sieve->all_new &= !row->found;

    struct tm_item *item = tm_parcel_add(parcel, &row->item, tm_span_of(name ? name : sieve->key));

    if (verdict == SEND)
        map(sieve, row->cells, parcel, item);
}

static void sift_row(struct tm_sieve *sieve, struct tm_span cells, struct tm_parcel *parcel,
                     const GString *name)
{
    const struct tm_run *run = sieve->run;
    const struct tm_plan *plan = run->stream->plan;
    struct tm_slice *slice = sieve->slice;
    struct row row = {.cells = cells, .digested = tm_read_inputs(plan, cells.bytes, sieve->inputs)};
    enum verdict verdict = SEND;

    row.item.entry.digest = tm_digest(row.digested);
    if (plan->watermark)
        row.watermark = tm_watermark_see(run->stream, sieve->inputs[plan->watermark_input],
                                         &slice->tally.sighting);

    const bool wanted =
        slice->force || !plan->watermark || !tm_watermark_skips(run->position, row.watermark);

    slice->tally.wanted += wanted;
    slice->tally.digest += wanted ? row.item.entry.digest : 0;
    row.item.has_entry = run->db && !tm_mode_is_whole(plan->mode) && !name;
    if (row.item.has_entry)
        verdict = plan->keyed ? judge_keyed(sieve, &row) : judge_keyless(sieve, &row);
    else if (name)
        row.item.was = TM_REJECTED;
    slice->tally.known += verdict == KNOWN || verdict == RENEW;
    slice->tally.superseded += verdict == SUPERSEDED;
    if (verdict == KNOWN || verdict == SUPERSEDED || (!wanted && verdict == SEND))
        return;
    if (verdict == SEND)
        count_fresh(sieve, &row);
    if (parcel)
        pack(sieve, &row, verdict, parcel, name);
}

enum tm_status tm_sift(struct tm_sieve *sieve, const struct tm_batch *rows,
                       struct tm_parcel *parcel, const GPtrArray *names, struct tm_error *error)
{
    struct tm_db *db = sieve->run->db;
    struct tm_slice *slice = sieve->slice;
    struct tm_rows rest = tm_batch_rows(rows);
    const bool named = names && !sieve->run->stream->plan->keyed;

    sieve->all_new = true;
    sieve->mapper.fitter.zero_dates = 0;
    if (db)
        tm_db_begin(db, false);
    for (size_t i = 0; rest.count > 0 && (!parcel || parcel->set_aside <= parcel->room); i++) {
        const char *start = tm_rows_next(&rest);
        const struct tm_span cells = {start, (size_t)(rest.at - start)};
        const int64_t fresh = slice->tally.fresh;

        sift_row(sieve, cells, parcel, named ? names->pdata[i] : NULL);
        if (slice->preview && slice->tally.fresh > fresh &&
            slice->preview->rows < slice->preview_rows)
            tm_row_put(slice->preview, cells.bytes, cells.size);
    }
    slice->tally.rows += (int64_t)rows->rows;
    slice->tally.bytes += (int64_t)rows->bytes->len;
    if (parcel) {
        parcel->intent.counts.read = names ? 0 : (int64_t)rows->rows;
        parcel->intent.counts.zero_dates = (int64_t)sieve->mapper.fitter.zero_dates;
    }
    return db ? tm_db_end(db, error) : TM_OK;
}
