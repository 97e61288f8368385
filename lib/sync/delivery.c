// SPDX-License-Identifier: MIT
/* Runs the lanes. Only the run's own thread touches the position. */
#include "lib/sync/delivery.h"

#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/sync/pass.h"
#include "lib/sync/target.h"
#include "lib/sync/write.h"

/* Rows that wait for other rows do not count towards max_rejects until they are this many times it.
 */
#define WAITING_FACTOR 100
/* A transaction that gathers parcels is committed when their rows are this large. */
#define GATHERED_BYTES ((size_t)256 << 20)

struct lane {
    struct tm_delivery *delivery;
    struct tm_link *link; /* NULL for the first lane. */
    pthread_t thread;
    bool started;
    bool ready;    /* It has its connection. */
    GQueue queue;  /* Its head is being written. */
    int64_t batch; /* The last that it was given. */
};

struct tm_delivery {
    struct tm_run *run;
    struct tm_receipt receipt;
    pthread_mutex_t mutex; /* Guards `queue`, `ready`, the parcels' `done`, and the next two. */
    pthread_cond_t changed;
    bool failed, closing;

    struct lane lanes[TM_LANES];
    unsigned lane_count;
    GQueue flight, spare;
    GPtrArray *parcels;
    int64_t number;
    bool met_conflict, writing;
    size_t stride; /* That of the last parcel written. */
    int64_t kept;
    char *kept_reason;

    bool whole; /* One transaction is open for all parcels. */
    struct tm_intent intent;
    uint32_t parts;
    int64_t whole_set_aside;
    char *clearing;

    /* Where the delivery has opened that transaction itself, for a driver that gathers. */
    struct {
        bool open, removal;
        size_t bytes;
        GString *cursor;      /* Where the pass stands after it; may be empty. */
        struct tm_error stop; /* Why the stream stops after it; or TM_OK. */
    } gathered;
};

static void free_parcel(void *parcel)
{
    tm_parcel_free(parcel);
}

static struct tm_delivery *delivery_of(struct tm_run *run)
{
    if (run->delivery)
        return run->delivery;

    struct tm_delivery *delivery = run->delivery = g_new0(struct tm_delivery, 1);

    delivery->run = run;
    delivery->receipt = tm_custody_receipt(run);
    delivery->lane_count = 1;
    delivery->parcels = g_ptr_array_new_with_free_func(free_parcel);
    delivery->gathered.cursor = g_string_new(NULL);
    pthread_mutex_init(&delivery->mutex, NULL);
    pthread_cond_init(&delivery->changed, NULL);
    for (unsigned i = 0; i < TM_LANES; i++)
        delivery->lanes[i] =
            (struct lane){.delivery = delivery, .ready = i == 0, .batch = run->position->batch[i]};
    return delivery;
}

void tm_delivery_free(struct tm_delivery *delivery)
{
    pthread_mutex_lock(&delivery->mutex);
    delivery->closing = true;
    pthread_cond_broadcast(&delivery->changed);
    pthread_mutex_unlock(&delivery->mutex);
    for (unsigned i = 0; i < delivery->lane_count; i++) {
        struct lane *lane = &delivery->lanes[i];

        if (lane->started)
            pthread_join(lane->thread, NULL);
        g_queue_clear(&lane->queue);
        tm_pool_give(&lane->link);
        if (i > 0)
            tm_pool_unreserve(delivery->run->spec->target_pool, TM_TARGET);
    }
    if (delivery->whole)
        delivery->run->target->broken = true;
    g_queue_clear(&delivery->flight);
    g_queue_clear(&delivery->spare);
    g_ptr_array_unref(delivery->parcels);
    pthread_cond_destroy(&delivery->changed);
    pthread_mutex_destroy(&delivery->mutex);
    g_string_free(delivery->gathered.cursor, TRUE);
    g_free(delivery->clearing);
    g_free(delivery->kept_reason);
    g_free(delivery);
}

static struct tm_writer writer_of(const struct lane *lane)
{
    const struct tm_run *run = lane->delivery->run;

    return (struct tm_writer){run->stream->plan, lane->link ? lane->link : run->target, run->db,
                              run->stream->has_receipts ? &lane->delivery->receipt : NULL};
}

