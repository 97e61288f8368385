// SPDX-License-Identifier: MIT
/* Holds the position against the receipts in the target, which say what has really been committed.
 */
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/sync/target.h"

/* Receipts belong to the rows of a table, whichever source or state folder they come from. */
static void name_receipt(char id[33], const char *table, const char *kind, const char *tag)
{
    g_autofree char *text = g_strjoin("\x1f", table, kind, tag, NULL);

    tm_hash_text(id, text);
}

static void draw_owner(char owner[33])
{
    g_autofree char *random = g_uuid_string_random();

    tm_hash_text(owner, random);
}

struct tm_receipt tm_custody_receipt(const struct tm_run *run)
{
    struct tm_receipt receipt = {.table = &run->stream->plan->target->relation,
                                 .stream = run->stream->receipt_id};

    g_strlcpy(receipt.owner, run->position->owner ? run->position->owner : "",
              sizeof receipt.owner);
    memcpy(receipt.batch, run->position->batch, sizeof receipt.batch);
    return receipt;
}

static enum tm_status read_receipt(struct tm_run *run, struct tm_receipt *receipt,
                                   struct tm_error *error)
{
    struct tm_stream *stream = run->stream;
    const struct tm_table *table = stream->plan->target;
    const enum tm_mode mode = stream->plan->mode;

    name_receipt(stream->receipt_id, table->relation.name, "stream", run->spec->tag);
    *receipt = (struct tm_receipt){.table = &table->relation, .stream = stream->receipt_id};
    if (table->no_rollback) {
        tm_fail(error, TM_DENIED, "%s has no transactions", table->relation.name);
        tm_hint(error, "move it to a storage engine that has");
    }

    const enum tm_status status =
        table->no_rollback ? TM_DENIED : TM_CALL(run->target, receipt_read, receipt, error);

    stream->has_receipts = status == TM_OK;
    if (status != TM_DENIED || tm_run_gathers(run))
        return status == TM_OK ? TM_OK : tm_context(error, "cannot read _tidemark_receipts");
    if (tm_mode_is_keyed(mode) || (mode == TM_MODE_REPLACE && !table->no_rollback))
        return TM_OK;
    error->status = TM_FAILED;
    return tm_context(
        error, "mode \"%s\" needs to keep receipts in the table _tidemark_receipts of the target",
        tm_mode_words[mode]);
}

/* A lane commits in order, so its receipt names this intent or a later one. Any other number is
 * that of a process with a copy of this state. */
static bool is_receipted(const GArray *intents, unsigned index, const struct tm_receipt *receipt)
{
    const int64_t lane = g_array_index(intents, struct tm_intent, index).lane;

    for (unsigned i = index; i < intents->len; i++) {
        const struct tm_intent *intent = &g_array_index(intents, struct tm_intent, i);

        if (intent->lane == lane && intent->batch == receipt->batch[lane % TM_LANES])
            return true;
    }
    return false;
}

enum tm_status tm_custody_recover(struct tm_run *run, struct tm_error *error)
{
    g_autoptr(GArray) intents = g_array_new(FALSE, FALSE, sizeof(struct tm_intent));
    const int64_t period_us =
        run->spec->job->interval_us > 0 ? run->spec->job->interval_us : G_TIME_SPAN_MINUTE;
    struct tm_receipt receipt;

    tm_db_begin(run->db, false);
    tm_intents_list(run->db, intents);

    const bool any = tm_db_count(run->db, TM_SHELF_INTENTS) > 0;

    TM_TRY(tm_db_end(run->db, error));
    if (!any || !run->stream->plan->target)
        return TM_OK;
    TM_TRY(read_receipt(run, &receipt, error));

    const bool ours =
        run->stream->has_receipts && g_strcmp0(receipt.owner, run->position->owner) == 0;

    for (unsigned i = 0; i < intents->len; i++) {
        const struct tm_intent *intent = &g_array_index(intents, struct tm_intent, i);
        const bool committed = intent->lane < 0 || (ours && is_receipted(intents, i, &receipt));

        if (committed || (!ours && tm_mode_is_keyed(run->stream->plan->mode)))
            TM_TRY(tm_intent_settle(run->db, *intent, committed, run->position, error));
        if (!committed && !ours && intent->whole_rows >= 0)
            tm_position_reload(run->position);
        /* A run that comes a period later is the next one, not the same one again. */
        run->recovered_whole |= committed && intent->whole_rows >= 0 &&
                                g_get_real_time() - intent->whole_at_us < period_us;
    }
    tm_db_begin(run->db, true);
    tm_db_empty(run->db, TM_SHELF_INTENTS);
    tm_position_store(run->db, run->position);
    return tm_db_end(run->db, error);
}

/* The target does not hold what the ledger says, for the reason given. */
static enum tm_status start_over(struct tm_run *run, const char *reason, struct tm_error *error)
{
    const enum tm_mode mode = run->stream->plan->mode;
    bool empty = false;

