// SPDX-License-Identifier: MIT
/* Fills parcels with mapped rows, and words their changes to the ledger. */
#include "lib/sync/parcel.h"

#include <math.h>

#include "lib/sync/rejects.h"
#include "lib/value/datetime.h"
#include "lib/value/decimal.h"

struct tm_parcel *tm_parcel_new(void)
{
    struct tm_parcel *parcel = g_new0(struct tm_parcel, 1);

    parcel->source = tm_batch_new();
    parcel->rows = tm_batch_new();
    parcel->keys = g_string_new(NULL);
    parcel->edits = g_string_new(NULL);
    parcel->cursor = g_string_new(NULL);
    parcel->items = g_array_new(FALSE, FALSE, sizeof(struct tm_item));
    parcel->refusals = g_ptr_array_new_with_free_func(g_free);
    return parcel;
}

void tm_parcel_free(struct tm_parcel *parcel)
{
    tm_batch_free(&parcel->source);
    tm_batch_free(&parcel->rows);
    g_string_free(parcel->keys, TRUE);
    g_string_free(parcel->edits, TRUE);
    g_string_free(parcel->cursor, TRUE);
    g_array_unref(parcel->items);
    g_ptr_array_unref(parcel->refusals);
    g_free(parcel);
}

void tm_parcel_reset(struct tm_parcel *parcel)
{
    tm_batch_clear(&parcel->source);
    tm_batch_clear(&parcel->rows);
    g_ptr_array_set_size(parcel->refusals, 0);
    *parcel = (struct tm_parcel){
        .source = parcel->source,
        .rows = parcel->rows,
        .keys = g_string_truncate(parcel->keys, 0),
        .edits = parcel->edits,
        .cursor = g_string_truncate(parcel->cursor, 0),
        .items = g_array_set_size(parcel->items, 0),
        .refusals = parcel->refusals,
        .intent = {.lane = -1, .whole_rows = -1},
    };
}

struct tm_item *tm_parcel_add(struct tm_parcel *parcel, const struct tm_item *item,
                              struct tm_span key)
{
    g_array_append_vals(parcel->items, item, 1);

    struct tm_item *added = tm_parcel_item(parcel, parcel->items->len - 1);

    added->key_at = (uint32_t)parcel->keys->len;
    added->key_size = (uint32_t)key.size;
    added->row_at = (uint32_t)parcel->rows.bytes->len;
    tm_append(parcel->keys, key.bytes, key.size);
    return added;
}

void tm_parcel_set_aside(struct tm_parcel *parcel, struct tm_item *item, struct tm_refusal refusal)
{
    const size_t size = strlen(refusal.reason) + 1;
    struct tm_refusal *kept = g_malloc(sizeof *kept + size);

    *kept = refusal;
    kept->reason = memcpy(kept + 1, refusal.reason, size);
    g_ptr_array_add(parcel->refusals, kept);
    parcel->last_refusal = *kept;
    item->refusal = kept;
    item->fate = parcel->removal ? TM_UNDONE : TM_SET_ASIDE;
    /* Neither a row that was set aside before nor one that merely waits uses up the room. */
    if (!parcel->removal && !refusal.waits && !(item->was & TM_REJECTED))
        parcel->set_aside++;
}

static void encode_item(struct tm_parcel *parcel, const struct tm_plan *plan,
                        const struct tm_item *item)
{
    struct tm_span key = {parcel->keys->str + item->key_at, item->key_size};
    struct tm_entry entry = item->entry;

    if (item->fate == TM_SET_ASIDE)
        entry.flags = ((item->was & (TM_WRITTEN | TM_MARKED)) | TM_REJECTED) & 15U;
    else if (item->fate == TM_SEND)
        entry.flags |= TM_WRITTEN;
    if (item->has_entry)
        tm_edits_add(parcel->edits, item->edit, key,
                     (struct tm_span){(const char *)&entry, sizeof entry});
    if (item->fate == TM_SET_ASIDE) {
        g_autofree char *name =
            plan->keyed || (item->was & TM_REJECTED) ? NULL : g_uuid_string_random();
        g_autoptr(GString) record =
            tm_reject_record(plan, parcel->source.bytes->str + item->source_at, item->refusal);

        tm_edits_add(parcel->edits, item->refusal->waits ? TM_EDIT_WAIT : TM_EDIT_REJECT,
                     name ? tm_span_text(name) : key, tm_span_of(record));
    } else if ((item->was & TM_REJECTED) && !(entry.flags & TM_REJECTED)) {
        tm_edits_add(parcel->edits, TM_EDIT_UNREJECT, key, (struct tm_span){0});
    }
}

void tm_parcel_encode(struct tm_parcel *parcel, const struct tm_plan *plan)
{
    int64_t sent = 0;

    g_string_truncate(parcel->edits, 0);
    for (size_t i = 0; i < parcel->items->len; i++) {
        const struct tm_item *item = tm_parcel_item(parcel, i);

        sent += item->fate == TM_SEND;
        if (item->fate != TM_UNDONE)
            encode_item(parcel, plan, item);
    }
    *(parcel->removal ? &parcel->intent.counts.deleted : &parcel->intent.counts.written) = sent;
}

