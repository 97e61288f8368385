// SPDX-License-Identifier: MIT
/* Reads URLs, and the accounts in option files. The client libraries could read those files too,
 * but would let them override the URL's TLS settings. */
#include "drivers/mysql/address.h"

#include <errno.h>
#include <unistd.h>

enum {
    DEFAULT_PORT = 3306,
    MAX_INCLUDE_DEPTH = 8,
};

static const char *const options[] = {"sslmode", "sslrootcert", "sslcert", "sslkey",
                                      "socket",  "option_file", NULL};

static const struct {
    const char *name;
    enum tm_mysql_tls tls;
} tls_modes[] = {
    {"disable", TM_MYSQL_TLS_DISABLE},     {"allow", TM_MYSQL_TLS_PREFER},
    {"prefer", TM_MYSQL_TLS_PREFER},       {"require", TM_MYSQL_TLS_REQUIRE},
    {"verify-ca", TM_MYSQL_TLS_VERIFY_CA}, {"verify-full", TM_MYSQL_TLS_VERIFY_FULL},
};

static char *path_option(const struct tm_endpoint *endpoint, const struct tm_url *url,
                         const char *name)
{
    const char *path = g_hash_table_lookup(url->options, name);
    g_autofree char *folder =
        g_canonicalize_filename(endpoint->folder ? endpoint->folder : ".", NULL);

    return path && *path ? g_canonicalize_filename(path, folder) : NULL;
}

static enum tm_status parse_tls(const struct tm_endpoint *endpoint,
                                struct tm_mysql_address *address, struct tm_error *error)
{
    const char *mode = g_hash_table_lookup(address->url.options, "sslmode");
    const bool system =
        g_strcmp0(g_hash_table_lookup(address->url.options, "sslrootcert"), "system") == 0;

    address->root_cert = system ? NULL : path_option(endpoint, &address->url, "sslrootcert");
    address->cert = path_option(endpoint, &address->url, "sslcert");
    address->key = path_option(endpoint, &address->url, "sslkey");
    if (!mode)
        mode = system ? "verify-full" : "prefer";
    for (size_t i = 0; i < G_N_ELEMENTS(tls_modes); i++) {
        if (!g_str_equal(mode, tls_modes[i].name))
            continue;
        address->tls = tls_modes[i].tls;
        if (address->tls == TM_MYSQL_TLS_REQUIRE && address->root_cert)
            address->tls = TM_MYSQL_TLS_VERIFY_CA;
        if (address->tls == TM_MYSQL_TLS_VERIFY_FULL || address->root_cert ||
            (address->tls != TM_MYSQL_TLS_VERIFY_CA && !system))
            return TM_OK;
        tm_fail(error, TM_FAILED, "sslmode=%s would trust any public certificate", mode);
        return tm_hint(error, "name the authority's file in sslrootcert, or use verify-full");
    }
    tm_fail(error, TM_FAILED, "the URL has an unknown sslmode \"%s\"", mode);
    return tm_hint(error, "use disable, allow, prefer, require, verify-ca or verify-full");
}

enum tm_status tm_mysql_address_parse(const struct tm_endpoint *endpoint,
                                      struct tm_mysql_address *address, struct tm_error *error)
{
    struct tm_url *url = &address->url;

    *address = (struct tm_mysql_address){0};
    TM_TRY(tm_url_parse(endpoint->url, options, url, error));
    if (!url->database) {
        tm_fail(error, TM_FAILED, "the URL names no database");
        return tm_hint(error, "write it as mysql://user@host/database");
    }
    if (url->port < 0)
        url->port = DEFAULT_PORT;
    if (url->port == 0)
        return tm_fail(error, TM_FAILED, "the URL's port is 0");
    if (endpoint->password) {
        g_free(url->password);
        url->password = g_strdup(endpoint->password);
    }
    address->option_file = path_option(endpoint, url, "option_file");
    address->socket = path_option(endpoint, url, "socket");
    if (address->socket)
        g_clear_pointer(&url->host, g_free);
    return parse_tls(endpoint, address, error);
}

void tm_mysql_address_clear(struct tm_mysql_address *address)
{
    tm_url_clear(&address->url);
    g_free(address->socket);
    g_free(address->option_file);
    g_free(address->root_cert);
    g_free(address->cert);
    g_free(address->key);
    *address = (struct tm_mysql_address){0};
}

