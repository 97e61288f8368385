// SPDX-License-Identifier: MIT
/* What tests stand on: real servers, scratch databases, and the built programs.
 *
 * Each test/.../NAME_test.c is a Check program that defines test_suite(). Tests run in processes of
 * their own, each in an empty scratch folder that is its working directory and its XDG_STATE_HOME.
 * Every function here fails the test when it cannot do its job. What they return belongs to the
 * harness and lasts until the test ends, when databases are dropped and processes stopped. */
#pragma once

#include <check.h>
#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

Suite *test_suite(void);

/* Adds a test case with the harness's fixture and time limit. */
TCase *test_case(Suite *suite, const char *name);

/* Ends the test, which is then counted and shown as skipped. */
_Noreturn void test_skip(const char *why);

/* Hands something to the harness, which releases it when the test ends. Returns it. */
void *test_own(void *thing, GDestroyNotify release);

const char *format(const char *pattern, ...) G_GNUC_PRINTF(1, 2);
void write_file(const char *path, const char *pattern, ...) G_GNUC_PRINTF(2, 3);
const char *read_file(const char *path);
/* The absolute path of a file of the checkout. */
const char *source_path(const char *relative);

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole_text = (text);                                                           \
        ck_assert_msg(strstr(whole_text, (part)), "no \"%s\" in: %.3000s", (part), whole_text);    \
    } while (0)

