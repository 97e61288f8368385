// SPDX-License-Identifier: MIT
/* Words status fields as Prometheus metrics. */
#include "daemon/web.h"
#include "lib/base/text.h"

static const struct metric {
    const char *name, *field, *help;
} metrics[] = {
    {"healthy", "healthy", "1 unless the stream is failing, stale or has rows set aside."},
    {"loaded", "loaded", "1 once the first load has ended."},
    {"lag_seconds", "lag_seconds",
     "Time since the start of the last poll that was fully delivered."},
    {"rows_read_total", "rows_read", "Rows read from the source."},
    {"rows_written_total", "rows_written", "Rows written to the target."},
    {"rows_deleted_total", "rows_deleted", "Rows deleted from the target, or marked."},
    {"rows_missed_total", "rows_missed_by_polls",
     "Changes that polls could not see and a sweep found."},
    {"zero_dates_total", "zero_dates", "All-zero dates written as NULL."},
    {"rows_rejected", "rejected", "Rows now set aside."},
    {"rows_left_source", "rows_left_source", "Rows in the target that have left the source."},
};

static const char *const states[] = {"loading", "idle", "running", "retrying", "paused", "stopped"};

static void add_header(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP tidemark_stream_%s %s\n# TYPE tidemark_stream_%s %s\n",
                           name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

/* Leaves the braces open. Prometheus keeps the label "job" for itself. */
static void add_name(GString *out, const char *name, const json_t *stream)
{
    static const char *const labels[][2] = {{"sync_job", "job"},
                                            {"source", "source"},
                                            {"table", "table"},
                                            {"target", "target"},
                                            {"target_table", "target_table"}};

    g_string_append_printf(out, "tidemark_stream_%s", name);
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        g_string_append_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i][0]);
        for (const char *at = tm_json_string(stream, labels[i][1]); *at; at++) {
            if (*at == '"' || *at == '\\' || *at == '\n')
                g_string_append_c(out, '\\');
            g_string_append_c(out, *at == '\n' ? 'n' : *at);
        }
        g_string_append_c(out, '"');
    }
}

void metrics_format(GString *out, const json_t *report)
{
    const json_t *streams = json_object_get(report, "streams");
    const json_t *stream;
    size_t index;

    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        add_header(out, metrics[i].name, metrics[i].help);
        json_array_foreach (streams, index, stream) {
            const json_t *value = json_object_get(stream, metrics[i].field);

            if (json_is_null(value))
                continue;
            add_name(out, metrics[i].name, stream);
            g_string_append_printf(out, "} %.15g\n",
                                   json_is_true(value) ? 1 : json_number_value(value));
        }
    }
    add_header(out, "state", "1 for the state that the stream is in.");
    json_array_foreach (streams, index, stream) {
        for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
            add_name(out, "state", stream);
            g_string_append_printf(out, ",state=\"%s\"} %d\n", states[i],
                                   g_str_equal(states[i], tm_json_string(stream, "state")));
        }
    }
}
