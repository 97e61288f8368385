// SPDX-License-Identifier: MIT
/* Matches the records of both sides, bucket by bucket, and says what each mismatch means. */
#include "lib/sync/watermark.h"
#include "lib/verify/verify.h"

/* A bucket's records, sorted, and how many have been taken. */
struct side {
    GString *bytes;
    GPtrArray *records;
    unsigned next;
};

struct matching {
    const struct tm_run *run;
    struct tm_comparison *comparison;
    struct side source, target, earlier;
    bool has_earlier;
};

static int order_by_key(const void *a, const void *b)
{
    const struct tm_record *x = *(const struct tm_record *const *)a,
                           *y = *(const struct tm_record *const *)b;

    return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : (x > y) - (x < y);
}

static enum tm_status load(const struct tm_spool *spool, unsigned bucket, struct side *side,
                           struct tm_error *error)
{
    TM_TRY(tm_spool_read(spool, bucket, side->bytes, side->records, error));
    g_ptr_array_sort(side->records, order_by_key);
    side->next = 0;
    return TM_OK;
}

static const struct tm_record *peek(const struct side *side)
{
    return side->next < side->records->len ? side->records->pdata[side->next] : NULL;
}

static const struct tm_record *take(struct side *side, uint64_t key)
{
    const struct tm_record *record = peek(side);

    if (!record || record->key != key)
        return NULL;
    side->next++;
    return record;
}

static bool was_found_before(struct matching *matching, const struct tm_record *found)
{
    for (const struct tm_record *record;
         (record = peek(&matching->earlier)) && record->key <= found->key;) {
        matching->earlier.next++;
        if (record->key == found->key && record->digest == found->digest &&
            record->kind == found->kind)
            return true;
    }
    return false;
}

static void report(struct matching *matching, const struct tm_record *record, enum tm_finding kind)
{
    const enum tm_mode mode = matching->run->stream->plan->mode;
    const bool keeps =
        mode != TM_MODE_REPLACE &&
        (matching->run->spec->target->deletes == TM_DELETES_KEEP || mode == TM_MODE_UPDATE);
    struct tm_record found = *record;

    found.kind = (uint8_t)kind;
    if (kind == TM_ROW_EXTRA && (keeps || record->kind == TM_ROW_OPTIONAL)) {
        matching->comparison->kept++;
    } else if (record->kind != TM_ROW_OPTIONAL &&
               !(kind == TM_ROW_MISSING && mode == TM_MODE_UPDATE) &&
               !(kind == TM_ROW_DIFFERENT && mode == TM_MODE_INSERT) &&
               (!matching->has_earlier || was_found_before(matching, &found))) {
        matching->comparison->found[kind]++;
        tm_spool_add(matching->comparison->differences, &found, tm_record_payload(record));
    }
}

static void match(struct matching *matching)
{
    const struct tm_plan *plan = matching->run->stream->plan;

    for (const struct tm_record *a, *b;
         a = peek(&matching->source), b = peek(&matching->target), a || b;) {
        const uint64_t key = !b || (a && a->key < b->key) ? a->key : b->key;

        a = take(&matching->source, key);
        b = take(&matching->target, key);
        /* Of source rows that share a key, only the first, which is the latest, is written. */
        while (plan->key_count > 0 && !plan->unique && take(&matching->source, key))
            continue;
        if (a && b && a->digest != b->digest)
            report(matching, a, TM_ROW_DIFFERENT);
        else if (a && !b)
            report(matching, a, TM_ROW_MISSING);
        else if (b && !a)
            report(matching, b, TM_ROW_EXTRA);
    }
}

static enum tm_status match_all(struct matching *matching, const struct tm_spool *source,
                                const struct tm_spool *target, const struct tm_spool *earlier,
                                struct tm_error *error)
{
    for (unsigned bucket = 0; bucket < TM_BUCKETS; bucket++) {
        if (tm_spool_same(source, target, bucket))
            continue;
        TM_TRY(load(source, bucket, &matching->source, error));
        TM_TRY(load(target, bucket, &matching->target, error));
        if (earlier)
            TM_TRY(load(earlier, bucket, &matching->earlier, error));
        match(matching);
    }
    return TM_OK;
}

static enum tm_status get_ready(struct tm_run *run, struct tm_error *error)
{
    TM_TRY(tm_run_look(run, error));
    if (!run->stream->plan->target || run->stream->plan->columns->len == 0) {
        tm_fail(error, TM_FAILED, "the target has no table %s with these columns",
                run->spec->to.name);
        return tm_hint(error, "a run creates it");
    }
    return run->position->start_exclusive ? TM_OK : tm_watermark_find_start(run, error);
}

enum tm_status tm_compare(struct tm_run *run, const char *folder, struct tm_comparison *comparison,
                          struct tm_error *error)
{
    TM_TRY(get_ready(run, error));

    struct tm_spool *earlier = comparison->differences;
    struct tm_spool *source = tm_spool_new(folder), *target = tm_spool_new(folder);
    struct matching matching = {run, comparison, .has_earlier = earlier != NULL};
    struct side *const sides[] = {&matching.source, &matching.target, &matching.earlier};

    *comparison = (struct tm_comparison){.differences = tm_spool_new(folder)};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        *sides[i] = (struct side){g_string_new(NULL), g_ptr_array_new(), 0};

    enum tm_status status = tm_scan_both(run, source, target, comparison, error);

    if (status == TM_OK)
        status = match_all(&matching, source, target, earlier, error);
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        g_string_free(sides[i]->bytes, TRUE);
        g_ptr_array_unref(sides[i]->records);
    }
    tm_spool_free(source);
    tm_spool_free(target);
    g_clear_pointer(&earlier, tm_spool_free);
    run->dirty = false;
    return status;
}

void tm_comparison_clear(struct tm_comparison *comparison)
{
    g_clear_pointer(&comparison->differences, tm_spool_free);
}
