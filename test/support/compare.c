// SPDX-License-Identifier: MIT
/* Fetches values as the hexadecimal of their text, and brings each to one spelling. */
#include "test/support/compare.h"

#include "test/support/internal.h"

enum form {
    AS_TEXT,
    AS_PADDED,
    AS_NUMBER,
    AS_FLOAT,
    AS_TIME,
    AS_BYTES,
    AS_JSON,
};

static const char *const type_patterns[] = {
    [AS_PADDED] = "^character\\(",
    [AS_NUMBER] = "^(\\w*int(eger)?\\b|numeric|decimal|bool|year)[^[]*$",
    [AS_FLOAT] = "^(real|float|double)[^[]*$",
    [AS_TIME] = "^(date|time)[^[]*$",
    [AS_BYTES] = "^(bytea|\\w*blob|\\w*binary)[^[]*$",
    [AS_JSON] = "^jsonb?$",
};

/* "@" stands for the column, or for the table's name as a literal. */
static const struct {
    const char *tables, *columns, *types;
    const char *text, *number, *real, *bytes;
} sql[ENGINES] = {
    [POSTGRES] =
        {
            "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
            "SELECT attname FROM pg_attribute WHERE attrelid = quote_ident(@)::regclass"
            " AND attnum > 0 ORDER BY attnum",
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = quote_ident(@)::regclass AND attnum > 0 ORDER BY attnum",
            .text = "encode(convert_to(concat(@), 'UTF8'), 'hex')",
            .real = "encode(convert_to(@::float8::text, 'UTF8'), 'hex')",
            .bytes = "encode(@, 'hex')",
        },
    [MYSQL] =
        {
            "SELECT table_name AS name FROM information_schema.tables"
            " WHERE table_schema = database()",
            "SELECT column_name FROM information_schema.columns"
            " WHERE table_schema = database() AND table_name = @ ORDER BY ordinal_position",
            "SELECT column_type FROM information_schema.columns"
            " WHERE table_schema = database() AND table_name = @ ORDER BY ordinal_position",
            .text = "hex(CAST(@ AS char CHARACTER SET utf8mb4))",
            /* MySQL's own conversion to text drops digits where the exponent is long. */
            .real = "if(@ IS NULL, NULL, hex(json_extract(json_array(@ * 1e0), '$[0]')))",
            .bytes = "hex(@)",
        },
    [SQLITE] =
        {
            "SELECT name FROM sqlite_schema WHERE type = 'table'",
            "SELECT name FROM pragma_table_info(@)",
            "SELECT type || ' ' FROM pragma_table_info(@)",
            .text = "hex(@)",
            .number = "hex(iif(typeof(@) = 'real', '~' || quote(@), @))",
            .real = "hex(iif(typeof(@) = 'real', quote(@), @))",
            .bytes = "hex(@)",
        },
};

static const char *replaced(const char *text, const char *part, const char *by)
{
    GString *result = g_string_new(text);

    g_string_replace(result, part, by, 0);
    return test_own(g_string_free(result, FALSE), g_free);
}

const char *quoted(const char *name)
{
    return format("\"%s\"", replaced(name, "\"", "\"\""));
}

/* Under AddressSanitizer, g_strsplit() would measure the whole text for each line. */
static char **lines_of(const char *text)
{
    return test_own(g_strsplit_set(text, "\n", -1), (GDestroyNotify)g_strfreev);
}

static char **about_table(struct db *db, const char *query, const char *table)
{
    const char *name = db->engine == MYSQL ? replaced(table, "\\", "\\\\") : table;

    return lines_of(
        db_query(db, "%s", replaced(query, "@", format("'%s'", replaced(name, "'", "''")))));
}

char **db_tables(struct db *db)
{
    return lines_of(db_query(db,
                             "SELECT name FROM (%s) AS t WHERE substr(name, 1, 9) <> '_tidemark'",
                             sql[db->engine].tables));
}

char **db_columns(struct db *db, const char *table)
{
    return about_table(db, sql[db->engine].columns, table);
}

static enum form form_of(const char *type)
{
    for (enum form form = AS_PADDED; form <= AS_JSON; form++)
        if (g_regex_match_simple(type_patterns[form], type, G_REGEX_CASELESS, 0))
            return form;
    return AS_TEXT;
}

static const char *item_for(enum engine engine, enum form form, const char *column)
{
    const char *special = form == AS_NUMBER  ? sql[engine].number
                          : form == AS_FLOAT ? sql[engine].real
                          : form == AS_BYTES ? sql[engine].bytes
                                             : NULL;

    return replaced(format("CASE WHEN @ IS NOT NULL THEN %s END", special ?: sql[engine].text), "@",
                    quoted(column));
}

/* The fewest digits that read back as the same float. */
static void shorten(GString *value, const char *text)
{
    const double real = g_ascii_strtod(text, NULL);

    for (int digits = 0; digits < 17; digits++) {
        g_string_printf(value, "%.*e", digits, real);
        if (g_ascii_strtod(value->str, NULL) == real)
            return;
    }
}

