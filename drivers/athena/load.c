// SPDX-License-Identifier: MIT
/* Applies each load at most once, and finds out afterwards whether it was.
 *
 * A load is one statement, whose request token is its stage's name. Before it is sent, an order is
 * stored in the stage's folder: the request, and the table's Iceberg metadata as it then was. The
 * query's id is added once it is known. Whoever settles the stage later finds one of these:
 *
 *   no order      Nothing was sent, and a verdict stored in the order's place keeps it so.
 *   no id         A harmless query under the same token uses the token up. If Athena objects that
 * it is taken, the stored request is sent again, which only returns the id. an id         The query
 * is awaited. If it succeeded, that is the answer.
 *
 * A query can fail or be cancelled after its commit, and Athena forgets both tokens and ids. In
 * those cases nothing is running any more, and the table itself decides. */
#include "drivers/athena/athena.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define ORDER "order.json"
#define NOT_APPLIED "{\"applied\": false}"
#define HARMLESS "SELECT 1"
#define USER_ERROR 2

static json_t *make_order(const struct tm_athena *conn, const struct tm_load *load,
                          const char *metadata)
{
    const struct tm_relation *table = &load->table->relation;
    g_autofree char *results = tm_athena_stage_path(conn, &load->stage, "results/");
    g_autoptr(GString) statement = g_string_new(NULL);
    g_autoptr(GString) evidence = g_string_new(NULL);

    tm_athena_load_statement(statement, load);
    tm_athena_load_evidence(evidence, load);
    return json_pack("{so ss ss ss ss}", "request",
                     tm_athena_request(conn, statement->str, load->stage.relation.name, results),
                     "database", table->schema, "table", table->name, "metadata", metadata,
                     "evidence", evidence->str);
}

/* A verdict goes with the rest of its stage, but by then the receipt has moved on. */
static enum tm_status place_order(struct tm_athena *conn, const struct tm_load *load,
                                  const char *object, const char *order, struct tm_error *error)
{
    g_autofree char *receipt = NULL;

    TM_TRY(tm_s3_swap(conn, object, NULL, order, error));
    TM_TRY(tm_athena_fetch_record(&conn->base, &load->receipt, &receipt, error));
    if (receipt && strstr(receipt, load->stage.relation.name))
        return TM_OK;
    return tm_fail(error, TM_FENCED, "another Tidemark has called off the load");
}

/* Each load leaves small files and delete files, which slow every later query. */
static void compact(struct tm_athena *conn, const struct tm_load *load)
{
    const struct tm_relation *table = &load->table->relation;
    const unsigned every = conn->address.optimize_every;
    struct tm_error error;

    if (every == 0 || (load->receipt.next >> TM_BATCH_DRAWN_BITS) % every != 0)
        return;

    g_autofree char *name = tm_relation_show(table);
    g_autoptr(GString) sql = g_string_new("OPTIMIZE ");

    /* Athena documents this statement only with names that are not quoted. */
    if (g_regex_match_simple("^[a-z]\\w*\\.[a-z]\\w*\\z", name, G_REGEX_RAW, 0))
        g_string_append(sql, name);
    else
        tm_sql_relation(sql, load->dialect, table);
    g_string_append(sql, " REWRITE DATA USING BIN_PACK");
    if (tm_athena_execute(&conn->base.conn, sql->str, NULL, &error) != TM_OK) {
        tm_context(&error, "cannot compact the table");
        tm_hint(&error, "compact it in another way, and set optimize_every=0 in the URL");
        tm_log_error(LOG_WARNING, name, &error);
    }
}

enum tm_status tm_athena_apply(struct tm_warehouse *base, const struct tm_load *load,
                               struct tm_error *error)
{
    struct tm_athena *conn = tm_athena_of(base);
    g_autofree char *object = tm_athena_stage_path(conn, &load->stage, ORDER);
    g_autoptr(tm_table) table = NULL;
    g_autofree char *metadata = NULL;
    g_autofree char *id = NULL;
    json_auto_t *execution = NULL;

    TM_TRY(tm_athena_look(conn, &load->table->relation, &table, &metadata, error));

    json_auto_t *order = make_order(conn, load, metadata);
    g_autofree char *placed = json_dumps(order, 0);

    if (!placed)
        return tm_fail(error, TM_FAILED, "a name or condition is not valid UTF-8");
    TM_TRY(place_order(conn, load, object, placed, error));
    if (tm_athena_start(conn, json_object_get(order, "request"), &id, error) != TM_OK)
        return error->status = error->status == TM_CONFLICT ? TM_FENCED : error->status;
    json_object_set_new(order, "id", json_string(id));

    g_autofree char *started = json_dumps(order, 0);

    TM_TRY(tm_s3_swap(conn, object, placed, started, error));
    TM_TRY(tm_athena_await(conn, id, &execution, error));
    TM_TRY(tm_athena_judge(execution, error));
    compact(conn, load);
    return TM_OK;
}

/* Waits until the order's query is over, or can never start. Gives NULL if Athena knows of none. */
static enum tm_status await_order(struct tm_athena *conn, const json_t *order, json_t **execution,
                                  struct tm_error *error)
{
    json_t *request = json_object_get(order, "request");
    g_autofree char *id = g_strdup(tm_json_string(order, "id"));
    enum tm_status status = TM_OK;

