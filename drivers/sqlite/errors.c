// SPDX-License-Identifier: MIT
/* Turns SQLite's result codes into statuses and hints. */
#include "drivers/sqlite/sqlite.h"

static const char needs_folder[] =
    "let Tidemark's user write to the file and to its folder, where SQLite keeps its journal";

/* The first that matches counts. A primary code matches its extended ones too. */
static const struct meaning {
    int code;
    enum tm_status status;
    const char *words; /* Part of the message, or NULL. */
    const char *hint;
} meanings[] = {
    {SQLITE_CONSTRAINT_PRIMARYKEY, TM_CONFLICT, NULL, NULL},
    {SQLITE_CONSTRAINT_UNIQUE, TM_CONFLICT, NULL, NULL},
    {SQLITE_CONSTRAINT_ROWID, TM_CONFLICT, NULL, NULL},
    {SQLITE_CONSTRAINT, TM_ORPHAN, "FOREIGN KEY constraint", NULL},
    {SQLITE_CONSTRAINT, TM_UNFIT, NULL, NULL},
    {SQLITE_MISMATCH, TM_UNFIT, NULL, NULL},
    {SQLITE_TOOBIG, TM_UNFIT, NULL, NULL},
    {SQLITE_ERROR, TM_MISSING, "no such table", NULL},
    {SQLITE_ERROR, TM_STALE, "no such column", NULL},
    {SQLITE_ERROR, TM_STALE, "has no column named", NULL},
    {SQLITE_ERROR, TM_FAILED, "no such collation",
     "only the application that made the table has that collation; use a table without it"},
    {SQLITE_ERROR, TM_FAILED, "no such module",
     "only the application that made the virtual table has its module; exclude the table"},
    {SQLITE_ERROR, TM_FAILED, "foreign key mismatch",
     "give the parent table a unique index on the columns that the foreign key points to"},
    {SQLITE_INTERRUPT, TM_RETRY, NULL, NULL},
    {SQLITE_BUSY, TM_RETRY, NULL,
     "another program holds a long transaction; with PRAGMA journal_mode = WAL, readers and the "
     "writer do not wait for each other"},
    {SQLITE_LOCKED, TM_RETRY, NULL, NULL},
    {SQLITE_PROTOCOL, TM_RETRY, NULL, NULL},
    {SQLITE_SCHEMA, TM_RETRY, NULL, NULL},
    {SQLITE_NOMEM, TM_RETRY, NULL, NULL},
    {SQLITE_READONLY_DBMOVED, TM_RETRY, NULL, NULL},
    {SQLITE_READONLY_ROLLBACK, TM_RETRY, NULL,
     "a writer crashed and left a journal; any program that may write to the file undoes it on "
     "opening the file"},
    {SQLITE_READONLY, TM_DENIED, NULL, needs_folder},
    {SQLITE_PERM, TM_DENIED, NULL, needs_folder},
    {SQLITE_CANTOPEN, TM_FAILED, NULL, needs_folder},
    {SQLITE_FULL, TM_FAILED, NULL, "make room on the file's disk, and in the temporary folder"},
    {SQLITE_IOERR, TM_RETRY, NULL, "check the file's disk, its free space and any quota"},
    {SQLITE_NOTADB, TM_FAILED, NULL, "check the path in the URL; encrypted files cannot be read"},
    {SQLITE_CORRUPT, TM_FAILED, NULL,
     "run PRAGMA integrity_check, and restore the file or use the sqlite3 shell's .recover"},
};

static const struct meaning *meaning_of(int code, const char *message)
{
    static const struct meaning other = {.status = TM_FAILED};

    for (const struct meaning *it = meanings; it < meanings + G_N_ELEMENTS(meanings); it++)
        if ((it->code == code || it->code == (code & 0xff)) &&
            (!it->words || strstr(message, it->words)))
            return it;
    return &other;
}

enum tm_status tm_sqlite_fail(struct tm_sqlite *conn, struct tm_error *error)
{
    const int code = sqlite3_extended_errcode(conn->db);
    const char *message = sqlite3_errmsg(conn->db);
    const struct meaning *meaning = meaning_of(code, message);

    if (atomic_load(&conn->interrupted))
        return tm_fail(error, TM_RETRY, "interrupted");
    tm_fail(error, meaning->status, "%s", message);
    if (code == SQLITE_READONLY && conn->role == TM_SOURCE)
        return tm_hint(error, "a source is only read");
    if (tm_blames_rows(error->status) && conn->in_transaction && sqlite3_get_autocommit(conn->db)) {
        tm_fail(error, TM_FAILED, "a trigger rolled back the whole transaction: %s", message);
        return tm_hint(error, "with RAISE(ABORT) for RAISE(ROLLBACK), only that row is set aside");
    }
    if (!meaning->hint)
        return error->status;
    if ((code & 0xff) != SQLITE_ERROR)
        tm_context(error, "%s", conn->path);
    return tm_hint(error, "%s", meaning->hint);
}

enum tm_status tm_sqlite_indirect(enum tm_status status, struct tm_error *error)
{
    if (status != TM_MISSING && status != TM_STALE)
        return status;
    error->status = TM_FAILED;
    return tm_hint(error, "mend the query, view, trigger or foreign key that names it");
}
