// SPDX-License-Identifier: MIT
/* Connects, and finds out what the driver and its database can do. */
#include "drivers/odbc/odbc.h"
#include "lib/base/lock.h"

#define LOGIN_LIMIT_S 10
#define UTF16 (G_BYTE_ORDER == G_LITTLE_ENDIAN ? "UTF-16LE" : "UTF-16BE")

static SQLRETURN call_connect(const struct odbc *conn)
{
    if (conn->address.narrow)
        return SQLDriverConnect(conn->link, NULL, (SQLCHAR *)conn->address.string, SQL_NTS, NULL, 0,
                                NULL, SQL_DRIVER_NOPROMPT);

    g_autofree char *valid = g_utf8_make_valid(conn->address.string, -1);
    g_autofree SQLWCHAR *units = g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);

    return SQLDriverConnectW(conn->link, NULL, units, SQL_NTS, NULL, 0, NULL, SQL_DRIVER_NOPROMPT);
}

/* psqlodbc calls setlocale() as it connects, which two threads must not do at once. A login that
 * hangs keeps the others waiting only for a moment. */
static SQLRETURN log_in(const struct odbc *conn)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    const struct timespec patience = {.tv_sec = time(NULL) + 3};
    const bool locked = pthread_mutex_timedlock(&mutex, &patience) == 0;
    const SQLRETURN code = call_connect(conn);

    if (locked)
        pthread_mutex_unlock(&mutex);
    return code;
}

static enum tm_status login_failed(struct odbc *conn, SQLRETURN code, struct tm_error *error)
{
    odbc_check_handle(conn, SQL_HANDLE_DBC, conn->link, code, error);

    g_autoptr(GString) message = g_string_new(error->message);

    if (conn->address.password && *conn->address.password)
        g_string_replace(message, conn->address.password, "...", 0);
    g_strlcpy(error->message, message->str, sizeof error->message);
    if (!error->hint[0])
        tm_hint(error, "%s",
                error->status == TM_RETRY
                    ? "check that the server is running, and the host and port"
                    : "check the account, the password and the name of the database");
    return error->status = error->status == TM_RETRY ? TM_RETRY : TM_FAILED;
}

static const char *text_info(const struct odbc *conn, SQLUSMALLINT what, char text[256])
{
    SQLSMALLINT size = 0;

    if (!SQL_SUCCEEDED(SQLGetInfo(conn->link, what, text, 256, &size)))
        text[0] = '\0';
    return text;
}

/* `otherwise` stands where the driver does not say. */
static SQLUSMALLINT short_info(const struct odbc *conn, SQLUSMALLINT what, SQLUSMALLINT otherwise)
{
    SQLGetInfo(conn->link, what, &otherwise, sizeof otherwise, NULL);
    return otherwise;
}

static SQLUINTEGER bits_info(const struct odbc *conn, SQLUSMALLINT what)
{
    SQLUINTEGER bits = 0;

    SQLGetInfo(conn->link, what, &bits, sizeof bits, NULL);
    return bits;
}

/* The first value of a query that the database may not understand; NULL if it does not. */
static char *try_query(struct odbc *conn, const char *sql)
{
    AUTO_GRID grid = {0};
    struct tm_error ignored;

    return odbc_query(conn, sql, &grid, &ignored) == TM_OK && grid.rows > 0
               ? g_strdup(odbc_cell(&grid, 0, 0))
               : NULL;
}

static enum tm_status try_savepoints(struct odbc *conn, struct tm_error *error)
{
    struct tm_error ignored;

    TM_TRY(odbc_begin(conn, error));
    if (!conn->transactions ||
        odbc_run(conn, conn->dialect.savepoint.set, NULL, &ignored) != TM_OK ||
        odbc_run(conn, conn->dialect.savepoint.undo, NULL, &ignored) != TM_OK) {
        conn->dialect.savepoint.set = "";
        conn->dialect.savepoint.undo = ODBC_NO_UNDO;
    }
    return odbc_end(conn, false, error);
}