/* Tries the condition until it holds, and fails the test if a minute passes first. */
#define wait_until(condition)                                                                      \
    for (const int64_t wait_began = g_get_monotonic_time(); !(condition);                          \
         wait_step(wait_began, #condition)) {                                                      \
    }
void wait_step(int64_t began_us, const char *condition);

/* Databases */

enum engine {
    POSTGRES,
    MYSQL,
    SQLITE,
    ENGINES,
    /* For db_new(): the same three, with a URL that reaches them through their ODBC drivers. */
    ODBC_POSTGRES = ENGINES,
    ODBC_MYSQL,
    ODBC_SQLITE,
    /* The server that TIDEMARK_TEST_SQLSERVER_URL names. Without one, the test is skipped. */
    SQLSERVER,
    ROUTES,
};

static inline bool is_odbc(int route)
{
    return route >= ODBC_POSTGRES;
}

/* The engine at the end of a route. */
static inline enum engine engine_of(int route)
{
    return (enum engine)(route == SQLSERVER ? route : route % ENGINES);
}

/* For loop tests from 0 to PAIRS. */
#define PAIRS (ENGINES * ENGINES)
#define SOURCE_OF(pair) ((enum engine)((pair) / ENGINES))
#define TARGET_OF(pair) ((enum engine)((pair) % ENGINES))

struct server;

/* A session, through the engine's own client library, in a scratch database. It commits each
 * statement, is in UTC and UTF-8, and takes names in double quotes on every engine. */
struct db {
    enum engine engine;
    const char *name;
    const char *url; /* For an account that may do anything. */
    struct server *server;
    int port;
    void *client;
    bool through_odbc; /* Its URLs are. */
};

/* A new database on the server that all tests share. */
struct db *db_new(enum engine route);
/* A new database on a server of this test's own, started with these further arguments. */
struct db *db_new_alone(enum engine route, const char *arguments);
/* Another session in the same database. */
struct db *db_session(const struct db *db);
/* The port of the SQL Server, to put a proxy before it. Skips the test if it is not on loopback. */
int sqlserver_port(void);
/* The URL with another port, or another account. */
const char *db_url_at(const struct db *db, int port);
const char *db_url_as(const struct db *db, const char *user, const char *password);

/* Runs one or more statements. A session whose server was restarted connects again. */
void db_exec(struct db *db, const char *sql, ...) G_GNUC_PRINTF(2, 3);
/* The result as the client prints it: "a|b\nc|NULL", with no last newline. */
const char *db_query(struct db *db, const char *sql, ...) G_GNUC_PRINTF(2, 3);
/* The same, but NULL if the statement fails. */
const char *db_try(struct db *db, const char *sql, ...) G_GNUC_PRINTF(2, 3);
/* Whether the query works and gives this result. */
bool db_gives(struct db *db, const char *sql, const char *result);
/* Fails, showing the first row that differs, unless the query gives the same in both. */
void assert_same(struct db *a, struct db *b, const char *sql);

/* The engine's type for a wall-clock time stamp with microseconds, and its expression for now. */
const char *db_timestamp_type(const struct db *db);
const char *db_now(const struct db *db);
/* A table expression, with its alias, whose column g counts from 1 to `count`. */
const char *db_series(const struct db *db, int count);

/* For a server of the test's own. Stopping is abrupt, as in a crash. */
void server_stop(struct server *server);
void server_start(struct server *server);

/* The programs */

struct outcome {
    int status; /* The exit code, or 128 plus the signal. */
    const char *out;
    const char *err;
};

/* Runs a command line, split as a shell would but not expanded, to its end. "tidemarkd" and
 * "tidemarkctl" are the built ones. A sanitizer's report fails the test. */
struct outcome run(const char *command, ...) G_GNUC_PRINTF(1, 2);
/* The same, but fails the test unless it exits with 0. Returns its output. */
const char *run_ok(const char *command, ...) G_GNUC_PRINTF(1, 2);

/* Writes tidemark.conf with state_dir "state", connections "src" and "dst", and then this text. */
void configure(const char *source_url, const char *target_url, const char *rest, ...)
    G_GNUC_PRINTF(3, 4);
/* The same with one job, for table t of "src" into "dst", with these further keys. */
void configure_job(const struct db *source, const struct db *target, const char *job_keys,
                   const char *target_keys);

/* "tidemarkd -c tidemark.conf --once", which must exit with this status. */
struct outcome sync_once(int status);
/* The same with --sweep. */
struct outcome sweep_once(int status);

/* "tidemarkctl -c tidemark.conf ARGUMENTS". */
struct outcome ctl(const char *arguments, ...) G_GNUC_PRINTF(1, 2);
/* The same with --json, parsed, whatever the exit code. */
json_t *ctl_json(const char *arguments, ...) G_GNUC_PRINTF(1, 2);
/* A field of the first stream that "status STREAM" shows; "" selects all. NULL for null. */
int64_t status_number(const char *stream, const char *field);
const char *status_text(const char *stream, const char *field);

struct process {
    pid_t pid;
    const char *log; /* The file that has its output. */
};

struct process *process_start(const char *command, ...) G_GNUC_PRINTF(1, 2);
/* Sends the signal, unless it is 0, waits, and returns the status as run() does. */
int process_stop(struct process *process, int signal);
/* Starts "tidemarkd -c tidemark.conf" and waits until it answers tidemarkctl. */
struct process *daemon_start(void);

/* A TCP relay on loopback, for breaking links */

struct proxy;

enum proxy_mode {
    PROXY_PASS,
    PROXY_DOWN,   /* Closes its links, and each new one. */
    PROXY_SILENT, /* Keeps links open and passes nothing. */
};

struct proxy *proxy_new(int server_port);
int proxy_port(const struct proxy *proxy);
void proxy_set(struct proxy *proxy, enum proxy_mode mode);
/* Closes the links that are open now. */
void proxy_cut(struct proxy *proxy);
/* Once: closes a link when this many more bytes have come from the server. */
void proxy_cut_after(struct proxy *proxy, size_t bytes);
/* Once: after `skip` others, passes on a request that holds this text and closes the link in place
 * of the reply. */
void proxy_lose_reply(struct proxy *proxy, const char *text, unsigned skip);
/* How many cuts of those two kinds have happened. */
unsigned proxy_cuts(struct proxy *proxy);
/* From now on makes a syntax error of these texts in short requests. The list ends with NULL. */
void proxy_garble(struct proxy *proxy, const char *const *texts);
/* A loopback port that is free now. */
int free_port(void);
