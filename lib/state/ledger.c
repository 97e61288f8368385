// SPDX-License-Identifier: MIT
/* Looks up entries, and stores and settles intents. */
#include "lib/state/ledger.h"

#include "lib/state/key.h"

G_STATIC_ASSERT(sizeof(struct tm_entry) == 20);

struct __attribute__((packed)) edit_head {
    uint8_t edit;
    uint32_t key_size, value_size;
};

struct __attribute__((packed)) part_key {
    uint64_t number;
    uint32_t part; /* 0 is the intent itself. Both are big-endian. */
};

bool tm_ledger_read(struct tm_db *db, struct tm_span *key, struct tm_span value,
                    struct tm_entry *entry)
{
    if (value.size < sizeof *entry) {
        tm_db_damaged(db);
        return false;
    }
    memcpy(entry, value.bytes, sizeof *entry);
    if (value.size > sizeof *entry)
        *key = (struct tm_span){value.bytes + sizeof *entry, value.size - sizeof *entry};
    return true;
}

bool tm_ledger_find(struct tm_db *db, struct tm_span key, struct tm_entry *entry)
{
    char room[TM_MAX_KEY];
    struct tm_span value;

    return tm_db_get(db, TM_SHELF_LEDGER, tm_key_shorten(key, room), &value) &&
           tm_ledger_read(db, &key, value, entry);
}

void tm_edits_add(GString *edits, enum tm_edit edit, struct tm_span key, struct tm_span value)
{
    const struct edit_head head = {(uint8_t)edit, (uint32_t)key.size, (uint32_t)value.size};

    tm_append(edits, &head, sizeof head);
    tm_append(edits, key.bytes, key.size);
    tm_append(edits, value.bytes, value.size);
}

static struct tm_span part_key(struct part_key *room, int64_t number, uint32_t part)
{
    *room = (struct part_key){GUINT64_TO_BE((uint64_t)number), GUINT32_TO_BE(part)};
    return (struct tm_span){(const char *)room, sizeof *room};
}

static void put_intent(struct tm_db *db, const struct tm_intent *intent)
{
    struct part_key room;

    tm_db_put(db, TM_SHELF_INTENTS, part_key(&room, intent->number, 0),
              (struct tm_span){(const char *)intent, sizeof *intent});
}

enum tm_status tm_intent_store(struct tm_db *db, int64_t number, const struct tm_intent *intent,
                               uint32_t part, const GString *edits, struct tm_error *error)
{
    struct part_key room;

    tm_db_begin(db, true);
    if (intent)
        put_intent(db, intent);
    if (edits)
        tm_db_put(db, TM_SHELF_INTENTS, part_key(&room, number, part), tm_span_of(edits));
    return tm_db_end(db, error);
}

void tm_intents_list(struct tm_db *db, GArray *intents)
{
    struct tm_span key = {0}, value;

    for (bool more = tm_db_after(db, TM_SHELF_INTENTS, &key, &value); more;
         more = tm_db_next(db, TM_SHELF_INTENTS, &key, &value)) {
        if (key.size != sizeof(struct part_key))
            tm_db_damaged(db);
        else if (((const struct part_key *)key.bytes)->part == 0 &&
                 value.size == sizeof(struct tm_intent))
            g_array_append_vals(intents, value.bytes, 1);
    }
}

static struct tm_span key_of(const struct edit_head *head)
{
    return (struct tm_span){(const char *)(head + 1), head->key_size};
}

/* By key, so that each page is written once; the edits of one key keep their order. */
static int order_edits(const void *a, const void *b)
{
    const struct edit_head *x = *(const struct edit_head *const *)a;
    const struct edit_head *y = *(const struct edit_head *const *)b;
    const int order = tm_span_compare(key_of(x), key_of(y));

    return order != 0 ? order : (x > y) - (x < y);
}

static bool index_edits(const GString *part, GPtrArray *edits)
{
    const struct edit_head *last = NULL;
    bool sorted = true;
    size_t at = 0;

    g_ptr_array_set_size(edits, 0);
    while (at + sizeof *last <= part->len) {
        const struct edit_head *head = (const void *)(part->str + at);

        at += sizeof *head + (size_t)head->key_size + head->value_size;
        sorted = sorted && (!last || at > part->len || order_edits(&last, &head) < 0);
        g_ptr_array_add(edits, (void *)(last = head));
    }
    if (at == part->len && !sorted)
        g_ptr_array_sort(edits, order_edits);
    return at == part->len;
}

struct settling {
    struct tm_db *db;
    struct tm_position *position;
    bool certain;
};

