// SPDX-License-Identifier: MIT
/* Reports on a run with --once. */
#include "daemon/summary.h"

#include "lib/base/log.h"
#include "lib/base/text.h"

void summary_progress(const GPtrArray *members, struct meter *meter)
{
    int64_t rows = 0, total = 0;

    for (unsigned i = 0; i < members->len; i++) {
        const struct tm_stream *stream = tm_member_stream(members->pdata[i]);
        const int64_t done = stream ? stream->progress_rows : 0;

        rows += done;
        total += stream ? MAX(stream->progress_total, done) : 0;
    }
    meter_show(meter, rows, total > rows ? total : 0);
}

static const char *outcome_of(const json_t *status)
{
    const char *problem = tm_json_string(status, "problem");

    if (g_strcmp0(tm_json_string(status, "state"), "paused") == 0)
        return "paused";
    if (tm_json_string(status, "last_error"))
        return tm_json_string(status, "last_error");
    return problem && !g_str_equal(problem, "stale") ? problem : "ok";
}

enum exit_code summary_print(struct tm_fleet *fleet, const char *only)
{
    g_autoptr(GPtrArray) members = tm_fleet_select(fleet, NULL);
    json_auto_t *rows = json_array();
    enum exit_code code = EXIT_WELL;

    for (unsigned i = 0; i < members->len; i++) {
        json_auto_t *status = tm_fleet_status(fleet, members->pdata[i]);
        const char *outcome = outcome_of(status);
        struct tm_counts counts;

        if (!tm_fleet_counts(fleet, members->pdata[i], &counts))
            continue;
        if (!g_str_equal(outcome, "ok") && !g_str_equal(outcome, "paused"))
            code = EXIT_TROUBLE;
        json_array_append_new(
            rows, json_pack("{sO sI sI sI sO ss}", "stream", json_object_get(status, "stream"),
                            "rows_read", (json_int_t)counts.read, "rows_written",
                            (json_int_t)counts.written, "rows_deleted", (json_int_t)counts.deleted,
                            "rejected", json_object_get(status, "rejected"), "outcome", outcome));
    }
    if (json_array_size(rows) > 0) {
        display_table(written_headings, rows);
        return code;
    }
    if (only)
        tm_log(LOG_ERR, "no stream matches \"%s\"", only);
    else
        tm_log(LOG_WARNING,
               "nothing to do: no table matches, or every job is manual (name one with --only)");
    return only ? EXIT_USAGE : EXIT_WELL;
}
