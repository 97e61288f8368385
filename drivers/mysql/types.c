// SPDX-License-Identifier: MIT
/* Says what each of MySQL's types can hold. */
#include "drivers/mysql/types.h"

#include <float.h>

#include "lib/value/datetime.h"

enum {
    BINARY_COLLATION = 63,
    LONGEST_KEY_CHARS = 3072,
    LONGEST_VARCHAR = 16383,
};

static const struct tm_mysql_type types[] = {
    {"tinyint", TM_MYSQL_INTEGER, TM_INT, 1},
    {"smallint", TM_MYSQL_INTEGER, TM_INT, 2},
    {"mediumint", TM_MYSQL_INTEGER, TM_INT, 3},
    {"int", TM_MYSQL_INTEGER, TM_INT, 4},
    {"bigint", TM_MYSQL_INTEGER, TM_INT, 8},
    {"year", TM_MYSQL_YEAR, TM_INT, 1},
    {"bit", TM_MYSQL_BIT, TM_INT, 8},
    {"decimal", TM_MYSQL_DECIMAL, TM_DECIMAL, 30},
    {"float", TM_MYSQL_FLOAT, TM_FLOAT, 4},
    {"double", TM_MYSQL_FLOAT, TM_FLOAT, 8},
    {"date", TM_MYSQL_TEMPORAL, TM_DATE, 3},
    {"time", TM_MYSQL_TEMPORAL, TM_TIME, 6},
    {"datetime", TM_MYSQL_TEMPORAL, TM_TIMESTAMP, 8},
    {"timestamp", TM_MYSQL_TEMPORAL, TM_INSTANT, 7},
    {"char", TM_MYSQL_CHAR, TM_TEXT, 0},
    {"varchar", TM_MYSQL_VARCHAR, TM_TEXT, 0},
    {"tinytext", TM_MYSQL_TEXT, TM_TEXT, 0xFF},
    {"text", TM_MYSQL_TEXT, TM_TEXT, 0xFFFF},
    {"mediumtext", TM_MYSQL_TEXT, TM_TEXT, 0xFFFFFF},
    {"longtext", TM_MYSQL_TEXT, TM_TEXT, 0},
    {"binary", TM_MYSQL_BINARY, TM_BYTES, 0},
    {"varbinary", TM_MYSQL_VARBINARY, TM_BYTES, 0},
    {"tinyblob", TM_MYSQL_BLOB, TM_BYTES, 0xFF},
    {"blob", TM_MYSQL_BLOB, TM_BYTES, 0xFFFF},
    {"mediumblob", TM_MYSQL_BLOB, TM_BYTES, 0xFFFFFF},
    {"longblob", TM_MYSQL_BLOB, TM_BYTES, 0},
    {"enum", TM_MYSQL_ENUM, TM_TEXT, 2},
    {"set", TM_MYSQL_SET, TM_TEXT, 8},
    {"json", TM_MYSQL_JSON, TM_TEXT, 0},
    {"geometry", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"point", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"linestring", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"polygon", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"multipoint", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"multilinestring", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"multipolygon", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"geometrycollection", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"geomcollection", TM_MYSQL_GEOMETRY, TM_BYTES, 0},
    {"uuid", TM_MYSQL_PLUGIN, TM_UUID, 16},
    {"inet4", TM_MYSQL_PLUGIN, TM_TEXT, 4},
    {"inet6", TM_MYSQL_PLUGIN, TM_TEXT, 16},
    {"", TM_MYSQL_UNKNOWN, TM_BYTES, 0},
};

static bool starts_with_word(const char *text, const char *word)
{
    const size_t size = strlen(word);

    return g_ascii_strncasecmp(text, word, size) == 0 && !g_ascii_isalnum(text[size]);
}

struct tm_mysql_declared tm_mysql_declared(const char *text)
{
    struct tm_mysql_declared declared = {.type = types, .length = -1, .scale = -1};

    while (*declared.type->name && !starts_with_word(text, declared.type->name))
        declared.type++;

    char *at = (char *)text + strlen(declared.type->name);

    if (at[0] == '(' && g_ascii_isdigit(at[1])) {
        declared.length = (int32_t)strtol(at + 1, &at, 10);
        if (*at == ',')
            declared.scale = (int32_t)strtol(at + 1, &at, 10);
        at += *at == ')';
    }
    declared.is_unsigned = starts_with_word(at, " unsigned");
    return declared;
}

/* Numbers that may need all 64 bits are decimals. */
static void set_bits(struct tm_column *column, uint32_t bits, bool is_unsigned)
{
    if (is_unsigned && bits >= 64) {
        column->kind = TM_DECIMAL;
        column->precision = 20;
        column->flags |= TM_UNSIGNED;
    } else {
        column->max = (int64_t)(UINT64_MAX >> (64 - bits + !is_unsigned));
        column->min = is_unsigned ? 0 : -column->max - 1;
    }
}

