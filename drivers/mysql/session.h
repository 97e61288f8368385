// SPDX-License-Identifier: MIT
/* A connection to MySQL or MariaDB, and the running of statements on it. */
#pragma once

#include <mysql.h>
#include <stdatomic.h>

#include "drivers/mysql/address.h"

/* Every source session holds the named lock that is this and then its id. */
#define TM_MYSQL_SOURCE_LOCK "tidemark.source."

/* What values depend on. Without NO_ZERO_DATE and the like, any date that a source holds can be
 * named and written. */
#define TM_MYSQL_SETTINGS                                                                          \
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_notes = 1, sql_mode = "                          \
    "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"

struct tm_mysql {
    struct tm_conn conn;
    enum tm_role role;
    MYSQL *handle;
    struct tm_mysql_address address;
    int socket; /* A duplicate, which stays valid when the library closes its own. */
    atomic_bool interrupted;
    char *mark;      /* A named lock that tells this session from any later one with its id. */
    int patience_ms; /* How long to wait for a reply to start; 0 for no limit. */

    bool mariadb;
    unsigned long version; /* 101119 for 10.11.19 */
    size_t max_packet;
    bool can_load;          /* LOAD DATA LOCAL is allowed. */
    bool takes_arrays;      /* Of parameters, and with no known fault. */
    bool cannot_stage;      /* Temporary tables have been refused. */
    bool cannot_list;       /* The list of transactions has been refused. */
    GHashTable *collations; /* Those that the server has; NULL until needed. */

    bool begin_due;     /* A transaction starts with the next statement. */
    char *receipt_step; /* Travels with each request, until it has succeeded; or NULL. */
    int64_t affected;   /* By the last statement that gave no rows. */
    struct tm_mysql_reader *reader;
    struct tm_mysql_feed *feed; /* The only thing that a request for a local file can get. */
};

static inline struct tm_mysql *tm_mysql_of(struct tm_conn *conn)
{
    return (struct tm_mysql *)conn;
}

/* An empty array for MYSQL_RES, which frees them. */
GPtrArray *tm_mysql_results_new(void);

/* Runs statements in one round trip, up to the first that fails. Appends the result of each that
 * gives rows, unless `results` is NULL. */
enum tm_status tm_mysql_run(struct tm_mysql *my, const char *sql, GPtrArray *results,
                            struct tm_error *error);

/* The longest text that tm_mysql_run() takes. */
size_t tm_mysql_room(const struct tm_mysql *my);

/* Makes ready for a statement of this size that does not go through tm_mysql_run(). */
enum tm_status tm_mysql_make_ready(struct tm_mysql *my, size_t size, struct tm_error *error);

/* Fills in the error, with its status and hint, for one of the server's or the library's. */
enum tm_status tm_mysql_fail(const struct tm_mysql *my, unsigned code, const char *message,
                             struct tm_error *error);
/* The same for the last failure of the connection. */
enum tm_status tm_mysql_failed(const struct tm_mysql *my, struct tm_error *error);

/* The same for that of a prepared statement. */
enum tm_status tm_mysql_statement_failed(const struct tm_mysql *my, MYSQL_STMT *statement,
                                         struct tm_error *error);

/* A cell of a result as a number; 0 for NULL. */
static inline int64_t tm_mysql_number(const char *cell)
{
    return cell ? g_ascii_strtoll(cell, NULL, 10) : 0;
}
