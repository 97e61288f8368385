// SPDX-License-Identifier: MIT
/* A batch of rows on its way to the target, with what it will change in the ledger. */
#pragma once

#include "lib/sync/run.h"
#include "lib/value/fit.h"

enum tm_fate {
    TM_SEND,
    TM_NOTE, /* Only the ledger changes. */
    TM_SET_ASIDE,
    TM_UNDONE, /* Left as it was, for another time. */
};

/* Why a row is set aside. */
struct tm_refusal {
    const char *reason;
    const struct tm_output *output; /* NULL if the server has not said which column. */
    bool waits;                     /* Another row's arrival may cure it. */
};

struct tm_item {
    struct tm_entry entry;
    uint32_t key_at, key_size; /* In `keys`. */
    uint32_t source_at;        /* Of its cells in `source`. */
    uint32_t row_at;           /* Of its row in `rows`, if it is sent. */
    uint8_t fate, edit;
    uint8_t was;    /* The flags of the entry that it replaces. */
    bool has_entry; /* `edit` applies; otherwise the key, if any, is that of a row set aside. */
    const struct tm_refusal *refusal;
};

struct tm_parcel {
    struct tm_batch source; /* As read. */
    struct tm_batch rows;   /* As written. */
    GString *keys, *edits;
    GString *cursor; /* Where the pass stands after it; may be empty. */
    GArray *items;
    GPtrArray *refusals;

    enum tm_action action;
    const GPtrArray *columns; /* The rows' cells. */
    bool removal;
    bool hopeful;    /* An upsert that is first tried as an insert. */
    bool conflicted; /* That hope was wrong. */
    int64_t room;    /* How many more rows may be set aside. */
    int64_t set_aside;
    size_t stride; /* If not 0: about how many rows the target takes between refusals. */
    struct tm_refusal last_refusal;
    struct tm_intent intent;
    int64_t batch_before; /* What the lane's receipt must say when it is written. */

    bool done;
    enum tm_status status;
    struct tm_error error;
};

struct tm_parcel *tm_parcel_new(void);
void tm_parcel_free(struct tm_parcel *parcel);
void tm_parcel_reset(struct tm_parcel *parcel);

static inline struct tm_item *tm_parcel_item(const struct tm_parcel *parcel, size_t index)
{
    return &g_array_index(parcel->items, struct tm_item, index);
}

/* Adds an item with a copy of the key. The pointer lasts until the next. */
struct tm_item *tm_parcel_add(struct tm_parcel *parcel, const struct tm_item *item,
                              struct tm_span key);

void tm_parcel_set_aside(struct tm_parcel *parcel, struct tm_item *item, struct tm_refusal refusal);

/* Makes `edits` and the intent's counts from the items as they now stand. */
void tm_parcel_encode(struct tm_parcel *parcel, const struct tm_plan *plan);

/* Makes target rows of source rows. */
struct tm_mapper {
    const struct tm_plan *plan;
    struct tm_fitter fitter;
    enum tm_on_unfit on_unfit;
    struct tm_value now;
    bool verbatim; /* The columns written are the inputs, and take those as they are if they fit. */
};

void tm_mapper_init(struct tm_mapper *mapper, const struct tm_run *run);
void tm_mapper_clear(struct tm_mapper *mapper);

/* An output's value before it is fitted. */
static inline struct tm_value tm_mapper_source(const struct tm_mapper *mapper,
                                               const struct tm_output *output,
                                               const struct tm_value *inputs)
{
    if (G_LIKELY(output->origin == TM_FROM_INPUT))
        return inputs[output->input];
    if (output->origin == TM_FROM_CONSTANT)
        return tm_bytes(TM_TEXT, output->constant, strlen(output->constant));
    return output->origin == TM_FROM_CLOCK ? mapper->now : (struct tm_value){0};
}

/* Gives the value of one written column, or the reason why there is none. */
const char *tm_mapper_value(struct tm_mapper *mapper, size_t column, const struct tm_value *inputs,
                            struct tm_value *value);

/* Whether the target row is the source row, cell for cell. If not, it may still be mapped. */
static inline bool tm_mapper_passes(struct tm_mapper *mapper, const struct tm_value *inputs)
{
    const GPtrArray *columns = mapper->plan->columns;

    return mapper->verbatim &&
           tm_fit_unchanged(&mapper->fitter, tm_columns_of(columns), inputs, columns->len);
}

/* Adds a row of the first `count` written columns, or else says why not. */
bool tm_mapper_row(struct tm_mapper *mapper, const struct tm_value *inputs, size_t count,
                   struct tm_batch *rows, struct tm_refusal *refusal);

/* Appends a form of a target row's key that is the same whether it was mapped or read back. */
void tm_mapper_target_key(struct tm_mapper *mapper, const char *cells, GString *out);
