// SPDX-License-Identifier: MIT
/* Finds columns: the one that a user means, and the one that can serve as watermark. */
#include "lib/base/text.h"
#include "lib/sync/plan.h"

/* Lower case, with nothing between the words; the likelier first. */
static const char *const usual_names[] = {
    "systemmodstamp", "updatedat",        "lastupdatedat",    "modifiedat",     "lastmodifiedat",
    "lastmodified",   "lastmodifieddate", "lastmodifiedtime", "lastmodifiedon", "lastupdate",
    "lastupdated",    "lastupdatedate",   "lastupdateddate",  "lastupdatetime", "lastupdatedon",
    "updatedon",      "modifiedon",       "updatetime",       "updatedtime",    "updatedate",
    "updateddate",    "modifieddate",     "modifiedtime",     "modifytime",     "modifydate",
    "datemodified",   "dateupdated",      "gmtmodified",      "changedat",      "lastchanged",
    "writedate",      "updated",          "modified",
};

static size_t rank(const struct tm_column *column)
{
    g_autoptr(GString) letters = g_string_new(NULL);

    if (column->flags & TM_KEPT_CURRENT)
        return 0;
    /* Text is tried too, where an engine has no type for times; its values must then prove it. */
    if (!tm_kind_is_calendar(column->kind) && !(column->flags & TM_LOOSE))
        return SIZE_MAX;
    for (const char *at = column->name; *at; at++)
        if (*at != '_' && *at != ' ')
            g_string_append_c(letters, g_ascii_tolower(*at));
    for (size_t i = 0; i < G_N_ELEMENTS(usual_names); i++)
        if (g_str_equal(letters->str, usual_names[i]))
            return i + 1;
    return SIZE_MAX;
}

const struct tm_column *tm_detect_watermark(const struct tm_table *table)
{
    const struct tm_column *best = NULL;
    size_t best_rank = SIZE_MAX;

    for (size_t i = 0; i < table->columns->len; i++) {
        const size_t this_rank = rank(tm_table_column(table, i));

        if (this_rank < best_rank) {
            best = tm_table_column(table, i);
            best_rank = this_rank;
        }
    }
    return best;
}

const struct tm_column *tm_need_column(const struct tm_table *table, const char *name,
                                       struct tm_error *error)
{
    const ptrdiff_t index = tm_table_find(table, name);
    struct tm_guess guess = {.word = name};

    if (index >= 0)
        return tm_table_column(table, (size_t)index);
    for (size_t i = 0; i < table->columns->len; i++)
        tm_guess_offer(&guess, tm_table_column(table, i)->name);
    tm_fail(error, TM_FAILED, "%s has no column \"%s\"", table->relation.name, name);
    if (guess.best)
        tm_hint(error, "did you mean \"%s\"?", guess.best);
    return NULL;
}
