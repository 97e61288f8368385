// SPDX-License-Identifier: MIT
/* Keeps receipts in a table of the target, one row for each stream, by single statements that can
 * all be repeated. A load is open while `pending`, the batch that it will be, is above `batch0`. */
#include "drivers/warehouse/receipts.h"

#include <inttypes.h>

#include "drivers/warehouse/statements.h"

enum {
    STREAM,
    OWNER,
    STAGE,
    STAGED_US,
    PENDING,
    BATCH,
    COLUMNS = BATCH + TM_LANES,
};

static const char *const names[COLUMNS] = {"stream", "owner",  "stage",  "staged_us", "pending",
                                           "batch0", "batch1", "batch2", "batch3"};

struct entry {
    bool exists;
    char owner[33];
    char stage[sizeof TM_STAGE_PREFIX + 32];
    int64_t numbers[COLUMNS];
};

/* Appends SQL in which @ stands for the table of receipts that is beside `table`, and names are in
 * double quotes. The arguments are numbers and hexadecimal names. */
G_GNUC_PRINTF(4, 5)
static void word(GString *out, const struct tm_dialect *dialect, const struct tm_relation *table,
                 const char *format, ...)
{
    const struct tm_relation receipts = {table->schema, (char *)"_tidemark_receipts", NULL};
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (const char *at = text; *at; at++) {
        if (*at == '@')
            tm_sql_relation(out, dialect, &receipts);
        else
            g_string_append_c(out, *at == '"' ? dialect->quote : *at);
    }
}

static enum tm_status create(struct tm_conn *conn, const struct tm_relation *beside,
                             struct tm_error *error)
{
    g_autoptr(tm_table) table =
        tm_table_new(&(struct tm_relation){beside->schema, (char *)"_tidemark_receipts", NULL});
    g_autoptr(GString) sql = g_string_new(NULL);

    for (size_t i = 0; i < COLUMNS; i++) {
        const struct tm_column like = {
            .engine = "", .kind = i <= STAGE ? TM_TEXT : TM_INT, .max = INT64_MAX};

        tm_table_add(table, names[i])->native = conn->driver->choose_type(conn, &like, 0);
    }
    conn->driver->ddl(conn, &(struct tm_ddl){TM_CREATE_TABLE, table, 0}, sql);
    return conn->driver->execute(conn, sql->str, NULL, error);
}

static bool is_name(const char *text, const char *prefix)
{
    return text && g_str_has_prefix(text, prefix) && strlen(text) == strlen(prefix) + 32 &&
           strspn(text + strlen(prefix), "0123456789abcdef") == 32;
}

/* What is stored decides which table is dropped, so only names of the right form are believed. */
static void take_entry(const json_t *row, struct entry *entry)
{
    const char *owner = json_string_value(json_array_get(row, OWNER));
    const char *stage = json_string_value(json_array_get(row, STAGE));

    entry->exists = true;
    g_strlcpy(entry->owner, is_name(owner, "") ? owner : "", sizeof entry->owner);
    g_strlcpy(entry->stage, is_name(stage, TM_STAGE_PREFIX) ? stage : "", sizeof entry->stage);
    for (size_t i = STAGED_US; i < COLUMNS; i++) {
        const char *digits = json_string_value(json_array_get(row, i));

        entry->numbers[i] = digits ? g_ascii_strtoll(digits, NULL, 10) : 0;
    }
}

static bool is_open(const struct entry *entry)
{
    return entry->numbers[PENDING] > entry->numbers[BATCH];
}

static enum tm_status moved(struct tm_error *error)
{
    return tm_fail(error, TM_FENCED, "another writer has moved the receipt");
}

/* A record is the row as a JSON array. */
static enum tm_status fetch_record(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                                   struct entry *entry, char **record, struct tm_error *error)
{
    *entry = (struct entry){0};
    TM_TRY(conn->service->fetch_record(conn, receipt, record, error));