static void set_time_range(const struct tm_mysql *my, struct tm_column *column)
{
    const int64_t first_day = tm_days_from_civil((struct tm_civil){1, 1, 1});
    const int64_t last_day = tm_days_from_civil((struct tm_civil){9999, 12, 31});
    const int64_t last_second = my->mariadb && my->version >= 110500 ? UINT32_MAX : INT32_MAX;

    if (column->kind == TM_TIME) {
        column->max = TM_SECOND_US * 839 * 3600 - (my->mariadb ? 1 : TM_SECOND_US);
        column->min = -column->max;
        return;
    }
    column->flags |= TM_ODD_DATES;
    if (column->kind == TM_INSTANT) {
        column->min = TM_SECOND_US - TM_EPOCH_US;
        column->max = (last_second + 1) * TM_SECOND_US - 1 - TM_EPOCH_US;
    } else {
        column->min = column->kind == TM_DATE ? first_day : first_day * TM_DAY_US;
        column->max = column->kind == TM_DATE ? last_day : (last_day + 1) * TM_DAY_US - 1;
    }
}

/* A literal finds its place again only in a character set that maps to Unicode one to one. */
static void set_text_limits(struct tm_column *column, const struct tm_mysql_declared *declared)
{
    const struct tm_mysql_charset *charset = tm_mysql_charset(column->detail);
    const enum tm_mysql_family family = declared->type->family;

    column->flags |= TM_HOLDS_NUL | (family == TM_MYSQL_CHAR ? TM_PADDED : 0);
    if (family != TM_MYSQL_TEXT)
        column->max_chars = (uint64_t)MAX(declared->length, 1);
    else if (charset->is_utf8)
        column->max_bytes = declared->type->size;
    else
        column->max_chars = declared->type->size / charset->min_bytes;
    if (family != TM_MYSQL_TEXT && column->detail && charset->repertoire != TM_MYSQL_LEGACY &&
        column->max_chars * charset->max_bytes <= LONGEST_KEY_CHARS)
        column->flags |= TM_PAGEABLE;
}

static void set_limits(const struct tm_mysql *my, struct tm_column *column,
                       const struct tm_mysql_declared *declared)
{
    const struct tm_mysql_type *type = declared->type;
    bool pageable = true;

    switch (type->family) {
    case TM_MYSQL_INTEGER:
        set_bits(column, type->size * 8, declared->is_unsigned);
        break;
    case TM_MYSQL_YEAR:
        column->min = 0;
        column->max = 2155;
        break;
    case TM_MYSQL_BIT:
        column->kind = declared->length > 1 ? TM_INT : TM_BOOL;
        set_bits(column, (uint32_t)CLAMP(declared->length, 1, 64), true);
        break;
    case TM_MYSQL_DECIMAL:
    case TM_MYSQL_FLOAT:
        column->precision = type->kind == TM_DECIMAL ? declared->length
                            : type->size == 4        ? FLT_MANT_DIG
                                                     : DBL_MANT_DIG;
        column->scale = MAX(declared->scale, 0);
        column->flags |= declared->is_unsigned ? TM_UNSIGNED : 0;
        /* FLOAT(m,d) is compared with a tolerance. */
        pageable = type->kind == TM_DECIMAL || declared->scale < 0;
        break;
    case TM_MYSQL_TEMPORAL:
        column->scale = MAX(declared->length, 0);
        set_time_range(my, column);
        break;
    case TM_MYSQL_CHAR:
    case TM_MYSQL_VARCHAR:
    case TM_MYSQL_TEXT:
        set_text_limits(column, declared);
        return;
    case TM_MYSQL_BINARY:
    case TM_MYSQL_VARBINARY:
        column->max_bytes = (uint64_t)MAX(declared->length, 1);
        pageable = column->max_bytes <= LONGEST_KEY_CHARS;
        break;
    case TM_MYSQL_BLOB:
        column->max_bytes = type->size;
        return;
    case TM_MYSQL_JSON:
        column->flags |= TM_JSON;
        return;
    case TM_MYSQL_PLUGIN:
        column->flags |= type->kind == TM_TEXT ? TM_OPAQUE : 0;
        column->max_chars = type->kind == TM_TEXT ? 45 : 0;
        break;
    default:
        return;
    }
    column->flags |= pageable ? TM_PAGEABLE : 0;
}

char *tm_mysql_collated(const char *type, const char *collation)
{
    if (!collation)
        return g_strdup(type);
    return g_strdup_printf("%s CHARACTER SET %.*s COLLATE %s", type, (int)strcspn(collation, "_"),
                           collation, collation);
}

