// SPDX-License-Identifier: MIT
/* Writes a first configuration for two databases. */
#include <stdio.h>
#include <unistd.h>

#include "daemon/ctl/ctl.h"
#include "daemon/shared/survey.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/driver/url.h"

static void add_quoted(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
    g_string_append_c(out, '"');
}

/* The file may be saved anywhere, so a path is made absolute. */
static void add_connection(GString *out, const struct tm_connection *connection)
{
    g_autofree char *url = tm_url_without_password(connection->endpoint.url);
    const char *rest = strchr(url, ':') + 1;
    g_autofree char *lasting = *rest != '/' && connection->driver->names_files
                                   ? g_strdup_printf("%.*s%s/%s", (int)(rest - url), url,
                                                     connection->endpoint.folder, rest)
                                   : g_strdup(url);

    g_string_append_printf(out, "  %s = {\n    url = ", connection->name);
    add_quoted(out, lasting);
    g_string_append(out, ";\n");
    if (!g_str_equal(url, connection->endpoint.url)) {
        g_string_append_printf(out,
                               "    # The password is left out. Put it in a file and name that "
                               "here, or keep it where the\n"
                               "    # engine's own client would look (~/.pgpass, ~/.my.cnf).\n    "
                               "# password_file = \"%s.password\";\n",
                               connection->name);
        tm_log(LOG_WARNING, "the password of the %s is left out; see password_file in the output",
               connection->name);
    }
    g_string_append(out, "  };\n");
}

static void add_tables(GString *out, const json_t *tables)
{
    const json_t *table;
    size_t index;

    json_array_foreach (tables, index, table) {
        const char *key = tm_json_string(table, "key");
        const char *watermark = tm_json_string(table, "watermark");
        g_autofree char *line =
            g_strdup_printf("%s: %s%s; %s%s", tm_json_string(table, "table"),
                            key ? "key " : "no key, so it is replaced whole", key ? key : "",
                            watermark ? "watermark " : "no watermark, so it is compared whole",
                            watermark ? watermark : "");

        if (!g_str_equal(tm_json_string(table, "kind"), "table"))
            continue;
        tm_append_printable(g_string_append(out, "    #   "), line);
        g_string_append_c(out, '\n');
    }
}

static void write_config(GString *out, const struct tm_config *config, const json_t *tables,
                         const char *state_dir)
{
    g_string_append(out, "# Tidemark's configuration; tidemark.conf(5) lists every key.\n"
                         "# Try it with \"tidemarkctl -c FILE check\", and run it with \"tidemarkd "
                         "-c FILE\".\n\nstate_dir = ");
    add_quoted(out, state_dir);
    g_string_append(out, ";\n# http_listen = \"127.0.0.1:9466\";   # the status page, /metrics and "
                         "/healthz\n\nconnections = {\n");
    for (unsigned i = 0; i < config->connections->len; i++)
        add_connection(out, config->connections->pdata[i]);
    g_string_append(out, "};\n\njobs = (\n  {\n    name = \"sync\";\n    source = \"source\";\n    "
                         "# Every table, and those made later. At present:\n");
    add_tables(out, tables);
    g_string_append(out,
                    "    tables = [ \"*.*\" ];\n    # exclude = [ \"*_tmp\" ];\n    # interval = "
                    "\"10s\";\n    targets = (\n      {\n"
                    "        connection = \"target\";\n        # table = \"{schema}.{table}\";\n"
                    "        # deletes = \"delete\";   # also remove the rows that leave the "
                    "source\n      }\n    );\n  }\n);\n");
}

enum exit_code init_print(const json_t *request, const char *state_dir)
{
    const struct setup setup = {
        .state_dir = state_dir,
        .urls = {tm_json_string(request, "source"), tm_json_string(request, "target")}};
    g_autoptr(GString) out = g_string_new(NULL);
    json_auto_t *tables = json_array();
    struct tm_error error;
    g_autoptr(tm_config) config = setup_load(&setup, &error);

    if (!config) {
        tm_log_error(LOG_ERR, NULL, &error);
        return EXIT_USAGE;
    }

    struct tm_pool *pool = tm_pool_new(config, tm_config_connection(config, "source"));
    const enum tm_status status = survey_tables(pool, tables, &error);

    tm_pool_unref(pool);
    if (status != TM_OK) {
        tm_log_error(LOG_ERR, NULL, &error);
        return EXIT_TROUBLE;
    }
    write_config(out, config, tables,
                 !state_dir && geteuid() == 0 ? "/var/lib/tidemark" : config->state_dir);
    if (tm_json_flag(request, "json")) {
        json_auto_t *reply =
            json_pack("{s{so}}", "result", "configuration", tm_json_text(out->str));

        render_reply(request, reply);
    } else {
        fputs(out->str, stdout);
    }
    return EXIT_WELL;
}
