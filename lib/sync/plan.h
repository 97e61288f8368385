// SPDX-License-Identifier: MIT
/* What a stream reads, and which target column each value goes to. */
#pragma once

#include "lib/state/position.h"
#include "lib/sync/spec.h"

#define TM_DELETED_AT "_deleted_at"

enum tm_origin_kind {
    TM_FROM_INPUT,
    TM_FROM_CONSTANT,
    TM_FROM_CLOCK,    /* The time of delivery. */
    TM_FROM_DELETION, /* NULL, until the row is marked. */
};

struct tm_output {
    char *name;
    enum tm_origin_kind origin;
    size_t input;
    const char *constant;
    const char *type;             /* The user's choice for a created column, or NULL. */
    const struct tm_column *like; /* What a created column has to hold. */
    bool is_key;
    bool unsteady;                  /* It may differ at each delivery. */
    const struct tm_column *column; /* In the target; NULL if it is not written. */
};

struct tm_plan {
    const struct tm_dialect *dialect; /* The source's. */
    struct tm_table *source;
    GPtrArray *computed; /* struct tm_table: one for each expression. */
    uint64_t shape;
    enum tm_mode mode;

    GPtrArray *inputs;      /* struct tm_column: the items of `select`. */
    GPtrArray *expressions; /* For each input, its SQL, or NULL for a column. */
    size_t digested;        /* The digest covers this many of the first inputs. */
    char *select, *filter;  /* `filter` may be NULL. */

    GPtrArray *key;     /* struct tm_column: of the source. */
    GArray *key_inputs; /* size_t */
    bool keyed;         /* The ledger goes by key, rather than counting identical rows. */
    bool unique;        /* The source vouches for the key. */
    bool pageable;      /* The table can be read in pieces, in key order. */

    const struct tm_column *watermark; /* NULL if there is none. */
    size_t watermark_input;
    char *watermark_name, *watermark_sql;

    GArray *outputs;         /* struct tm_output, in the order of a created table. */
    struct tm_table *target; /* NULL until it is known to exist. */
    GPtrArray *written;      /* struct tm_output, in the order written: the key first. */
    GPtrArray *columns;      /* struct tm_column: theirs. */
    size_t key_count;        /* Of those; 0 unless rows are written by key. */
    bool key_enforced;       /* The target has a unique index on just that key. */
};

/* Describes the source and works out all but the target's part. The position says what was detected
 * before. */
enum tm_status tm_plan_new(const struct tm_spec *spec, const struct tm_position *position,
                           struct tm_link *source, struct tm_plan **plan, struct tm_error *error);
void tm_plan_free(struct tm_plan *plan);

/* The column that would be taken as watermark, or NULL. */
const struct tm_column *tm_detect_watermark(const struct tm_table *table);

/* The column of this name, or NULL with an error that offers the nearest. */
const struct tm_column *tm_need_column(const struct tm_table *table, const char *name,
                                       struct tm_error *error);

/* The name of an input's column, or else its expression. */
const char *tm_plan_label(const struct tm_plan *plan, size_t input);

/* The input with this label, or -1. */
ptrdiff_t tm_plan_find_input(const struct tm_plan *plan, const char *label);

/* Starts `out` with the SELECT and its filter, and ends it so that "AND condition" may follow. */
void tm_plan_select(const struct tm_plan *plan, GString *out);

static inline struct tm_output *tm_plan_output(const struct tm_plan *plan, size_t index)
{
    return &g_array_index(plan->outputs, struct tm_output, index);
}

static inline const struct tm_column *const *tm_columns_of(const GPtrArray *columns)
{
    return (const struct tm_column *const *)columns->pdata;
}

static inline bool tm_mode_is_keyed(enum tm_mode mode)
{
    return mode <= TM_MODE_UPDATE;
}

/* Whether each run writes the whole table in one transaction, with no ledger. */
static inline bool tm_mode_is_whole(enum tm_mode mode)
{
    return mode == TM_MODE_SNAPSHOT || mode == TM_MODE_REPLACE;
}
