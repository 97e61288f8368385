// SPDX-License-Identifier: MIT
/* The PostgreSQL driver's table of operations. */
#include "drivers/postgres/postgres.h"
#include "drivers/registry.h"
#include "drivers/sql/statements.h"

const struct tm_driver tm_postgres_driver = {
    .name = "postgres",
    .schemes = (const char *const[]){"postgresql", "postgres", NULL},
    .late_key = true,
    .identify = pg_identify,
    .open = pg_open,
    .close = pg_close,
    .interrupt = pg_interrupt,
    .alive = pg_alive,
    .list_tables = pg_list_tables,
    .describe = pg_describe,
    .shape = pg_shape,
    .list_work = pg_list_work,
    .read_start = pg_read_start,
    .read_next = pg_read_next,
    .choose_type = pg_choose_type,
    .ddl = pg_ddl,
    .execute = pg_execute,
    .begin = pg_begin,
    .commit = pg_commit,
    .rollback = pg_rollback,
    .write = pg_write,
    .advance_sequences = pg_advance_sequences,
    .receipt_read = tm_sql_receipt_read,
    .receipt_claim = tm_sql_receipt_claim,
    .receipt_advance = pg_receipt_advance,
};