/* A key must be one that check_key() has nothing to say about. */
static bool is_verbatim(const struct tm_plan *plan)
{
    bool verbatim = plan->written->len == plan->inputs->len;

    for (size_t i = 0; verbatim && i < plan->written->len; i++) {
        const struct tm_output *output = plan->written->pdata[i];
        const struct tm_column *column = output->column;

        verbatim = output->origin == TM_FROM_INPUT && output->input == i &&
                   column->kind == output->like->kind &&
                   !((column->flags | output->like->flags) & TM_LOOSE) &&
                   (!output->is_key || ((column->flags & TM_NOT_NULL) && column->kind != TM_FLOAT));
    }
    return verbatim;
}

void tm_mapper_init(struct tm_mapper *mapper, const struct tm_run *run)
{
    *mapper = (struct tm_mapper){.plan = run->stream->plan,
                                 .verbatim = is_verbatim(run->stream->plan),
                                 .on_unfit = run->spec->target->on_unfit,
                                 .now = tm_integer(TM_INSTANT, g_get_real_time() - TM_EPOCH_US)};
    tm_fitter_init(&mapper->fitter, false);
}

void tm_mapper_clear(struct tm_mapper *mapper)
{
    tm_fitter_clear(&mapper->fitter);
}

/* Keys that the source keeps apart must not become one, so text that is converted, or that stands
 * among numbers, passes in only one spelling. */
static const char *check_spelling(struct tm_mapper *mapper, const struct tm_output *output,
                                  struct tm_value text, struct tm_value fitted)
{
    g_autoptr(GString) plain = g_string_new(NULL);

    if (fitted.kind == TM_TEXT) {
        const bool like_another = (text.size > 1 && memcmp(text.bytes, "\\x", 2) == 0) ||
                                  tm_decimal_parse(plain, text.bytes, text.size);

        return like_another ? "is text that could be taken for a key of another type; declare the "
                              "column's type"
                            : NULL;
    }

    g_autoptr(GString) cell = g_string_new(NULL);

    tm_fit_canonical(&mapper->fitter, cell, output->column, fitted);
    fitted = tm_cell_next(&(const char *){cell->str});
    fitted.kind = fitted.kind == TM_INSTANT ? TM_TIMESTAMP
                  : fitted.kind == TM_BOOL  ? TM_INT
                                            : fitted.kind;
    tm_value_format(plain, &fitted);
    if (tm_span_compare(tm_span_of(plain), (struct tm_span){text.bytes, text.size}) == 0)
        return NULL;
    return "is one of several spellings of a key, which the column would merge; make that column "
           "text";
}

static const char *check_key(struct tm_mapper *mapper, const struct tm_output *output,
                             const struct tm_value *inputs, struct tm_value fitted)
{
    const struct tm_value given = tm_mapper_source(mapper, output, inputs);

    if (fitted.kind == TM_NULL)
        return "is NULL, which a key cannot be";
    if (fitted.kind == TM_FLOAT && isnan(fitted.real) && (output->column->flags & TM_NAN_UNEQUAL))
        return "is NaN, by which the target could not find the row again";
    if (given.kind != TM_TEXT || !mapper->plan->unique || (output->column->flags & TM_LOOSE) ||
        fitted.kind == TM_BYTES || fitted.kind == TM_UUID ||
        (fitted.kind == TM_TEXT && output->like->kind == TM_TEXT))
        return NULL;
    return check_spelling(mapper, output, given, fitted);
}

static inline const char *map_value(struct tm_mapper *mapper, size_t column,
                                    const struct tm_value *inputs, struct tm_value *value)
{
    const struct tm_output *output = mapper->plan->written->pdata[column];

    *value = tm_mapper_source(mapper, output, inputs);

    /* A loose column takes any bytes, but these are not the ones that the source has. */
    if ((output->column->flags & TM_LOOSE) && value->kind == TM_TEXT && value->size > 0 &&
        (unsigned char)value->bytes[0] == TM_UNMAPPED && !(output->like->flags & TM_LOOSE))
        return "is not valid UTF-8";

    /* A key is never altered: two rows could become one. */
    mapper->fitter.round =
        output->origin == TM_FROM_CLOCK || (mapper->on_unfit == TM_UNFIT_ROUND && !output->is_key);

    const char *why = tm_fit(&mapper->fitter, output->column, value);

    if (output->is_key)
        return why && value->kind != TM_NULL ? why : check_key(mapper, output, inputs, *value);
    if (!why || mapper->on_unfit != TM_UNFIT_NULL || (output->column->flags & TM_NOT_NULL))
        return why;
    *value = (struct tm_value){0};
    return NULL;
}

const char *tm_mapper_value(struct tm_mapper *mapper, size_t column, const struct tm_value *inputs,
                            struct tm_value *value)
{
    return map_value(mapper, column, inputs, value);
}

bool tm_mapper_row(struct tm_mapper *mapper, const struct tm_value *inputs, size_t count,
                   struct tm_batch *rows, struct tm_refusal *refusal)
{
    const size_t begin = tm_row_begin(rows);
    struct tm_value value;

    for (size_t i = 0; i < count; i++) {
        const char *why = map_value(mapper, i, inputs, &value);

        if (G_UNLIKELY(why != NULL)) {
            *refusal = (struct tm_refusal){why, mapper->plan->written->pdata[i], false};
            tm_row_abandon(rows, begin);
            return false;
        }
        tm_cell_put(rows->bytes, value);
    }
    tm_row_end(rows, begin);
    return true;
}

void tm_mapper_target_key(struct tm_mapper *mapper, const char *cells, GString *out)
{
    for (size_t i = 0; i < mapper->plan->key_count; i++)
        tm_fit_canonical(&mapper->fitter, out, mapper->plan->columns->pdata[i],
                         tm_cell_next(&cells));
}