/* The databases in which a backslash escapes all take a SELECT that has no FROM. */
static enum tm_status learn_dialect(struct odbc *conn, struct tm_error *error)
{
    struct tm_dialect *dialect = &conn->dialect;
    g_autofree char *limited = try_query(conn, "SELECT 1 LIMIT 1");
    g_autofree char *backslashes = try_query(conn, "SELECT '\\\\'");
    char text[256];

    if (!limited)
        dialect->limit = odbc_limit_by_attribute;
    dialect->backslash_escapes = g_strcmp0(backslashes, "\\") == 0;
    if (dialect->backslash_escapes)
        dialect->literal = odbc_literal_with_backslashes;
    if (text_info(conn, SQL_IDENTIFIER_QUOTE_CHAR, text)[0] == '`')
        dialect->quote = '`';
    dialect->max_name_bytes = short_info(conn, SQL_MAX_COLUMN_NAME_LEN, 0);
    dialect->has_schemas = bits_info(conn, SQL_SCHEMA_USAGE) & SQL_SU_DML_STATEMENTS;
    if (dialect->has_schemas)
        conn->schema = try_query(conn, "SELECT CURRENT_SCHEMA")
                           ?: try_query(conn, "SELECT CURRENT_SCHEMA()")
                           ?: g_strdup(text_info(conn, SQL_USER_NAME, text));
    if ((bits_info(conn, SQL_CATALOG_USAGE) & SQL_CU_DML_STATEMENTS) &&
        *text_info(conn, SQL_DATABASE_NAME, text))
        conn->catalog = g_strdup(text);
    conn->transactions = short_info(conn, SQL_TXN_CAPABLE, SQL_TC_NONE) != SQL_TC_NONE;
    conn->pattern_escape = text_info(conn, SQL_SEARCH_PATTERN_ESCAPE, text)[0];
    if (conn->role == TM_SOURCE) {
        SQLSetConnectAttr(conn->link, SQL_ATTR_ACCESS_MODE, (SQLPOINTER)SQL_MODE_READ_ONLY, 0);
        return TM_OK;
    }
    TM_TRY(odbc_collect(conn,
                        odbc_check(conn, SQLGetTypeInfo(conn->statement, SQL_ALL_TYPES), error),
                        &conn->types, error));
    return try_savepoints(conn, error);
}

static enum tm_status set_up_session(struct odbc *conn, struct tm_error *error)
{
    const struct odbc_flavor *flavor = conn->flavor;
    AUTO_GRID schema = {0};

    conn->transactions = true;
    TM_TRY(odbc_script(conn, flavor->session, NULL, error));
    if (flavor->schema)
        TM_TRY(odbc_query(conn, flavor->schema, &schema, error));
    if (schema.rows > 0) {
        conn->schema = g_strdup(odbc_cell(&schema, 0, 0));
        conn->zone_us = odbc_number(&schema, 0, 1) * G_USEC_PER_SEC;
    }
    return conn->role == TM_SOURCE && flavor->read_only
               ? odbc_script(conn, flavor->read_only, NULL, error)
               : TM_OK;
}

static const struct odbc_flavor *flavor_of(const struct odbc *conn)
{
    static const struct odbc_flavor *const known[] = {&odbc_postgres, &odbc_sqlite, &odbc_tsql};
    char dbms[256];

    text_info(conn, SQL_DBMS_NAME, dbms);
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (g_str_equal(dbms, known[i]->dbms) && (conn->address.narrow || known[i]->wide))
            return known[i];
    return &odbc_standard;
}

/* A plan keeps its dialect after the connection has gone, so each distinct one lasts for good. */
static const struct tm_dialect *lasting(const struct tm_dialect *dialect)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *known;
    g_autoptr(GBytes) bytes = g_bytes_new(dialect, sizeof *dialect);
    TM_LOCKED(&mutex);

    if (!known)
        known = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    if (!g_hash_table_contains(known, bytes))
        g_hash_table_add(known, g_bytes_ref(bytes));
    return g_bytes_get_data(g_hash_table_lookup(known, bytes), NULL);
}