    json_auto_t *row = *record ? json_loads(*record, 0, NULL) : NULL;

    if (row)
        take_entry(row, entry);
    return TM_OK;
}

static enum tm_status swap_record(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                                  const char *before, const struct entry *entry,
                                  struct tm_error *error)
{
    json_auto_t *row = json_pack("[sss]", receipt->stream, entry->owner, entry->stage);

    for (size_t i = STAGED_US; i < COLUMNS; i++)
        json_array_append_new(row, json_sprintf("%" PRId64, entry->numbers[i]));

    g_autofree char *after = json_dumps(row, 0);

    return conn->service->swap_record(conn, receipt, before, after, error);
}

/* Nothing but its conclusion changes the record of an open load, so a lost race does no harm. */
static enum tm_status conclude_record(struct tm_warehouse *conn, const char *stream,
                                      const struct tm_stage *stage, bool applied,
                                      struct tm_error *error)
{
    const struct tm_receipt receipt = {.table = &stage->relation, .stream = stream};
    g_autofree char *before = NULL;
    struct entry entry;

    TM_TRY(fetch_record(conn, &receipt, &entry, &before, error));
    if (!is_open(&entry) || !g_str_equal(entry.stage, stage->relation.name))
        return TM_OK;
    entry.numbers[BATCH] = entry.numbers[applied ? PENDING : BATCH];
    entry.numbers[PENDING] = 0;

    const enum tm_status status = swap_record(conn, &receipt, before, &entry, error);

    return status == TM_FENCED ? TM_OK : status;
}

static enum tm_status claim_record(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                                   struct tm_error *error)
{
    g_autofree char *before = NULL;
    struct entry entry;

    TM_TRY(fetch_record(conn, receipt, &entry, &before, error));
    if (is_open(&entry))
        return moved(error);
    memcpy(entry.owner, receipt->owner, sizeof entry.owner);
    for (unsigned lane = 0; lane < TM_LANES; lane++)
        entry.numbers[BATCH + lane] = MAX(entry.numbers[BATCH + lane], receipt->batch[lane]);
    return swap_record(conn, receipt, before, &entry, error);
}

static enum tm_status announce_record(struct tm_warehouse *conn, const struct tm_load *load,
                                      struct tm_error *error)
{
    const struct tm_receipt *receipt = &load->receipt;
    g_autofree char *before = NULL;
    struct entry entry;

    TM_TRY(fetch_record(conn, receipt, &entry, &before, error));
    if (is_open(&entry) || !g_str_equal(entry.owner, receipt->owner) ||
        entry.numbers[BATCH] != receipt->batch[0])
        return moved(error);
    g_strlcpy(entry.stage, load->stage.relation.name, sizeof entry.stage);
    entry.numbers[STAGED_US] = load->stage.made_us;
    entry.numbers[PENDING] = receipt->next;
    return swap_record(conn, receipt, before, &entry, error);
}

/* No index keeps two first claims at once from adding two rows. The lowest owner has the stream. */
static enum tm_status fetch(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                            struct entry *entry, struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    g_autofree char *record = NULL;

    if (conn->service->fetch_record)
        return fetch_record(conn, receipt, entry, &record, error);
    *entry = (struct entry){0};
    for (size_t i = 0; i < COLUMNS; i++)
        tm_sql_name(g_string_append(sql, i > 0 ? ", " : ""), conn->conn.dialect, names[i]);
    word(sql, conn->conn.dialect, receipt->table,
         " FROM @ WHERE \"stream\" = '%s' ORDER BY \"owner\" LIMIT 1", receipt->stream);
    TM_TRY(conn->service->query(conn, sql->str, error));
    for (;;) {
        json_auto_t *row = NULL;

        TM_TRY(conn->service->next_row(conn, &row, error));
        if (!row)
            return TM_OK;
        take_entry(row, entry);
    }
}

