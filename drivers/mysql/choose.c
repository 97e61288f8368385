// SPDX-License-Identifier: MIT
/* Chooses the types of created columns. ddl.c then fits them within the limits of a whole row. */
#include <float.h>
#include <inttypes.h>

#include "drivers/mysql/operations.h"
#include "drivers/mysql/types.h"

enum {
    MAX_KEY_BYTES = 3072,
    MAX_KEY_CHARS = MAX_KEY_BYTES / 4,
    MAX_VARCHAR = 16383,
    MAX_DIGITS = 65,
    MAX_SCALE = 30,
};

/* If the list cannot be had, the connection is lost, and the statement that follows says so. */
static bool has_collation(struct tm_mysql *my, const char *name)
{
    if (!my->collations) {
        g_autoptr(GPtrArray) results = tm_mysql_results_new();
        struct tm_error ignored;

        if (tm_mysql_run(my, "SHOW COLLATION", results, &ignored) != TM_OK)
            return false;
        my->collations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        for (MYSQL_ROW row; (row = mysql_fetch_row(results->pdata[0]));)
            g_hash_table_add(my->collations, g_strdup(row[0]));
    }
    return g_hash_table_contains(my->collations, name);
}

/* Whether this server, which may be of the other make, has the type of a MySQL column. */
static bool can_keep(struct tm_mysql *my, const struct tm_column *source, bool in_key)
{
    if (!g_str_equal(source->engine, my->conn.driver->name) || (source->flags & TM_JSON) ||
        tm_mysql_labels_in_doubt(source))
        return false;
    switch (tm_mysql_family(source)) {
    case TM_MYSQL_DECIMAL:
        return my->mariadb || source->scale <= MAX_SCALE;
    case TM_MYSQL_PLUGIN:
        return my->mariadb && my->version >= 101000;
    case TM_MYSQL_UNKNOWN:
        return false;
    case TM_MYSQL_TEXT:
    case TM_MYSQL_BLOB:
    case TM_MYSQL_GEOMETRY:
        if (in_key)
            return false;
        break;
    case TM_MYSQL_CHAR:
    case TM_MYSQL_VARCHAR:
        /* A key gets another collation, unless only its own character set lets it fit an index. */
        if (in_key &&
            (source->max_chars <= MAX_KEY_CHARS ||
             source->max_chars * tm_mysql_charset(source->detail)->max_bytes > MAX_KEY_BYTES))
            return false;
        break;
    default:
        break;
    }
    return !source->detail || has_collation(my, source->detail);
}

static uint64_t within(uint64_t limit, uint64_t most)
{
    return limit > 0 ? MIN(limit, most) : most;
}

/* Plain utf8mb4_bin would take "a" and "a " for one key. */
static char *text_type(const struct tm_mysql *my, uint64_t chars, bool in_key)
{
    if (in_key) {
        g_autofree char *type =
            g_strdup_printf("varchar(%" PRIu64 ")", within(chars, MAX_KEY_CHARS));

        return tm_mysql_collated(type, my->mariadb ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin");
    }
    if (chars > 0 && chars <= MAX_VARCHAR)
        return g_strdup_printf("varchar(%" PRIu64 ") CHARACTER SET utf8mb4", chars);
    return g_strdup("longtext CHARACTER SET utf8mb4");
}

static char *integer_type(const struct tm_column *source)
{
    if (source->min >= INT16_MIN && source->max <= INT16_MAX)
        return g_strdup("smallint");
    return g_strdup(source->min >= INT32_MIN && source->max <= INT32_MAX ? "int" : "bigint");
}

static char *decimal_type(const struct tm_mysql *my, const struct tm_column *source, bool in_key)
{
    const int32_t scale = MAX(source->scale, 0);
    const int32_t digits = MAX(source->precision - source->scale, 0) + scale;

    if (source->precision == 0)
        return g_strdup_printf("decimal(%d,%d)", MAX_DIGITS, MAX_SCALE);
    if (digits > MAX_DIGITS || scale > MAX_SCALE)
        return text_type(my, (uint64_t)digits + strlen("-0."), in_key);
    return g_strdup_printf("decimal(%d,%d)", digits, scale);
}

char *tm_mysql_choose_type(struct tm_conn *conn, const struct tm_column *source, size_t key_count)
{
    struct tm_mysql *my = tm_mysql_of(conn);
    const bool in_key = key_count > 0;

    if (can_keep(my, source, in_key))
        return g_strdup(source->native);
    switch (source->kind) {
    case TM_BOOL:
        return g_strdup("tinyint(1)");
    case TM_INT:
        return integer_type(source);
    case TM_FLOAT:
        return g_strdup(source->precision == FLT_MANT_DIG ? "float" : "double");
    case TM_DECIMAL:
        return decimal_type(my, source, in_key);
    case TM_DATE:
        return g_strdup("date");
    case TM_TIME:
        return g_strdup_printf("time(%d)", CLAMP(source->scale, 0, 6));
    case TM_TIMESTAMP:
    case TM_INSTANT: /* In UTC: TIMESTAMP holds only 1970 to 2038. */
        return g_strdup_printf("datetime(%d)", CLAMP(source->scale, 0, 6));
    case TM_UUID: /* MariaDB's own type refuses some UUIDs. */
        return tm_mysql_collated("char(36)", "ascii_bin");
    case TM_BYTES:
        if (in_key)
            return g_strdup_printf("varbinary(%" PRIu64 ")",
                                   within(source->max_bytes, MAX_KEY_BYTES));
        return g_strdup("longblob");
    default:
        if ((source->flags & TM_JSON) && !in_key)
            return g_strdup("json");
        return text_type(my, source->max_chars ? source->max_chars : source->max_bytes, in_key);
    }
}