/* Gives the intent the lane's next batch, and returns the one before. */
static int64_t number_batch(struct lane *lane, struct tm_intent *intent)
{
    const int64_t before = lane->batch;

    intent->lane = lane - lane->delivery->lanes;
    intent->batch = lane->batch = tm_batch_number_after(before);
    return before;
}

static enum tm_status failed_writing(const struct tm_writer *writer, struct tm_error *error)
{
    /* Closing is the surest way to roll back. */
    writer->link->broken = true;
    return tm_context(error, "cannot write %s", writer->plan->target->relation.name);
}

static void carry(const struct lane *lane, struct tm_parcel *parcel)
{
    const struct tm_writer writer = writer_of(lane);
    struct tm_error error[1];

    parcel->status =
        (lane->delivery->whole ? tm_write_within : tm_write_alone)(&writer, parcel, &parcel->error);
    if (parcel->status == TM_OK)
        return;
    /* Another lane may be waiting for this one's locks. */
    if (parcel->status != TM_RETRY && parcel->status != TM_CANCELLED)
        TM_CALL_WITHIN(TM_SECOND, writer.link, rollback, error);
    failed_writing(&writer, &parcel->error);
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    struct tm_delivery *delivery = lane->delivery;
    const struct tm_run *run = delivery->run;
    struct tm_error ignored;

    /* Reading goes on while a further lane connects, and without it if it cannot. */
    if (lane != delivery->lanes &&
        tm_pool_take(run->spec->target_pool, TM_TARGET, &run->stream->ending, &lane->link,
                     &ignored) != TM_OK)
        return NULL;

    TM_LOCKED(&delivery->mutex);

    lane->ready = true;
    while (!delivery->closing) {
        struct tm_parcel *parcel = g_queue_peek_head(&lane->queue);

        if (!parcel) {
            pthread_cond_wait(&delivery->changed, &delivery->mutex);
            continue;
        }
        if (delivery->failed) {
            parcel->status = TM_CANCELLED;
        } else {
            pthread_mutex_unlock(&delivery->mutex);
            carry(lane, parcel);
            pthread_mutex_lock(&delivery->mutex);
        }
        delivery->failed |= parcel->status != TM_OK;
        parcel->done = true;
        g_queue_pop_head(&lane->queue);
        pthread_cond_broadcast(&delivery->changed);
    }
    return NULL;
}

static enum tm_status check_rejects(const struct tm_run *run, const struct tm_parcel *parcel,
                                    struct tm_error *error)
{
    const struct tm_refusal *last = &parcel->last_refusal;
    const int64_t most = run->spec->target->max_rejects;

    if (!last->reason || parcel->removal ||
        (parcel->set_aside <= parcel->room &&
         (!last->waits || run->position->waiting <= MAX(most, 1) * WAITING_FACTOR)))
        return TM_OK;
    tm_fail(error, TM_STOPPED,
            "more than %" G_GINT64_FORMAT " rows cannot be written; the last because %s%s%s", most,
            last->output ? last->output->name : "", last->output ? " " : "", last->reason);
    return tm_hint(error,
                   "see \"tidemarkctl rejects %s\"; mend the cause and use \"rejects retry\", or "
                   "raise max_rejects; then resume",
                   run->spec->name);
}

/* Rows that a gathered transaction sets aside are kept like any others, even one too many. */
static enum tm_status add_part(struct tm_delivery *delivery, const struct tm_parcel *parcel,
                               struct tm_error *error)
{
    const struct tm_run *run = delivery->run;

    tm_counts_add(&delivery->intent.counts, &parcel->intent.counts);
    delivery->whole_set_aside += parcel->set_aside;
    if (!delivery->gathered.open)
        TM_TRY(check_rejects(run, parcel, error));
    else if (check_rejects(run, parcel, &delivery->gathered.stop) == TM_OK && parcel->cursor->len)
        tm_append(g_string_truncate(delivery->gathered.cursor, 0), parcel->cursor->str,
                  parcel->cursor->len);
    if (parcel->edits->len == 0)
        return TM_OK;
    return tm_intent_store(run->db, delivery->intent.number, NULL, ++delivery->parts, parcel->edits,
                           error);
}

