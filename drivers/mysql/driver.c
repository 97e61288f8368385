// SPDX-License-Identifier: MIT
/* The driver for MySQL and MariaDB: its table of operations, and the shortest of them. */
#include "drivers/mysql/operations.h"
#include "drivers/registry.h"
#include "drivers/sql/statements.h"

static enum tm_status identify(const struct tm_endpoint *endpoint, char **identity,
                               struct tm_error *error)
{
    struct tm_mysql_address address;
    const enum tm_status status = tm_mysql_address_parse(endpoint, &address, error);

    if (status == TM_OK) {
        g_autofree char *server = tm_mysql_address_server(&address);

        *identity = g_strdup_printf("mysql://%s/%s", server, address.url.database);
    }
    tm_mysql_address_clear(&address);
    return status;
}

static enum tm_status execute(struct tm_conn *conn, const char *sql, int64_t *affected,
                              struct tm_error *error)
{
    struct tm_mysql *my = tm_mysql_of(conn);

    TM_TRY(tm_mysql_run(my, sql, NULL, error));
    if (affected)
        *affected = my->affected;
    return TM_OK;
}

static enum tm_status begin(struct tm_conn *conn, struct tm_error *error)
{
    struct tm_mysql *my = tm_mysql_of(conn);

    TM_TRY(tm_mysql_make_ready(my, 0, error));
    my->begin_due = true;
    return TM_OK;
}

static enum tm_status commit(struct tm_conn *conn, struct tm_error *error)
{
    if (tm_mysql_of(conn)->receipt_step)
        TM_TRY(tm_mysql_make_ready(tm_mysql_of(conn), 0, error));
    return execute(conn, "COMMIT", NULL, error);
}

static enum tm_status rollback(struct tm_conn *conn, struct tm_error *error)
{
    g_clear_pointer(&tm_mysql_of(conn)->receipt_step, g_free);
    return execute(conn, "ROLLBACK", NULL, error);
}

/* The step travels with a write, which no rollback undoes if a trigger or view leads to a table
 * without transactions. So a step that finds no row makes the server drop the rest of the request.
 */
static enum tm_status receipt_advance(struct tm_conn *conn, const struct tm_receipt *receipt,
                                      unsigned lane, struct tm_error *error G_GNUC_UNUSED)
{
    g_autofree char *step = tm_sql_receipt_step(conn, receipt, lane);

    tm_mysql_of(conn)->receipt_step =
        g_strconcat(step, "; SET sql_mode = IF(ROW_COUNT() = 1, @@sql_mode, 'fenced')", NULL);
    return TM_OK;
}

/* AUTO_INCREMENT follows explicit values by itself, so there is no advance_sequences. InnoDB keeps
 * rows in key order, so adding the key late would copy the table. */
const struct tm_driver tm_mysql_driver = {
    .name = "mysql",
    .schemes = (const char *const[]){"mysql", "mariadb", NULL},
    .identify = identify,
    .open = tm_mysql_open,
    .close = tm_mysql_close,
    .interrupt = tm_mysql_interrupt,
    .alive = tm_mysql_alive,
    .list_tables = tm_mysql_list_tables,
    .describe = tm_mysql_describe,
    .shape = tm_mysql_shape,
    .list_work = tm_mysql_list_work,
    .read_start = tm_mysql_read_start,
    .read_next = tm_mysql_read_next,
    .choose_type = tm_mysql_choose_type,
    .ddl = tm_mysql_ddl,
    .execute = execute,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .write = tm_mysql_write,
    .receipt_read = tm_sql_receipt_read,
    .receipt_claim = tm_sql_receipt_claim,
    .receipt_advance = receipt_advance,
};
