// SPDX-License-Identifier: MIT
/* Reads a file for libconfig, which by itself wraps large numbers, and refuses a byte-order mark or
 * a last comma without saying why. Included files need the same care, so they are read here too. */
#include "lib/config/document.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (16 << 20)
#define MAX_DEPTH 10

struct reading {
    struct tm_document *document;
    GString *text;
    size_t comma; /* Where the last token is in `text`, if it is a comma; else 0. */
};

void tm_document_init(struct tm_document *document, const char *folder)
{
    config_init(&document->tree);
    document->places = g_ptr_array_new_with_free_func(g_free);
    document->folder = g_canonicalize_filename(folder, NULL);
}

void tm_document_clear(struct tm_document *document)
{
    config_destroy(&document->tree);
    g_ptr_array_unref(document->places);
    g_free(document->folder);
}

static const char *place_of_line(const struct tm_document *document, unsigned line)
{
    if (document->places->len == 0)
        return "command line";
    return document->places->pdata[CLAMP(line, 1, document->places->len) - 1];
}

const char *tm_document_place(const struct tm_document *document, const config_setting_t *setting)
{
    return place_of_line(document, config_setting_source_line(setting));
}

static enum tm_status load(const char *path, char **text, struct tm_error *error)
{
    g_autoptr(GError) cause = NULL;
    struct stat file;
    const char *end = NULL;
    size_t size = 0;

    if (stat(path, &file) != 0) {
        tm_fail(error, TM_FAILED, "cannot read %s: %s", path, g_strerror(errno));
        return tm_hint(error, "name the file with -c, or give a source and a target URL");
    }
    if (!S_ISREG(file.st_mode) || file.st_size > MAX_FILE_BYTES)
        return tm_fail(error, TM_FAILED, "%s is not an ordinary file of at most 16 MB", path);
    if (!g_file_get_contents(path, text, &size, &cause))
        return tm_fail(error, TM_FAILED, "%s", cause->message);
    if (!g_utf8_validate_len(*text, size, &end)) {
        unsigned line = 1;

        for (const char *at = *text; at < end; at++)
            line += *at == '\n';
        tm_fail(error, TM_FAILED, "%s:%u: the text is not UTF-8", path, line);
        return tm_hint(error, "save the file with the encoding UTF-8");
    }
    return TM_OK;
}

/* The end of the string or comment that starts here: NULL if it has none, `at` if there is none. */
static const char *skip_quoted(const char *at)
{
    if (*at == '#' || g_str_has_prefix(at, "//"))
        return strchrnul(at, '\n');
    if (g_str_has_prefix(at, "/*")) {
        at = strstr(at + 2, "*/");
        return at ? at + 2 : NULL;
    }
    if (*at != '"')
        return at;
    for (at++; *at && *at != '"'; at++)
        at += at[0] == '\\' && at[1];
    return *at ? at + 1 : NULL;
}

/* Copies one token that is not quoted, and returns its end, or NULL if it can be none. */
static const char *copy_token(struct reading *reading, const char *at)
{
    const gunichar c = g_utf8_get_char(at);
    const char *end = at;

    if (c != '\n' && (g_unichar_isspace(c) || c == 0xfeff)) {
        g_string_append_c(reading->text, ' ');
        return g_utf8_next_char(at);
    }
    if (c > 127 || c == '\'' || c == '@')
        return NULL;
    if (strchr(")]}", *at) && reading->comma > 0)
        reading->text->str[reading->comma] = ' ';
    if (c != '\n')
        reading->comma = c == ',' ? reading->text->len : 0;
    while (*end && (g_ascii_isalnum(*end) || strchr("_-+.*", *end)))
        end++;
    if (end == at) {
        g_string_append_c(reading->text, (char)(*at == '[' ? '(' : *at == ']' ? ')' : *at));
        return at + 1;
    }
    g_string_append_printf(reading->text, g_ascii_isalpha(*at) || *at == '_' ? "%.*s" : "\"%.*s\"",
                           (int)(end - at), at);
    return end;
}

static enum tm_status read_file(struct reading *reading, const char *path, unsigned depth,
                                struct tm_error *error);

static enum tm_status include(struct reading *reading, const char *path, const char **at,
                              unsigned depth, struct tm_error *error)
{
    const char *name = *at + strlen("@include");

    name += strspn(name, " \t");
    const char *end = *name == '"' ? skip_quoted(name) : NULL;

    if (!end)
        return tm_fail(error, TM_FAILED, "@include needs a file name in double quotes");
    *at = end;
    if (depth == MAX_DEPTH || reading->text->len > MAX_FILE_BYTES)
        return tm_fail(error, TM_FAILED, "files include each other too deeply");

    g_autofree char *relative = g_strndup(name + 1, (size_t)(*at - name) - 2);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *folder = g_canonicalize_filename(parent, NULL);
    g_autofree char *included = g_canonicalize_filename(relative, folder);

    g_string_append_c(reading->text, '\n');
    return read_file(reading, included, depth + 1, error);
}

static enum tm_status refuse(const char *path, unsigned line, const char *at,
                             struct tm_error *error)
{
    if (*at == '"' || *at == '/')
        return tm_fail(error, TM_FAILED, "%s:%u: this %s never ends", path, line,
                       *at == '"' ? "string" : "comment");
    tm_fail(error, TM_FAILED, "%s:%u: unexpected %.*s", path, line,
            (int)(g_utf8_next_char(at) - at), at);
    return tm_hint(error, "values stand in straight double quotes; keys and the names of "
                          "connections have only ASCII letters, digits, _ and -");
}

static enum tm_status read_file(struct reading *reading, const char *path, unsigned depth,
                                struct tm_error *error)
{
    GPtrArray *places = reading->document->places;
    g_autofree char *raw = NULL;
    unsigned line = 1;

    TM_TRY(load(path, &raw, error));

    g_autoptr(GString) text = g_string_new(raw);

    g_string_replace(text, "\r\n", "\n", 0);
    g_strdelimit(text->str, "\r", '\n');
    g_ptr_array_add(places, g_strdup_printf("%s:1", path));
    for (const char *at = text->str; *at;) {
        const char *end = skip_quoted(at);

        if (g_str_has_prefix(at, "@include")) {
            if (include(reading, path, &at, depth, error) != TM_OK)
                return depth == 0 ? tm_context(error, "%s:%u", path, line) : TM_FAILED;
            g_ptr_array_add(places, g_strdup_printf("%s:%u", path, line));
            continue;
        }
        if (end == at) {
            end = copy_token(reading, at);
        } else if (end) {
            reading->comma = *at == '"' ? 0 : reading->comma;
            g_string_append_len(reading->text, at, end - at);
        }
        if (!end)
            return refuse(path, line, at, error);
        for (; at < end; at++)
            if (*at == '\n')
                g_ptr_array_add(places, g_strdup_printf("%s:%u", path, ++line));
    }
    g_string_append_c(reading->text, '\n');
    return TM_OK;
}

enum tm_status tm_document_read(struct tm_document *document, const char *path,
                                struct tm_error *error)
{
    g_autoptr(GString) text = g_string_new(" ");

    TM_TRY(read_file(&(struct reading){document, text, 0}, path, 0, error));
    if (config_read_string(&document->tree, text->str))
        return TM_OK;
    tm_fail(error, TM_FAILED, "%s: %s",
            place_of_line(document, (unsigned)config_error_line(&document->tree)),
            config_error_text(&document->tree));
    return tm_hint(error, "write each setting once, as key = \"value\"; and look for a missing "
                          "quote, comma or bracket on this line or before it");
}