static enum tm_status settle(struct tm_delivery *delivery, struct tm_parcel *parcel,
                             struct tm_error *error)
{
    struct tm_run *run = delivery->run;

    if (delivery->whole)
        return add_part(delivery, parcel, error);
    if (parcel->cursor->len > 0 && parcel->set_aside <= parcel->room)
        tm_pass_advance(run, parcel->cursor);
    if (parcel->items->len == 0) {
        run->position->counts.read += parcel->intent.counts.read;
    } else {
        TM_TRY(tm_intent_settle(run->db, parcel->intent, true, run->position, error));
        run->dirty = true;
        tm_run_publish(run);
    }
    tm_counts_add(&run->counts, &parcel->intent.counts);
    if (parcel->removal && parcel->last_refusal.reason) {
        delivery->kept += parcel->refusals->len;
        tm_position_set(&delivery->kept_reason, parcel->last_refusal.reason);
    }
    return check_rejects(run, parcel, error);
}

/* The parcel that failed first may be behind others that were only called off. */
static enum tm_status first_failure(struct tm_delivery *delivery, struct tm_error *error)
{
    TM_LOCKED(&delivery->mutex);

    for (const GList *link = delivery->flight.head; link; link = link->next) {
        const struct tm_parcel *parcel = link->data;

        while (!parcel->done)
            pthread_cond_wait(&delivery->changed, &delivery->mutex);
        if (parcel->status != TM_OK && parcel->error.status == parcel->status) {
            *error = parcel->error;
            return error->status;
        }
    }
    return tm_fail(error, TM_CANCELLED, "interrupted");
}

/* Settles the parcels that are done, and waits until at most `keep` are under way. */
static enum tm_status reap(struct tm_delivery *delivery, unsigned keep, struct tm_error *error)
{
    for (struct tm_parcel *parcel; (parcel = g_queue_peek_head(&delivery->flight));) {
        pthread_mutex_lock(&delivery->mutex);
        while (!parcel->done && delivery->flight.length > keep)
            pthread_cond_wait(&delivery->changed, &delivery->mutex);
        const bool done = parcel->done;
        pthread_mutex_unlock(&delivery->mutex);

        if (!done)
            return TM_OK;
        if (parcel->status != TM_OK)
            return first_failure(delivery, error);
        delivery->met_conflict |= parcel->conflicted;
        delivery->stride = parcel->stride;
        g_queue_push_tail(&delivery->spare, g_queue_pop_head(&delivery->flight));
        TM_TRY(settle(delivery, parcel, error));
    }
    delivery->writing = false;
    return TM_OK;
}

enum tm_status tm_delivery_wait(struct tm_run *run, struct tm_error *error)
{
    return run->delivery ? reap(run->delivery, 0, error) : TM_OK;
}

enum tm_status tm_delivery_drain(struct tm_run *run, struct tm_error *error)
{
    struct tm_delivery *delivery = run->delivery;

    if (!delivery || !delivery->gathered.open)
        return tm_delivery_wait(run, error);
    TM_TRY(tm_delivery_commit(run, (struct tm_intent){.whole_rows = -1}, error));
    delivery->gathered.open = false;
    run->dirty = true;
    tm_run_publish(run);
    return delivery->gathered.stop.status == TM_OK ? TM_OK
                                                   : (*error = delivery->gathered.stop).status;
}

bool tm_delivery_is_open(const struct tm_run *run)
{
    return run->delivery && run->delivery->whole;
}

const char *tm_delivery_unseen_clearing(const struct tm_run *run)
{
    return tm_delivery_is_open(run) && tm_run_gathers(run) ? run->delivery->clearing : NULL;
}

enum tm_status tm_delivery_parcel(struct tm_run *run, struct tm_parcel **parcel,
                                  struct tm_error *error)
{
    struct tm_delivery *delivery = delivery_of(run);
    const struct tm_position *position = run->position;
    int64_t set_aside = position->rejected - position->waiting;