char *tm_mysql_address_server(const struct tm_mysql_address *address)
{
    if (!address->url.host)
        return g_strdup(address->socket ? address->socket : "localhost");

    g_autofree char *host = g_ascii_strdown(address->url.host, -1);
    const bool loopback = g_str_equal(host, "localhost") || g_str_equal(host, "::1");

    return g_strdup_printf(strchr(host, ':') && !loopback ? "[%s]:%d" : "%s:%d",
                           loopback ? "127.0.0.1" : host, address->url.port);
}

struct account {
    char *user, *password;
};

/* A value ends at a comment, may be in quotes, and has a few backslash escapes. */
static char *option_value(char *text)
{
    static const char escapes[] = "btnrs\\\"'", meanings[] = "\b\t\n\r \\\"'";
    GString *value = g_string_new(NULL);
    const char *at = g_strchug(text);
    const char *quote = *at == '"' || *at == '\'' ? at++ : NULL;

    if (!quote) {
        text[strcspn(text, "#")] = '\0';
        g_strchomp(text);
    }
    for (; *at && !(quote && *at == *quote); at++) {
        const char *escape = *at == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;

        g_string_append_len(value, escape ? &meanings[escape - escapes] : at, 1);
        at += escape != NULL;
    }
    return g_string_free(value, FALSE);
}

static void read_setting(struct account *account, char *line)
{
    char *value = strchr(line, '=');

    if (!value)
        return;
    *value++ = '\0';
    g_strchomp(line);

    char **field = g_str_equal(line, "user")       ? &account->user
                   : g_str_equal(line, "password") ? &account->password
                                                   : NULL;

    if (field) {
        g_free(*field);
        *field = option_value(value);
    }
}

static void read_options(struct account *account, const char *path, int depth);

static void read_folder(struct account *account, const char *path, int depth)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    GList *files = NULL;

    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".cnf"))
            files = g_list_insert_sorted(files, g_build_filename(path, name, NULL),
                                         (GCompareFunc)strcmp);
    for (const GList *file = files; file; file = file->next)
        read_options(account, file->data, depth);
    g_list_free_full(files, g_free);
}

static void read_options(struct account *account, const char *path, int depth)
{
    g_autofree char *text = NULL;
    bool ours = false;

    if (depth > MAX_INCLUDE_DEPTH || !g_file_get_contents(path, &text, NULL, NULL))
        return;

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (size_t i = 0; lines[i]; i++) {
        char *line = g_strstrip(lines[i]);

        if (g_str_has_prefix(line, "!includedir"))
            read_folder(account, g_strchug(line + strlen("!includedir")), depth + 1);
        else if (g_str_has_prefix(line, "!include"))
            read_options(account, g_strchug(line + strlen("!include")), depth + 1);
        else if (*line == '[')
            ours = g_str_has_prefix(line, "[client]") || g_str_has_prefix(line, "[tidemark]");
        else if (ours)
            read_setting(account, line);
    }
}

enum tm_status tm_mysql_address_complete(struct tm_mysql_address *address, struct tm_error *error)
{
    struct tm_url *url = &address->url;
    struct account account = {0};

    if (url->user && url->password)
        return TM_OK;
    if (address->option_file) {
        if (access(address->option_file, R_OK) != 0) {
            tm_fail(error, TM_FAILED, "cannot read %s: %s", address->option_file,
                    g_strerror(errno));
            return tm_hint(error, "check option_file in the URL, and who may read that file");
        }
        read_options(&account, address->option_file, 0);
    } else {
        const char *home = g_getenv("HOME");
        g_autofree char *own = g_build_filename(home ? home : g_get_home_dir(), ".my.cnf", NULL);

        read_options(&account, "/etc/my.cnf", 0);
        read_options(&account, "/etc/mysql/my.cnf", 0);
        read_options(&account, own, 0);
    }
    if (!url->user)
        url->user = g_steal_pointer(&account.user);
    if (!url->password)
        url->password = g_steal_pointer(&account.password);
    g_free(account.user);
    g_free(account.password);
    return TM_OK;
}