static void put_entry(const struct settling *settling, struct tm_span key, struct tm_entry entry)
{
    char room[TM_MAX_KEY];

    settling->position->next_ordinal =
        MAX(settling->position->next_ordinal, (int64_t)entry.ordinal + 1);
    if (key.size < TM_MAX_KEY) {
        tm_db_put(settling->db, TM_SHELF_LEDGER, key,
                  (struct tm_span){(const char *)&entry, sizeof entry});
        return;
    }

    g_autoptr(GString) value = g_string_new_len((const char *)&entry, sizeof entry);

    tm_append(value, key.bytes, key.size);
    tm_db_put(settling->db, TM_SHELF_LEDGER, tm_key_shorten(key, room), tm_span_of(value));
}

static void edit_entry(const struct settling *settling, enum tm_edit edit, struct tm_span key,
                       struct tm_span value)
{
    struct tm_entry entry = {0}, old = {0};
    char room[TM_MAX_KEY];

    if (edit == TM_EDIT_FORGET && settling->certain) {
        tm_db_delete(settling->db, TM_SHELF_LEDGER, tm_key_shorten(key, room));
        return;
    }
    if (edit == TM_EDIT_FORGET ? !tm_ledger_find(settling->db, key, &entry)
                               : !tm_ledger_read(settling->db, &key, value, &entry))
        return;
    if (edit == TM_EDIT_COUNT) {
        if (tm_ledger_find(settling->db, key, &old))
            entry.ordinal = old.ordinal;
        entry.count_before = old.slice == entry.slice ? old.count_before : old.count;
        entry.count = old.count + 1;
    } else if (!settling->certain) {
        /* The target may hold either version, so no version may count as delivered. */
        entry.digest = 0;
        entry.flags &= TM_WRITTEN | TM_REJECTED;
    }
    put_entry(settling, key, entry);
}

static void apply(const struct settling *settling, const struct edit_head *head)
{
    const struct tm_span key = key_of(head);
    const struct tm_span value = {key.bytes + key.size, head->value_size};
    char room[TM_MAX_KEY];

    if (head->edit == TM_EDIT_CLEAR_REJECTS) {
        tm_db_empty(settling->db, TM_SHELF_REJECTS);
        tm_db_empty(settling->db, TM_SHELF_WAITING);
    } else if (head->edit <= TM_EDIT_FORGET) {
        edit_entry(settling, head->edit, key, value);
    } else {
        const struct tm_span stored = tm_key_shorten(key, room);

        tm_db_delete(settling->db, TM_SHELF_REJECTS, stored);
        tm_db_delete(settling->db, TM_SHELF_WAITING, stored);
        if (head->edit != TM_EDIT_UNREJECT)
            tm_db_put(settling->db,
                      head->edit == TM_EDIT_WAIT ? TM_SHELF_WAITING : TM_SHELF_REJECTS, stored,
                      value);
    }
}

static void conclude(const struct tm_intent *intent, bool certain, struct tm_position *position)
{
    if (!certain)
        return;
    if (intent->lane >= 0 && intent->lane < TM_LANES)
        position->batch[intent->lane] = intent->batch;
    tm_counts_add(&position->counts, &intent->counts);
    if (intent->fulfils_request)
        tm_position_set(&position->requested, NULL);
    if (intent->whole_rows >= 0) {
        position->whole_digest = intent->whole_digest;
        position->whole_rows = intent->whole_rows;
        position->loaded = true;
        position->confirmed = false;
    }
}

static bool load_part(struct tm_db *db, int64_t number, struct part_key *found, GString *part)
{
    struct part_key head;
    struct tm_span key = part_key(&head, number, 0), value;

    if (!tm_db_after(db, TM_SHELF_INTENTS, &key, &value) || key.size != sizeof head ||
        memcmp(key.bytes, &head, sizeof head.number) != 0)
        return false;
    memcpy(found, key.bytes, sizeof *found);
    tm_append(g_string_truncate(part, 0), value.bytes, value.size);
    return true;
}

enum tm_status tm_intent_settle(struct tm_db *db, struct tm_intent intent, bool certain,
                                struct tm_position *position, struct tm_error *error)
{
    const struct settling settling = {db, position, certain};
    g_autoptr(GString) part = g_string_new(NULL);
    g_autoptr(GPtrArray) edits = g_ptr_array_new();
    struct part_key key;

    tm_db_begin(db, true);
    while (load_part(db, intent.number, &key, part)) {
        if (!index_edits(part, edits)) {
            tm_db_damaged(db);
            break;
        }
        while (intent.edits_done < edits->len) {
            apply(&settling, edits->pdata[intent.edits_done++]);
            if (tm_db_is_full(db)) {
                put_intent(db, &intent);
                tm_position_store(db, position);
                TM_TRY(tm_db_end(db, error));
                tm_db_begin(db, true);
            }
        }
        intent.edits_done = 0;
        tm_db_delete(db, TM_SHELF_INTENTS, (struct tm_span){(const char *)&key, sizeof key});
    }
    tm_db_delete(db, TM_SHELF_INTENTS, part_key(&key, intent.number, 0));
    conclude(&intent, certain, position);
    tm_position_store(db, position);
    return tm_db_end(db, error);
}
