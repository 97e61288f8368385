// SPDX-License-Identifier: MIT
/* Tells which texts survive in a character set. Servers do not always warn when they put "?" or a
 * look-alike for a character, or cut a converted TEXT short. */
#include "drivers/mysql/charset.h"

#include "drivers/mysql/types.h"

enum {
    PLANE_SIZE = 0x10000,
};

static const struct tm_mysql_charset charsets[] = {
    {"utf8mb4", TM_MYSQL_ALL_UNICODE, 1, 4, true},  {"utf8mb3", TM_MYSQL_BASIC_PLANE, 1, 3, true},
    {"utf8", TM_MYSQL_BASIC_PLANE, 1, 3, true},     {"binary", TM_MYSQL_ALL_UNICODE, 1, 1, true},
    {"ascii", TM_MYSQL_ASCII, 1, 1, true},          {"latin1", TM_MYSQL_LATIN1, 1, 1, false},
    {"ucs2", TM_MYSQL_BASIC_PLANE, 2, 2, false},    {"utf16", TM_MYSQL_ALL_UNICODE, 2, 4, false},
    {"utf16le", TM_MYSQL_ALL_UNICODE, 2, 4, false}, {"utf32", TM_MYSQL_ALL_UNICODE, 4, 4, false},
    {"gb18030", TM_MYSQL_ALL_UNICODE, 1, 4, false}, {"big5", TM_MYSQL_LEGACY, 1, 2, false},
    {"cp932", TM_MYSQL_LEGACY, 1, 2, false},        {"euckr", TM_MYSQL_LEGACY, 1, 2, false},
    {"gb2312", TM_MYSQL_LEGACY, 1, 2, false},       {"gbk", TM_MYSQL_LEGACY, 1, 2, false},
    {"sjis", TM_MYSQL_LEGACY, 1, 2, false},         {"eucjpms", TM_MYSQL_LEGACY, 1, 3, false},
    {"ujis", TM_MYSQL_LEGACY, 1, 3, false},         {"", TM_MYSQL_LEGACY, 1, 1, false},
};

/* Entries are only ever put in front, so readers need no lock. */
static struct learnt {
    struct learnt *next;
    char name[32];
    bool keeps[PLANE_SIZE];
} * _Atomic all_learnt;

static bool is_named(const char *text, const char *name)
{
    const size_t size = strlen(name);

    return strncmp(text, name, size) == 0 && !g_ascii_isalnum(text[size]);
}

const struct tm_mysql_charset *tm_mysql_charset(const char *name)
{
    const struct tm_mysql_charset *charset = charsets;

    while (name && *charset->name && !is_named(name, charset->name))
        charset++;
    return charset;
}

static const struct learnt *find_learnt(const char *collation)
{
    const struct learnt *learnt = all_learnt;

    while (learnt && !is_named(collation, learnt->name))
        learnt = learnt->next;
    return learnt;
}

/* Sends a run of characters through the set and back, in UTF-16, where each takes two bytes. */
static enum tm_status learn_run(struct tm_mysql *my, struct learnt *learnt, size_t first,
                                size_t end, struct tm_error *error)
{
    g_autoptr(GPtrArray) results = tm_mysql_results_new();
    g_autoptr(GString) sql = g_string_new("SELECT CAST(CONVERT(CONVERT(_utf16 x'");

    for (size_t i = first; i < end; i++)
        g_string_append_printf(sql, "%04zx", g_unichar_validate((gunichar)i) ? i : 0);
    g_string_append_printf(sql, "' USING %s) USING utf16) AS BINARY)", learnt->name);
    TM_TRY(tm_mysql_run(my, sql->str, results, error));

    MYSQL_ROW row = mysql_fetch_row(results->pdata[0]);

    if (!row || mysql_fetch_lengths(results->pdata[0])[0] != 2 * (end - first))
        return tm_fail(error, TM_FAILED, "cannot tell which characters %s has", learnt->name);
    for (size_t i = first; i < end; i++) {
        const uint8_t *back = (const uint8_t *)row[0] + 2 * (i - first);

        learnt->keeps[i] = (size_t)(back[0] << 8 | back[1]) == i;
    }
    return TM_OK;
}

enum tm_status tm_mysql_charset_learn(struct tm_mysql *my, const char *collation,
                                      struct tm_error *error)
{
    if (tm_mysql_charset(collation)->repertoire != TM_MYSQL_LEGACY || find_learnt(collation))
        return TM_OK;

    g_autofree struct learnt *learnt = g_new0(struct learnt, 1);
    const size_t step = tm_mysql_room(my) / 8;

    g_snprintf(learnt->name, sizeof learnt->name, "%.*s", (int)strcspn(collation, "_"), collation);
    for (size_t first = 0; first < PLANE_SIZE; first += step)
        TM_TRY(learn_run(my, learnt, first, MIN(first + step, PLANE_SIZE), error));
    while (!atomic_compare_exchange_weak(&all_learnt, &learnt->next, learnt))
        continue;
    learnt = NULL;
    return TM_OK;
}

/* MySQL's latin1 is Windows-1252, with that page's five gaps standing for themselves. */
static bool in_latin1(gunichar character)
{
    static const char others[] =
        "€\xC2\x81‚ƒ„…†‡ˆ‰Š‹Œ\xC2\x8DŽ\xC2\x8F\xC2\x90‘’“”•–—˜™š›œ\xC2\x9DžŸ";

    return character < 0x80 || (character >= 0xA0 && character <= 0xFF) ||
           g_utf8_strchr(others, -1, character);
}

static bool keeps(enum tm_mysql_repertoire repertoire, const struct learnt *learnt,
                  gunichar character)
{
    if (repertoire == TM_MYSQL_ALL_UNICODE)
        return true;
    if (repertoire == TM_MYSQL_LATIN1 || repertoire == TM_MYSQL_ASCII)
        return character < 0x80 || (repertoire == TM_MYSQL_LATIN1 && in_latin1(character));
    return character < PLANE_SIZE && (!learnt || learnt->keeps[character]);
}

const char *tm_mysql_adapt_charset(const struct tm_column *column, struct tm_value *value,
                                   GString *scratch)
{
    const struct tm_mysql_charset *charset = tm_mysql_charset(column->detail);
    const struct learnt *learnt = find_learnt(column->detail);
    /* Exact for UTF-16 and UTF-32; for the others, the most that the text can take. */
    const gunichar first_long = charset->min_bytes > 1 ? PLANE_SIZE : 0x80;
    uint64_t bytes = 0;

    (void)scratch;
    for (const char *at = value->bytes; at < value->bytes + value->size;
         at = g_utf8_next_char(at)) {
        const gunichar character = (unsigned char)*at < 0x80 ? (gunichar)*at : g_utf8_get_char(at);

        if (!keeps(charset->repertoire, learnt, character))
            return "has a character that the column's character set lacks";
        bytes += character < first_long ? charset->min_bytes : charset->max_bytes;
    }
    if (tm_mysql_family(column) == TM_MYSQL_TEXT && column->max_chars > 0 &&
        bytes > column->max_chars * charset->min_bytes)
        return "is longer than the column";
    return NULL;
}