    TM_TRY(reap(delivery, delivery->lane_count, error));
    if (!(*parcel = g_queue_pop_head(&delivery->spare)))
        g_ptr_array_add(delivery->parcels, *parcel = tm_parcel_new());
    if (delivery->whole)
        set_aside = delivery->whole_set_aside +
                    (run->stream->plan->mode == TM_MODE_REPLACE ? 0 : set_aside);
    tm_parcel_reset(*parcel);
    (*parcel)->columns = run->stream->plan->columns;
    (*parcel)->stride = delivery->stride;
    (*parcel)->room = MAX(run->spec->target->max_rejects - set_aside, 0);
    return TM_OK;
}

/* Rows may pass each other only where none depends on another, and no session has been set up. A
 * table that is not of Tidemark's making may have triggers by which updates would deadlock. */
static bool can_share(const struct tm_delivery *delivery, const struct tm_parcel *parcel)
{
    const struct tm_run *run = delivery->run;
    const struct tm_plan *plan = run->stream->plan;
    const bool first_inserts =
        !run->position->loaded &&
        (parcel->hopeful || (parcel->action == TM_INSERT && plan->mode != TM_MODE_APPEND));
    bool can = !delivery->whole && plan->unique && !run->spec->target->before_sql &&
               (first_inserts ||
                (run->position->created && plan->key_enforced && tm_mode_is_keyed(plan->mode)));

    for (unsigned i = 0; i < plan->target->parents->len; i++)
        can &= !g_str_equal(g_array_index(plan->target->parents, struct tm_relation, i).name,
                            plan->target->relation.name);
    return can;
}

static bool start_lane(struct lane *lane)
{
    return lane->started =
               lane->started || pthread_create(&lane->thread, NULL, run_lane, lane) == 0;
}

static void add_lane(struct tm_delivery *delivery)
{
    struct tm_pool *pool = delivery->run->spec->target_pool;

    if (delivery->lane_count < pool->lanes && tm_pool_reserve(pool, TM_TARGET, 1))
        start_lane(&delivery->lanes[delivery->lane_count++]);
}

static struct lane *idlest_lane(struct tm_delivery *delivery, unsigned *waiting)
{
    struct lane *best = &delivery->lanes[0];
    TM_LOCKED(&delivery->mutex);

    for (unsigned i = 1; i < delivery->lane_count; i++)
        if (delivery->lanes[i].ready && delivery->lanes[i].queue.length < best->queue.length)
            best = &delivery->lanes[i];
    *waiting = best->queue.length;
    return best;
}

static enum tm_status choose_lane(struct tm_delivery *delivery, const struct tm_parcel *parcel,
                                  struct lane **lane, struct tm_error *error)
{
    const bool needs_key =
        delivery->run->position->key_pending && !parcel->hopeful && parcel->action != TM_INSERT;
    unsigned waiting = 0;

    if (needs_key) {
        TM_TRY(reap(delivery, 0, error));
        TM_TRY(tm_target_add_key(delivery->run, error));
    }
    if (!delivery->writing && !delivery->whole)
        TM_TRY(tm_run_before_writing(delivery->run, error));
    delivery->writing = true;
    *lane = &delivery->lanes[0];
    if (!can_share(delivery, parcel))
        return TM_OK;
    *lane = idlest_lane(delivery, &waiting);
    if (waiting > 0)
        add_lane(delivery);
    return TM_OK;
}

static enum tm_status hand_over(struct lane *lane, struct tm_parcel *parcel, struct tm_error *error)
{
    struct tm_delivery *delivery = lane->delivery;
    TM_LOCKED(&delivery->mutex);

    if (!start_lane(lane))
        return tm_fail(error, TM_RETRY, "cannot start a thread");
    g_queue_push_tail(&lane->queue, parcel);
    pthread_cond_broadcast(&delivery->changed);
    return TM_OK;
}

/* Makes sure of a transaction that the parcel's rows can join. */
static enum tm_status gather(struct tm_delivery *delivery, const struct tm_parcel *parcel,
                             struct tm_error *error)
{
    if (delivery->gathered.open && (delivery->gathered.removal != parcel->removal ||
                                    delivery->gathered.bytes > GATHERED_BYTES))
        TM_TRY(tm_delivery_drain(delivery->run, error));
    if (!delivery->whole) {
        TM_TRY(tm_delivery_begin(delivery->run, NULL, false, error));
        delivery->gathered.open = true;
        delivery->gathered.removal = parcel->removal;
        delivery->gathered.bytes = 0;
    }
    delivery->gathered.bytes += parcel->rows.bytes->len;
    return TM_OK;
}