void tm_mysql_set_type(const struct tm_mysql *my, struct tm_column *column, const char *type,
                       const char *collation)
{
    const struct tm_mysql_declared declared = tm_mysql_declared(type);
    /* MariaDB notes compression and old storage formats in a comment. */
    const char *comment = g_str_has_suffix(type, "*/") ? strstr(type, " /*") : NULL;
    g_autofree char *bare = comment ? g_strndup(type, (size_t)(comment - type)) : g_strdup(type);

    column->engine = my->conn.driver->name;
    column->code = declared.type->family;
    column->kind = column->code == TM_MYSQL_UNKNOWN && collation ? TM_TEXT : declared.type->kind;
    column->detail = g_strdup(collation);
    column->native = tm_mysql_collated(
        g_str_equal(bare, "geomcollection") ? "geometrycollection" : bare, collation);
    set_limits(my, column, &declared);
    tm_mysql_set_adapt(my, column, &declared);
}

bool tm_mysql_has_gaps(const struct tm_column *column)
{
    return column->detail && tm_mysql_charset(column->detail)->repertoire >= TM_MYSQL_ASCII;
}

bool tm_mysql_labels_in_doubt(const struct tm_column *column)
{
    const enum tm_mysql_family family = tm_mysql_family(column);

    return (family == TM_MYSQL_ENUM || family == TM_MYSQL_SET) &&
           (strchr(column->native, '?') || g_strcmp0(column->detail, "binary") == 0) &&
           tm_mysql_charset(column->detail)->repertoire == TM_MYSQL_ALL_UNICODE;
}

static const char *field_type_name(const MYSQL_FIELD *field)
{
    static const struct {
        enum enum_field_types type;
        const char *name;
    } names[] = {
        {MYSQL_TYPE_TINY, "tinyint"},      {MYSQL_TYPE_SHORT, "smallint"},
        {MYSQL_TYPE_INT24, "mediumint"},   {MYSQL_TYPE_LONG, "int"},
        {MYSQL_TYPE_LONGLONG, "bigint"},   {MYSQL_TYPE_YEAR, "year"},
        {MYSQL_TYPE_BIT, "bit"},           {MYSQL_TYPE_NEWDECIMAL, "decimal"},
        {MYSQL_TYPE_DECIMAL, "decimal"},   {MYSQL_TYPE_FLOAT, "float"},
        {MYSQL_TYPE_DOUBLE, "double"},     {MYSQL_TYPE_DATE, "date"},
        {MYSQL_TYPE_NEWDATE, "date"},      {MYSQL_TYPE_TIME, "time"},
        {MYSQL_TYPE_DATETIME, "datetime"}, {MYSQL_TYPE_TIMESTAMP, "timestamp"},
        {MYSQL_TYPE_JSON, "json"},         {MYSQL_TYPE_GEOMETRY, "geometry"},
        {MYSQL_TYPE_NULL, "longtext"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (names[i].type == field->type)
            return names[i].name;
    return field->charsetnr == BINARY_COLLATION && !(field->flags & (ENUM_FLAG | SET_FLAG))
               ? "longblob"
               : "longtext";
}

enum tm_kind tm_mysql_field_kind(const MYSQL_FIELD *field)
{
    return tm_mysql_declared(field_type_name(field)).type->kind;
}

/* A new string. A field's length is that of its longest text, in the bytes of utf8mb4. */
static char *field_type(const MYSQL_FIELD *field)
{
    const struct tm_mysql_type *type = tm_mysql_declared(field_type_name(field)).type;
    const bool is_unsigned = field->flags & UNSIGNED_FLAG;
    const unsigned long length = field->length / (type->kind == TM_TEXT ? 4 : 1);

    if (type->family == TM_MYSQL_INTEGER)
        return g_strconcat(type->name, is_unsigned ? " unsigned" : "", NULL);
    if (type->family == TM_MYSQL_BIT)
        return g_strdup_printf("bit(%lu)", length);
    if (type->family == TM_MYSQL_DECIMAL)
        return g_strdup_printf(
            "decimal(%lu,%u)",
            CLAMP(length - (field->decimals > 0) - !is_unsigned, MAX(field->decimals, 1), 65),
            field->decimals);
    if (type->family == TM_MYSQL_TEMPORAL && type->kind != TM_DATE)
        return g_strdup_printf("%s(%u)", type->name, MIN(field->decimals, 6));
    if ((type->family == TM_MYSQL_TEXT || type->family == TM_MYSQL_BLOB) && length > 0 &&
        length <= LONGEST_VARCHAR && !(field->flags & BLOB_FLAG))
        return g_strdup_printf("%s(%lu)", type->kind == TM_TEXT ? "varchar" : "varbinary", length);
    return g_strdup(type->name);
}

void tm_mysql_set_field(const struct tm_mysql *my, struct tm_column *column,
                        const MYSQL_FIELD *field)
{
    g_autofree char *type = field_type(field);

    tm_mysql_set_type(my, column, type, NULL);
}