    if (!id) {
        json_auto_t *probe = json_copy(request);

        json_object_set_new(probe, "QueryString", json_string(HARMLESS));
        status = tm_athena_start(conn, probe, &id, error);
    }
    if (status == TM_CONFLICT)
        status = tm_athena_start(conn, request, &id, error);
    TM_TRY(status);
    status = tm_athena_await(conn, id, execution, error);
    if (g_str_equal(tm_json_text_at(*execution, "Query"), HARMLESS))
        json_decref(g_steal_pointer(execution));
    return status == TM_MISSING ? TM_OK : status;
}

/* Gives a new string: the clause that selects a table's rows as of this metadata. The file lists
 * every snapshot, so it can be too large to parse in memory. */
static enum tm_status recall(struct tm_athena *conn, const char *metadata, char **clause,
                             struct tm_error *error)
{
    g_autoptr(GRegex) member =
        g_regex_new("\"current-snapshot-id\"\\s*:\\s*\\K\\d+", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    TM_AUTO_REPLY reply = {0};
    size_t size = 0;

    TM_TRY(tm_s3_get(conn, metadata, &reply, error));

    const char *text = g_bytes_get_data(reply.body, &size);

    if (size == 0 || !g_strstr_len(text, (ssize_t)size, "\"format-version\""))
        return tm_fail(error, TM_FAILED, "%s is not Iceberg's metadata as plain JSON", metadata);

    const bool has_snapshot = g_regex_match_full(member, text, (ssize_t)size, 0, 0, &match, NULL);
    g_autofree char *snapshot = has_snapshot ? g_match_info_fetch(match, 0) : NULL;

    *clause =
        snapshot ? g_strconcat("FOR VERSION AS OF ", snapshot, NULL) : g_strdup("WHERE false");
    return TM_OK;
}

static enum tm_status weigh_evidence(struct tm_athena *conn, const json_t *order, bool *applied,
                                     struct tm_error *error)
{
    g_autoptr(GString) sql = g_string_new(tm_json_text_at(order, "evidence"));
    g_autofree char *before = NULL;
    json_auto_t *row = NULL;
    json_auto_t *none = NULL;

    if (g_str_has_suffix(sql->str, TM_ATHENA_BEFORE "))")) {
        TM_TRY(recall(conn, tm_json_text_at(order, "metadata"), &before, error));
        g_string_replace(sql, TM_ATHENA_BEFORE, before, 0);
    }
    TM_TRY(tm_athena_query(&conn->base, sql->str, error));
    TM_TRY(tm_athena_next_row(&conn->base, &row, error));
    if (!row)
        return tm_fail(error, TM_RETRY, "Athena gives no row for a count");
    *applied = g_strcmp0(json_string_value(json_array_get(row, 0)), "true") == 0;
    return tm_athena_next_row(&conn->base, &none, error);
}

static enum tm_status ask_table(struct tm_athena *conn, const json_t *order, bool *applied,
                                struct tm_error *error)
{
    const struct tm_relation relation = {(char *)tm_json_text_at(order, "database"),
                                         (char *)tm_json_text_at(order, "table"), NULL};
    g_autoptr(tm_table) table = NULL;
    g_autofree char *metadata = NULL;
    const enum tm_status status = tm_athena_look(conn, &relation, &table, &metadata, error);

    if (status != TM_OK)
        return status == TM_MISSING ? TM_OK : status;
    if (g_str_equal(metadata, tm_json_text_at(order, "metadata")))
        return TM_OK;
    return weigh_evidence(conn, order, applied, error);
}

/* What made a statement fail, such as a dropped column, can make its evidence fail too. */
static bool was_refused(const json_t *execution)
{
    struct tm_error ignored;

    return g_str_equal(tm_json_text_at(execution, "Status.State"), "FAILED") &&
           tm_athena_judge(execution, &ignored) != TM_RETRY &&
           json_integer_value(tm_json_at(execution, "Status.AthenaError.ErrorCategory")) ==
               USER_ERROR;
}

static enum tm_status follow_order(struct tm_athena *conn, const char *object, const json_t *order,
                                   bool *applied, struct tm_error *error)
{
    json_auto_t *execution = NULL;

    TM_TRY(await_order(conn, order, &execution, error));
    if ((*applied = execution && tm_athena_judge(execution, error) == TM_OK))
        return TM_OK;

    const enum tm_status status = ask_table(conn, order, applied, error);

    if (status == TM_OK || status == TM_RETRY)
        return status;
    if (was_refused(execution))
        return TM_OK;
    error->status = TM_FAILED;
    tm_context(error, "cannot tell whether an earlier load reached the table");
    return tm_hint(error, "mend that; or look, and overwrite %s with {\"applied\": true} or false",
                   object);
}

enum tm_status tm_athena_settle(struct tm_warehouse *base, const struct tm_stage *stage,
                                bool *applied, struct tm_error *error)
{
    struct tm_athena *conn = tm_athena_of(base);
    g_autofree char *object = tm_athena_stage_path(conn, stage, ORDER);
    g_autofree char *text = NULL;
    const enum tm_status status = tm_s3_swap(conn, object, NULL, NOT_APPLIED, error);

    *applied = false;
    if (status != TM_FENCED)
        return status;
    TM_TRY(tm_s3_fetch(conn, object, &text, error));

    json_auto_t *order = json_loads(text ?: "", 0, NULL);

    if (json_is_object(json_object_get(order, "request")))
        return follow_order(conn, object, order, applied, error);
    *applied = tm_json_flag(order, "applied");
    if (json_is_boolean(json_object_get(order, "applied")))
        return TM_OK;
    return tm_fail(error, text ? TM_FAILED : TM_RETRY, "%s is neither an order nor a verdict",
                   object);
}
