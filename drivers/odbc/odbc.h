// SPDX-License-Identifier: MIT
/* What the files of the ODBC and SQL Server drivers share. The operations' contracts are in
 * driver.h. All that calls ODBC runs on the connection's own thread; see relay.c. */
#pragma once

#include <stdatomic.h>

#include "drivers/odbc/flavor.h"
#include "drivers/registry.h"
#include "lib/driver/url.h"

#define ODBC_SOURCE_NAME "tidemark source"

/* A result, as text. */
struct odbc_grid {
    GPtrArray *cells;
    size_t width, rows;
};

static inline void odbc_grid_clear(struct odbc_grid *grid)
{
    if (grid->cells)
        g_ptr_array_unref(grid->cells);
    *grid = (struct odbc_grid){0};
}

#define AUTO_GRID __attribute__((cleanup(odbc_grid_clear))) struct odbc_grid

/* NULL is the empty string. */
static inline const char *odbc_cell(const struct odbc_grid *grid, size_t row, size_t column)
{
    return column < grid->width ? grid->cells->pdata[row * grid->width + column] : "";
}

static inline int64_t odbc_number(const struct odbc_grid *grid, size_t row, size_t column)
{
    return g_ascii_strtoll(odbc_cell(grid, row, column), NULL, 10);
}

/* How to connect. */
struct odbc_address {
    char *string;
    char *password; /* To keep out of messages; may be NULL. */
    bool narrow;    /* The driver takes the string as UTF-8. */
};

struct odbc {
    struct tm_conn base;
    struct tm_driver driver;
    struct tm_dialect dialect;
    const struct odbc_flavor *flavor;
    enum tm_role role;
    struct odbc_address address;
    atomic_bool interrupted;

    SQLHENV environment;
    SQLHDBC link;
    SQLHSTMT statement; /* Serves everything, one thing at a time. */
    SQLHSTMT bystander;
    GIConv to_utf8, to_utf16;

    /* What the driver and the database can do. */
    bool narrow; /* Text travels as UTF-8, not UTF-16. */
    bool arrays, transactions;
    char pattern_escape;
    char *catalog, *schema; /* The defaults; NULL where there are none. */
    int64_t zone_us;        /* As in struct tm_listing, when the session began. */
    struct odbc_grid types; /* From SQLGetTypeInfo(), where the flavor has no `choose_type`. */

    bool in_transaction, lost;
    bool work_refused, version_refused; /* By the server, to `list_work`. */
    struct tm_error refusal;            /* The last failure that blamed rows. */
    struct odbc_reader *reader;
};

static inline struct odbc *odbc_of(struct tm_conn *conn)
{
    return (struct odbc *)conn;
}

/* address.c */

/* The operation `identify`, and what makes an address, for odbc: URLs. */
enum tm_status odbc_identify(const struct tm_endpoint *endpoint, char **identity,
                             struct tm_error *error);
enum tm_status odbc_locate(const struct tm_endpoint *endpoint, enum tm_role role,
                           struct odbc_address *address, struct tm_error *error);

/* The name of the newest installed driver whose library's name holds this text; or NULL. */
char *odbc_installed(const char *library);

/* The library of a driver, which is given by name or by path; empty if it is not installed. */
char *odbc_library(const char *driver);

void odbc_append_attribute(GString *out, const char *key, const char *value);

/* connect.c */

enum tm_status odbc_connect(struct odbc *conn, struct tm_error *error);
/* In any state. Frees all that the connection holds. */
void odbc_disconnect(struct odbc *conn);

/* errors.c */

/* TM_OK if the call worked with nothing worse than a harmless warning, or gave SQL_NO_DATA. */
enum tm_status odbc_check_handle(struct odbc *conn, SQLSMALLINT type, SQLHANDLE handle,
                                 SQLRETURN code, struct tm_error *error);

static inline enum tm_status odbc_check(struct odbc *conn, SQLRETURN code, struct tm_error *error)
{
    return code == SQL_SUCCESS
               ? TM_OK
               : odbc_check_handle(conn, SQL_HANDLE_STMT, conn->statement, code, error);
}

/* The status that a diagnostic stands for. Fills in the error. */
enum tm_status odbc_judge(const struct odbc_flavor *flavor, const char *state, SQLINTEGER number,
                          const char *message, struct tm_error *error);

/* session.c */

#define ODBC_SET(conn, attribute, value)                                                           \
    SQLSetStmtAttr((conn)->statement, (attribute), (SQLPOINTER)(uintptr_t)(value), 0)

/* Sends one statement, with the parameters that are bound. */
enum tm_status odbc_send(struct odbc *conn, const char *sql, struct tm_error *error);
/* Takes the statement's remaining results and closes it, if `status`, which it returns, allows. */
enum tm_status odbc_finish(struct odbc *conn, enum tm_status status, struct tm_error *error);
/* Both of those. `affected` may be NULL. */
enum tm_status odbc_run(struct odbc *conn, const char *sql, int64_t *affected,
                        struct tm_error *error);
/* The same for several statements. */
enum tm_status odbc_script(struct odbc *conn, const char *sql, int64_t *affected,
                           struct tm_error *error);

/* Appends the value of a column of the current row, which is read in pieces. */
enum tm_status odbc_get(struct odbc *conn, size_t column, SQLSMALLINT c_type, GString *out,
                        bool *null, struct tm_error *error);
/* Appends UTF-16 as UTF-8, which is invalid if that was. */
void odbc_append_utf8(const struct odbc *conn, GString *out, const char *units, size_t size);