static enum tm_status new_statement(struct odbc *conn, SQLHSTMT *statement, struct tm_error *error)
{
    return odbc_check_handle(conn, SQL_HANDLE_DBC, conn->link,
                             SQLAllocHandle(SQL_HANDLE_STMT, conn->link, statement), error);
}

/* MariaDB's driver closes the statement that it is given, even under a fetch, unless the connection
 * is waiting for the server. */
static bool cancels_elsewhere(const struct odbc *conn)
{
    char name[256];

    return conn->flavor->cancel_elsewhere ||
           strstr(text_info(conn, SQL_DRIVER_NAME, name), "maodbc");
}

enum tm_status odbc_connect(struct odbc *conn, struct tm_error *error)
{
    conn->to_utf8 = g_iconv_open("UTF-8", UTF16);
    conn->to_utf16 = g_iconv_open(UTF16, "UTF-8");
    if (conn->to_utf8 == (GIConv)-1 || conn->to_utf16 == (GIConv)-1 ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, NULL, &conn->environment)) ||
        !SQL_SUCCEEDED(
            SQLSetEnvAttr(conn->environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0)) ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, conn->environment, &conn->link)))
        return tm_fail(error, TM_FAILED, "cannot start unixODBC, or iconv for UTF-16");
    SQLSetConnectAttr(conn->link, SQL_ATTR_LOGIN_TIMEOUT, (SQLPOINTER)LOGIN_LIMIT_S, 0);

    const SQLRETURN code = log_in(conn);

    if (!SQL_SUCCEEDED(code))
        return login_failed(conn, code, error);
    conn->flavor = flavor_of(conn);
    conn->narrow = conn->address.narrow && !conn->flavor->wide;
    conn->dialect = conn->flavor->dialect;
    conn->driver.max_writers = conn->flavor->max_writers;
    conn->driver.late_key = conn->flavor->late_key;
    TM_TRY(new_statement(conn, &conn->statement, error));
    if (cancels_elsewhere(conn))
        TM_TRY(new_statement(conn, &conn->bystander, error));
    conn->arrays =
        !conn->flavor->no_arrays && ODBC_SET(conn, SQL_ATTR_PARAMSET_SIZE, 2) == SQL_SUCCESS;
    ODBC_SET(conn, SQL_ATTR_PARAMSET_SIZE, 1);
    TM_TRY(conn->flavor->dbms ? set_up_session(conn, error) : learn_dialect(conn, error));
    conn->base.dialect = lasting(&conn->dialect);
    /* Otherwise a lost link could have passed for an answer about the dialect. */
    return conn->lost ? tm_fail(error, TM_RETRY, "the connection was lost as it began") : TM_OK;
}

void odbc_disconnect(struct odbc *conn)
{
    odbc_read_end(conn);
    if (conn->statement)
        SQLFreeHandle(SQL_HANDLE_STMT, conn->statement);
    if (conn->bystander)
        SQLFreeHandle(SQL_HANDLE_STMT, conn->bystander);
    if (conn->statement)
        SQLEndTran(SQL_HANDLE_DBC, conn->link, SQL_ROLLBACK);
    if (conn->link) {
        SQLDisconnect(conn->link);
        SQLFreeHandle(SQL_HANDLE_DBC, conn->link);
    }
    if (conn->environment)
        SQLFreeHandle(SQL_HANDLE_ENV, conn->environment);
    if (conn->to_utf8 && conn->to_utf8 != (GIConv)-1)
        g_iconv_close(conn->to_utf8);
    if (conn->to_utf16 && conn->to_utf16 != (GIConv)-1)
        g_iconv_close(conn->to_utf16);
    odbc_grid_clear(&conn->types);
    g_free(conn->catalog);
    g_free(conn->schema);
    g_free(conn->address.string);
    g_free(conn->address.password);
}