enum tm_status tm_delivery_submit(struct tm_run *run, struct tm_parcel *parcel, bool more,
                                  struct tm_error *error)
{
    struct tm_delivery *delivery = run->delivery;
    struct lane *lane = NULL;

    if (parcel->rows.rows > 0 && tm_run_gathers(run))
        TM_TRY(gather(delivery, parcel, error));
    if (parcel->rows.rows > 0)
        TM_TRY(choose_lane(delivery, parcel, &lane, error));
    tm_parcel_encode(parcel, run->stream->plan);
    if (!delivery->whole && parcel->items->len > 0) {
        parcel->intent.number = ++delivery->number;
        if (lane)
            parcel->batch_before = number_batch(lane, &parcel->intent);
        TM_TRY(tm_intent_store(run->db, parcel->intent.number, &parcel->intent, 1, parcel->edits,
                               error));
    }
    g_queue_push_tail(&delivery->flight, parcel);
    if (lane && (more || delivery->flight.length > 1))
        return hand_over(lane, parcel, error);
    if (lane)
        carry(lane, parcel);
    parcel->done = true;
    return TM_OK;
}

bool tm_delivery_met_conflict(const struct tm_run *run)
{
    return run->delivery && run->delivery->met_conflict;
}

int64_t tm_delivery_kept(const struct tm_run *run, const char **reason)
{
    *reason = run->delivery ? run->delivery->kept_reason : NULL;
    return run->delivery ? run->delivery->kept : 0;
}

enum tm_status tm_delivery_begin(struct tm_run *run, const char *clearing, bool clear_rejects,
                                 struct tm_error *error)
{
    struct tm_delivery *delivery = delivery_of(run);
    g_autoptr(GString) edits = g_string_new(NULL);

    TM_TRY(tm_delivery_drain(run, error));
    TM_TRY(tm_target_add_key(run, error));
    TM_TRY(tm_run_before_writing(run, error));
    delivery->intent = (struct tm_intent){.number = ++delivery->number};
    delivery->parts = 0;
    delivery->whole_set_aside = 0;
    delivery->whole = true;
    tm_position_set(&delivery->clearing, clearing);
    if (clear_rejects && run->position->rejected > 0) {
        tm_edits_add(edits, TM_EDIT_CLEAR_REJECTS, (struct tm_span){0}, (struct tm_span){0});
        TM_TRY(tm_intent_store(run->db, delivery->intent.number, NULL, ++delivery->parts, edits,
                               error));
    }

    const struct tm_writer writer = writer_of(&delivery->lanes[0]);

    const int64_t before = number_batch(&delivery->lanes[0], &delivery->intent);

    if (tm_write_begin(&writer, &delivery->intent, before, error) != TM_OK ||
        (clearing && tm_write_clear(&writer, clearing, error) != TM_OK))
        return failed_writing(&writer, error);
    return TM_OK;
}

enum tm_status tm_delivery_commit(struct tm_run *run, struct tm_intent outcome,
                                  struct tm_error *error)
{
    struct tm_delivery *delivery = run->delivery;
    const struct tm_writer writer = writer_of(&delivery->lanes[0]);

    TM_TRY(reap(delivery, 0, error));
    outcome.number = delivery->intent.number;
    outcome.whole_at_us = g_get_real_time();
    outcome.batch = delivery->intent.batch;
    outcome.counts = delivery->intent.counts;
    TM_TRY(tm_intent_store(run->db, outcome.number, &outcome, 0, NULL, error));
    if (tm_write_commit(&writer, error) != TM_OK)
        return failed_writing(&writer, error);
    delivery->whole = false;
    if (delivery->gathered.cursor->len > 0)
        tm_pass_advance(run, delivery->gathered.cursor);
    g_string_truncate(delivery->gathered.cursor, 0);
    tm_counts_add(&run->counts, &outcome.counts);
    return tm_intent_settle(run->db, outcome, true, run->position, error);
}