/* Fetches the open result and closes it. */
enum tm_status odbc_collect(struct odbc *conn, enum tm_status status, struct odbc_grid *grid,
                            struct tm_error *error);
enum tm_status odbc_query(struct odbc *conn, const char *sql, struct odbc_grid *grid,
                          struct tm_error *error);

enum tm_status odbc_begin(struct odbc *conn, struct tm_error *error);
enum tm_status odbc_end(struct odbc *conn, bool commit, struct tm_error *error);

/* catalog.c */

enum tm_status odbc_list_tables(struct odbc *conn, GArray *tables, struct tm_error *error);
enum tm_status odbc_describe(struct odbc *conn, const struct tm_relation *relation,
                             struct tm_table **table, struct tm_error *error);
enum tm_status odbc_shape(struct odbc *conn, const struct tm_relation *relation, uint64_t *shape,
                          struct tm_error *error);
/* TM_STALE unless the table's columns still have the types that were described. */
enum tm_status odbc_check_types(struct odbc *conn, const struct tm_write *write,
                                struct tm_error *error);

/* types.c */

void odbc_type_column(const struct odbc *conn, struct tm_column *column,
                      const struct odbc_type *type);
/* Starts a column's kind afresh, with the standard's limits for it. */
void odbc_set_kind(struct tm_column *column, struct odbc_code *code, enum tm_kind kind);
/* Whether values of the SQL type are of the column's kind, and that is text or bytes. */
bool odbc_same_kind(SQLSMALLINT sql_type, const struct tm_column *column);
/* An `adapt` for bytes that the column pads to its size. */
const char *odbc_adapt_fixed_bytes(const struct tm_column *column, struct tm_value *value,
                                   GString *scratch);
/* Whether the column was described through a connection of this flavor. */
bool odbc_is_own(const struct tm_column *column, enum odbc_flavor_id flavor);
char *odbc_choose_type(struct tm_conn *base, const struct tm_column *source, size_t key_count);

/* standard.c */

/* The statement that undoes a savepoint where there are none. */
#define ODBC_NO_UNDO "-- no savepoint"

/* Appends quoted text after `prefix`. `nul` is SQL that joins a NUL between two pieces. */
void odbc_quote(GString *out, const char *prefix, const struct tm_value *text, const char *nul);
/* Appends the value's usual text between the two. */
void odbc_enclose(GString *out, const char *before, const struct tm_value *value,
                  const char *after);
void odbc_literal_with_backslashes(GString *out, const struct tm_value *value,
                                   const struct tm_column *column);
/* A dialect's `limit` that leaves it to SQL_ATTR_MAX_ROWS, and the number that it has left. */
void odbc_limit_by_attribute(GString *select, int64_t rows);
int64_t odbc_limit_of(const char *select);
void odbc_ddl(struct tm_conn *base, const struct tm_ddl *ddl, GString *out);

/* Adds the rows (owner, id) to a listing. */
void odbc_add_work(struct tm_listing *listing, const struct odbc_grid *work);
/* Sets a listing's clock from this machine's. */
enum tm_status odbc_local_clock(struct odbc *conn, struct tm_listing *listing,
                                struct tm_error *error);

/* read.c */

enum tm_status odbc_read_start(struct odbc *conn, const struct tm_read *read,
                               struct tm_error *error);
enum tm_status odbc_read_next(struct odbc *conn, struct tm_batch *batch, size_t limit, bool *done,
                              struct tm_error *error);
void odbc_read_end(struct odbc *conn);

/* cells.c */

/* Appends the cell for a fetched value that is not NULL. Text has a byte to spare after it. */
enum tm_status odbc_put_cell(const struct odbc *conn, const struct tm_column *column, char *data,
                             size_t size, GString *cells, struct tm_error *error);
void odbc_put_hex(GString *cells, const char *digits, size_t size);
/* The C type in which a column is fetched. */
SQLSMALLINT odbc_c_type(const struct odbc *conn, const struct tm_column *column);

/* bind.c */

/* A statement that takes rows as parameters. */
struct odbc_bound {
    const char *sql;
    const GArray *markers; /* size_t: the column for each marker; NULL for each in turn. */
    /* If not 0, `sql` ends in VALUES, and gets rows of markers up to this many markers. Otherwise
     * the rows are bound as arrays. */
    size_t most_markers;
};

/* `affected`, which may be NULL, is raised by the rows that the driver reports. */
enum tm_status odbc_run_bound(struct odbc *conn, const struct odbc_bound *bound,
                              const struct tm_write *write, int64_t *affected,
                              struct tm_error *error);

/* write.c */

/* Writes with plain INSERT, UPDATE and DELETE. */
enum tm_status odbc_write_rows(struct odbc *conn, const struct tm_write *write,
                               struct tm_error *error);

/* Writes from a stage, as in statements.h. `changed`, unless it is NULL, gets the number of rows
 * that were updated or deleted, and is left alone if that was not tried. */
enum tm_status odbc_write_staged(struct odbc *conn, const struct tm_write *write, const char *stage,
                                 const char *insert_modifier, int64_t *changed,
                                 struct tm_error *error);

/* TM_UNFIT if a staged row meets the condition; `why` is said of the column. */
enum tm_status odbc_refuse_staged(struct odbc *conn, const char *stage, const char *condition,
                                  const struct tm_column *column, const char *why,
                                  struct tm_error *error);
