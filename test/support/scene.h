// SPDX-License-Identifier: MIT
/* A source and a target database, and the table t that most tests of the daemon follow. */
#pragma once

#include "test/support/harness.h"

#define ROWS "SELECT id, v FROM t ORDER BY id, v"
#define SERVERS SQLITE /* For loop tests over the engines that have a server. */

struct scene {
    struct db *src, *dst;
};

/* Makes t (id, v, updated_at), with an index on updated_at and the ids 1 to `rows`, stamped in
 * 2024. */
static inline struct scene scene_with(struct db *src, struct db *dst, bool keyed, int rows)
{
    db_exec(src,
            "CREATE TABLE t (id INTEGER NOT NULL %s, v VARCHAR(200), updated_at %s); CREATE INDEX "
            "t_at ON t (updated_at)",
            keyed ? "PRIMARY KEY" : "", db_timestamp_type(src));
    if (rows > 0)
        db_exec(src, "INSERT INTO t SELECT g, 'old', '2024-04-02 08:00:00' FROM %s",
                db_series(src, rows));
    return (struct scene){src, dst};
}

static inline struct scene scene_new(enum engine source, enum engine target, int rows)
{
    return scene_with(db_new(source), db_new(target), true, rows);
}

static inline void put_row(struct db *db, int id, const char *v)
{
    db_exec(db, "INSERT INTO t VALUES (%d, '%s', %s)", id, v, db_now(db));
}

static inline void set_rows(struct db *db, const char *where, const char *v)
{
    db_exec(db, "UPDATE t SET v = '%s', updated_at = %s WHERE %s", v, db_now(db), where);
}

static inline bool in_step(struct scene scene)
{
    return db_gives(scene.dst, ROWS, db_query(scene.src, ROWS));
}

static inline int64_t rows_written(void)
{
    return status_number("", "rows_written");
}

static inline bool state_is(const char *stream, const char *state)
{
    return g_strcmp0(status_text(stream, "state"), state) == 0;
}

static inline json_t *first_of(json_t *reply, const char *list)
{
    return json_array_get(json_object_get(reply, list), 0);
}

#define assert_rows(db, sql, rows) ck_assert_str_eq(db_query((db), "%s", (sql)), (rows))
#define assert_exit(command, code)                                                                 \
    do {                                                                                           \
        const struct outcome ended = (command);                                                    \
        ck_assert_msg(ended.status == (code), "exit %d: %.1500s%.1500s", ended.status, ended.out,  \
                      ended.err);                                                                  \
    } while (0)