static enum tm_status fetch_or_create(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                                      struct entry *entry, struct tm_error *error)
{
    enum tm_status status = fetch(conn, receipt, entry, error);
    struct tm_error ignored;

    if (status != TM_MISSING)
        return status;
    status = create(&conn->conn, receipt->table, error);
    /* Another stream may have been quicker. */
    if (status != TM_OK && status != TM_RETRY && fetch(conn, receipt, entry, &ignored) == TM_OK)
        return TM_OK;
    return status;
}

enum tm_status tm_receipts_conclude(struct tm_warehouse *conn, const char *stream,
                                    const struct tm_stage *stage, bool applied,
                                    struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(NULL);

    if (conn->service->swap_record)
        return conclude_record(conn, stream, stage, applied, error);
    word(
        sql, conn->conn.dialect, &stage->relation,
        "UPDATE @ SET %s WHERE \"stream\" = '%s' AND \"stage\" = '%s' AND \"pending\" > \"batch0\"",
        applied ? "\"batch0\" = \"pending\"" : "\"pending\" = 0", stream, stage->relation.name);
    return conn->conn.driver->execute(&conn->conn, sql->str, NULL, error);
}

/* Where a load advances its own receipt, closing it here waits for that or else prevents it. */
static enum tm_status close_load(struct tm_warehouse *conn, const char *stream,
                                 const struct tm_stage *stage, struct tm_error *error)
{
    bool applied = false;

    if (conn->service->settle)
        TM_TRY(conn->service->settle(conn, stage, &applied, error));
    return tm_receipts_conclude(conn, stream, stage, applied, error);
}

static enum tm_status list_stages(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                                  GPtrArray *stages, struct tm_error *error)
{
    g_autofree char *start =
        g_strdup_printf(TM_STAGE_PREFIX "%.*s", TM_STAGE_STREAM_DIGITS, receipt->stream);
    const enum tm_status status = conn->service->list_stages(
        conn, &(struct tm_relation){receipt->table->schema, start, NULL}, stages, error);

    return status == TM_MISSING ? TM_OK : status;
}

/* Gives the entry once the last load has been closed and the stages removed. They are listed first,
 * so that none of them can belong to a load that is still open. */
static enum tm_status tidy(struct tm_warehouse *conn, const struct tm_receipt *receipt,
                           struct entry *entry, struct tm_error *error)
{
    g_autoptr(GPtrArray) stages = g_ptr_array_new_with_free_func(g_free);

    if (conn->service->list_stages)
        TM_TRY(list_stages(conn, receipt, stages, error));
    TM_TRY(fetch_or_create(conn, receipt, entry, error));

    struct tm_stage stage = {{receipt->table->schema, entry->stage, NULL},
                             entry->numbers[STAGED_US]};

    /* Settling may store something in a stage of which there was nothing. */
    if ((!conn->service->list_stages || is_open(entry)) &&
        !g_ptr_array_find_with_equal_func(stages, entry->stage, g_str_equal, NULL))
        g_ptr_array_add(stages, g_strdup(entry->stage));
    if (*entry->stage && is_open(entry)) {
        TM_TRY(close_load(conn, receipt->stream, &stage, error));
        TM_TRY(fetch(conn, receipt, entry, error));
    }
    for (unsigned i = 0; i < stages->len; i++)
        if (is_name(stage.relation.name = stages->pdata[i], TM_STAGE_PREFIX))
            TM_TRY(conn->service->drop_stage(conn, &stage, error));
    return TM_OK;
}

enum tm_status tm_warehouse_receipt_read(struct tm_conn *conn, struct tm_receipt *receipt,
                                         struct tm_error *error)
{
    struct entry entry;

    TM_TRY(tidy((struct tm_warehouse *)conn, receipt, &entry, error));
    memcpy(receipt->owner, entry.owner, sizeof receipt->owner);
    memcpy(receipt->batch, entry.numbers + BATCH, sizeof receipt->batch);
    return TM_OK;
}