    if (mode != TM_MODE_APPEND) {
        if (mode != TM_MODE_SNAPSHOT)
            tm_log(LOG_WARNING, "%s: %s; sending every row again", run->spec->name, reason);
        tm_position_resend(run->position);
        return tm_run_save(run, error);
    }
    TM_TRY(tm_target_is_empty(run, &empty, error));
    if (empty)
        return tm_run_forget(run, error);
    tm_fail(error, TM_STOPPED, "%s, so going on could double or lose rows", reason);
    if (run->position->entries == 0)
        return tm_run_confirm(run,
                              "appends every row again; \"tidemarkctl state set\" starts from a "
                              "watermark; or empty the table and resume",
                              error);
    return tm_run_confirm(run,
                          "goes on from the stored position, and \"tidemarkctl verify --repair\" "
                          "then adds what is missing; or empty the table and resume",
                          error);
}

static enum tm_status judge(struct tm_run *run, const struct tm_receipt *receipt, bool *in_order,
                            struct tm_error *error)
{
    const struct tm_position *position = run->position;
    const bool ours = g_strcmp0(receipt->owner, position->owner) == 0;
    bool behind = false, ahead = false;

    for (unsigned lane = 0; lane < TM_LANES; lane++) {
        behind |= receipt->batch[lane] < position->batch[lane];
        ahead |= receipt->batch[lane] > position->batch[lane];
    }
    *in_order = ours && !behind && !ahead;
    if (*in_order || (position->afresh && position->entries == 0))
        return TM_OK;
    if (receipt->owner[0] && !ours && position->owner && !position->may_take_over) {
        tm_fail(error, TM_STOPPED,
                "another Tidemark, or another job, has taken over the target table");
        return tm_hint(error,
                       "let only one of them write it; \"tidemarkctl resume %s\" takes it back",
                       run->spec->name);
    }
    if (receipt->owner[0] && !ours)
        return start_over(run, "the target was written from another state folder or source", error);
    if (ahead)
        return start_over(run, "the state is older than the target, as if restored from a backup",
                          error);
    return behind
               ? start_over(run, "the target is older than the state, as if restored from a backup",
                            error)
               : TM_OK;
}

/* The claim is stored first, so that a crash cannot leave the stream fenced off by it. Batches
 * never start again, or a backup's could match by chance. */
static enum tm_status claim(struct tm_run *run, const struct tm_receipt *found,
                            struct tm_error *error)
{
    struct tm_position *position = run->position;
    bool copied = false; /* A copy of this state may be running, and must be fenced off. */
    char owner[33];

    for (unsigned lane = 0; lane < TM_LANES; lane++) {
        copied |= found->batch[lane] > position->batch[lane];
        position->batch[lane] =
            tm_batch_number_after(MAX(position->batch[lane], found->batch[lane]));
    }
    draw_owner(owner);
    if (!position->owner || copied)
        tm_position_set(&position->owner, owner);
    position->may_take_over = position->afresh = true;
    TM_TRY(tm_run_save(run, error));

    const struct tm_receipt receipt = tm_custody_receipt(run);

    if (TM_CALL(run->target, receipt_claim, &receipt, error) != TM_OK)
        return tm_context(error, "cannot write _tidemark_receipts");
    return TM_OK;
}

/* A shared table has a receipt of its own, whose owner changes each time that it is created. */
static enum tm_status read_incarnation(struct tm_run *run, const struct tm_relation *table,
                                       char id[33], struct tm_receipt *receipt,
                                       struct tm_error *error)
{
    name_receipt(id, table->name, "table", NULL);
    *receipt = (struct tm_receipt){.table = table, .stream = id};
    return TM_CALL(run->target, receipt_read, receipt, error);
}

enum tm_status tm_custody_renew(struct tm_run *run, const struct tm_relation *table,
                                struct tm_error *error)
{
    struct tm_receipt receipt;
    char id[33];

    if (!run->spec->tag)
        return TM_OK;
    if (read_incarnation(run, table, id, &receipt, error) != TM_OK)
        return error->status == TM_DENIED ? TM_OK : error->status;
    draw_owner(receipt.owner);
    tm_position_set(&run->position->incarnation, receipt.owner);
    return TM_CALL(run->target, receipt_claim, &receipt, error);
}

static enum tm_status check_incarnation(struct tm_run *run, struct tm_error *error)
{
    struct tm_position *position = run->position;
    struct tm_receipt receipt;
    char id[33];

    TM_TRY(read_incarnation(run, &run->stream->plan->target->relation, id, &receipt, error));
    if (g_strcmp0(position->incarnation, receipt.owner) == 0)
        return TM_OK;
    if (position->incarnation && position->counts.written > 0)
        TM_TRY(start_over(run, "the shared target table has been made anew", error));
    tm_position_set(&position->incarnation, receipt.owner);
    run->dirty = true;
    return TM_OK;
}

enum tm_status tm_custody_take(struct tm_run *run, struct tm_error *error)
{
    struct tm_receipt receipt;
    bool in_order = false;

    TM_TRY(read_receipt(run, &receipt, error));
    if (!run->stream->has_receipts)
        return TM_OK;
    if (run->spec->tag)
        TM_TRY(check_incarnation(run, error));
    TM_TRY(judge(run, &receipt, &in_order, error));
    if (!in_order)
        TM_TRY(claim(run, &receipt, error));
    run->dirty |= run->position->may_take_over || run->position->afresh;
    run->position->may_take_over = run->position->afresh = false;
    return TM_OK;
}