/* Leaves significant digits and, unless it is 0, a power of ten. "~" marks a float. */
static void spell_number(GString *value)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    long power = 0;
    bool fraction = false;

    if (value->str[0] == '~')
        shorten(value, value->str + 1);
    if (g_str_equal(value->str, "t") || g_str_equal(value->str, "f"))
        g_string_assign(value, value->str[0] == 't' ? "1" : "0");
    if (value->len == 0 || strspn(value->str, "0123456789+-.e") != value->len)
        return;

    const bool negative = value->str[0] == '-';
    const char *at = value->str + negative;

    for (; *at && *at != 'e'; at++) {
        power -= fraction;
        fraction |= *at == '.';
        if (*at != '.' && (*at != '0' || digits->len > 0))
            g_string_append_c(digits, *at);
    }
    power += *at ? strtol(at + 1, NULL, 10) : 0;
    for (; digits->len > 0 && digits->str[digits->len - 1] == '0'; power++)
        g_string_truncate(digits, digits->len - 1);
    for (; power > 0 && power < 20; power--)
        g_string_append_c(digits, '0');
    if (digits->len == 0 || digits->str[0] == '0')
        g_string_assign(value, "0");
    else
        g_string_printf(value, power ? "%s%se%ld" : "%s%s", negative ? "-" : "", digits->str,
                        power);
}

static void spell_float(GString *value)
{
    char *end = NULL;
    const double real = g_ascii_strtod(value->str, &end);

    if (value->len > 0 && *end == '\0')
        g_string_printf(value, "%.17g", real);
}

static void spell_time(GString *value)
{
    static const char *const rules[][2] = {
        {"(?<=\\d)T", " "},
        {"(:\\d\\d(\\.\\d+)?)(\\+00(:00)?|Z)( BC)?$", "\\1\\5"},
        {"(\\.\\d*[1-9])0+\\b|\\.0+\\b", "\\1"},
        {" 00:00:00(?!\\.)", ""},
        {"^0000-00-00$", "NULL"},
    };
    static GRegex *patterns[G_N_ELEMENTS(rules)];

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (!patterns[i])
            patterns[i] = g_regex_new(rules[i][0], G_REGEX_RAW, 0, NULL);

        g_autofree char *next =
            g_regex_replace(patterns[i], value->str, -1, 0, rules[i][1], 0, NULL);

        g_string_assign(value, next);
    }
}

static void spell_json(GString *value)
{
    json_auto_t *document = json_loadb(value->str, value->len, JSON_DECODE_ANY, NULL);
    g_autofree char *text = json_dumps(document, JSON_ENCODE_ANY | JSON_SORT_KEYS);

    if (text)
        g_string_assign(value, text);
}

static void append_text(GString *line, const GString *value)
{
    g_string_append_c(line, '\'');
    for (const unsigned char *at = (unsigned char *)value->str;
         at < (unsigned char *)value->str + value->len; at++) {
        if (*at < ' ' || *at == '|' || *at == '\\')
            g_string_append_printf(line, "\\%03o", *at);
        else
            g_string_append_c(line, (char)*at);
    }
    g_string_append_c(line, '\'');
}

static void append_value(GString *line, const char *hex, enum form form)
{
    static void (*const spell[])(GString *) = {
        [AS_NUMBER] = spell_number,
        [AS_FLOAT] = spell_float,
        [AS_TIME] = spell_time,
        [AS_JSON] = spell_json,
    };
    g_autoptr(GString) value = g_string_new(NULL);

    if (g_str_equal(hex, "NULL") || form == AS_BYTES) {
        g_autofree char *upper = g_ascii_strup(hex, -1);

        g_string_append(line, upper);
        return;
    }
    for (; hex[0] && hex[1]; hex += 2)
        g_string_append_c(value,
                          (char)(g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1])));
    while (form == AS_PADDED && value->len > 0 && value->str[value->len - 1] == ' ')
        g_string_truncate(value, value->len - 1);
    if (!spell[form]) {
        append_text(line, value);
        return;
    }
    spell[form](value);
    g_string_append(line, value->str);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char **db_rows(struct db *db, const char *table, struct db *model, const char *model_table)
{
    char **types = about_table(model, sql[model->engine].types, model_table);
    char **columns = db_columns(db, table);
    const guint width = g_strv_length(types);
    g_autofree enum form *forms = g_new(enum form, width);
    const char *items = "";

    require(width > 0 && g_strv_length(columns) == width, "%s has %u columns, not %u", table,
            g_strv_length(columns), width);
    for (guint i = 0; i < width; i++) {
        forms[i] = form_of(types[i]);
        items = format("%s, %s", items, item_for(db->engine, forms[i], columns[i]));
    }

    /* The constant keeps a row of one empty value from looking like no row. */
    char **rows = lines_of(db_query(db, "SELECT 0%s FROM %s", items, quoted(table)));

    for (char **row = rows; *row; row++) {
        g_auto(GStrv) cells = g_strsplit(*row, "|", -1);
        GString *line = g_string_new(NULL);

        for (guint i = 0; i < width; i++)
            append_value(g_string_append(line, i > 0 ? "|" : ""), cells[i + 1], forms[i]);
        g_free(*row);
        *row = g_string_free(line, FALSE);
    }
    qsort(rows, g_strv_length(rows), sizeof *rows, by_text);
    return rows;
}

void assert_same_table(struct db *source, struct db *target, const char *table)
{
    char **wanted = db_rows(source, table, source, table);

    for (char **found = db_rows(target, table, source, table); *wanted || *found; wanted++, found++)
        require(g_strcmp0(*wanted, *found) == 0, "%s differs\nsource: %.1500s\ntarget: %.1500s",
                table, *wanted ?: "(no row)", *found ?: "(no row)");
}