static enum tm_status change(struct tm_conn *conn, const GString *sql, struct tm_error *error)
{
    int64_t affected = 0;

    TM_TRY(conn->driver->execute(conn, sql->str, &affected, error));
    return affected > 0 ? TM_OK : moved(error);
}

enum tm_status tm_warehouse_receipt_claim(struct tm_conn *conn, const struct tm_receipt *receipt,
                                          struct tm_error *error)
{
    const struct tm_dialect *dialect = conn->dialect;
    g_autoptr(GString) sql = g_string_new(NULL);
    struct entry entry;

    if (((struct tm_warehouse *)conn)->service->swap_record)
        return claim_record((struct tm_warehouse *)conn, receipt, error);
    TM_TRY(fetch((struct tm_warehouse *)conn, receipt, &entry, error));
    if (!entry.exists) {
        word(sql, dialect, receipt->table, "INSERT INTO @ SELECT '%s', '%s', '', 0, 0",
             receipt->stream, receipt->owner);
        for (unsigned lane = 0; lane < TM_LANES; lane++)
            g_string_append_printf(sql, ", %" PRId64, receipt->batch[lane]);
        word(sql, dialect, receipt->table,
             " FROM (SELECT COUNT(*) AS found FROM @ WHERE \"stream\" = '%s') AS s WHERE found = 0",
             receipt->stream);
        return change(conn, sql, error);
    }
    /* A claim that is held up on its way must not set a later batch back, nor hide an open load. */
    word(sql, dialect, receipt->table, "UPDATE @ SET \"owner\" = '%s'", receipt->owner);
    for (unsigned lane = 0; lane < TM_LANES; lane++)
        word(sql, dialect, receipt->table, ", \"batch%u\" = GREATEST(\"batch%u\", %" PRId64 ")",
             lane, lane, receipt->batch[lane]);
    word(sql, dialect, receipt->table, " WHERE \"stream\" = '%s' AND \"pending\" <= \"batch0\"",
         receipt->stream);
    return change(conn, sql, error);
}

enum tm_status tm_receipts_announce(struct tm_warehouse *conn, const struct tm_load *load,
                                    struct tm_error *error)
{
    const struct tm_receipt *receipt = &load->receipt;
    const char *stage = load->stage.relation.name;
    g_autoptr(GString) sql = g_string_new(NULL);

    if (conn->service->swap_record)
        return announce_record(conn, load, error);
    word(sql, load->dialect, receipt->table,
         "UPDATE @ SET \"stage\" = '%s', \"staged_us\" = %" PRId64 ", \"pending\" = %" PRId64 " "
         "WHERE \"stream\" = '%s' AND \"batch0\" = %" PRId64 " "
         "AND (\"pending\" <= \"batch0\" OR \"stage\" = '%s') "
         "AND '%s' = (SELECT MIN(\"owner\") FROM @ WHERE \"stream\" = '%s')",
         stage, load->stage.made_us, receipt->next, receipt->stream, receipt->batch[0], stage,
         receipt->owner, receipt->stream);
    return change(&conn->conn, sql, error);
}

/* The first statement takes the lock. It adds its step whatever it finds, so that a repetition
 * fails. */
void tm_load_advance(GString *out, const struct tm_load *load)
{
    const struct tm_receipt *receipt = &load->receipt;

    word(out, load->dialect, receipt->table,
         "UPDATE @ SET \"batch0\" = \"batch0\" + %" PRId64 " WHERE \"stream\" = '%s';\n"
         "SELECT CAST(SUBSTR('" TM_FENCED_MARK "0', 1 + LEAST(COUNT(*), 1) * %zu) AS BIGINT) "
         "FROM @ WHERE \"stream\" = '%s' AND \"stage\" = '%s' AND \"pending\" = \"batch0\";\n",
         receipt->next - receipt->batch[0], receipt->stream, strlen(TM_FENCED_MARK),
         receipt->stream, load->stage.relation.name);
}
