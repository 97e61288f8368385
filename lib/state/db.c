// SPDX-License-Identifier: MIT
/* Wraps LMDB. The state folder's lock keeps other processes out, so LMDB's own is not used. */
#include "lib/state/db.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Address space, not memory, that is kept ahead of the file so that no transaction runs out. */
#define HEADROOM ((size_t)2 << 30)
#define MAX_DIRTY_BYTES (8 << 20)
#define NEWER_FORMAT (MDB_LAST_ERRCODE + 1)

static const char *const shelf_names[TM_SHELVES] = {"meta", "ledger", "intents", "rejects",
                                                    "waiting"};

struct shelf {
    MDB_dbi dbi;
    MDB_cursor *cursor;
    bool placed;     /* The cursor is where the last tm_db_get() found a record. */
    bool knows_last; /* No key is after `last`. */
    size_t last_size;
    char last[TM_MAX_KEY];
};

struct tm_db {
    pthread_mutex_t mutex;
    char *path;
    MDB_env *env;
    MDB_txn *txn;
    struct shelf shelves[TM_SHELVES];
    int code;
    bool writing;
    size_t page_size, dirty_bytes;
    uintptr_t last_put;
};

static MDB_val val_of(struct tm_span span)
{
    return (MDB_val){span.size, (void *)span.bytes};
}

static struct tm_span span_of(MDB_val val)
{
    return (struct tm_span){val.mv_data, val.mv_size};
}

static bool note(struct tm_db *db, int code)
{
    if (db->code == 0 && code != MDB_NOTFOUND)
        db->code = code;
    return code == 0;
}

static enum tm_status report(const struct tm_db *db, int code, struct tm_error *error)
{
    if (code == NEWER_FORMAT) {
        tm_fail(error, TM_STOPPED, "%s was written by a newer version of Tidemark", db->path);
        return tm_hint(error, "install that version again");
    }
    if (code < 0) {
        tm_fail(error, TM_STOPPED, "%s is damaged: %s", db->path, mdb_strerror(code));
        return tm_hint(
            error, "restore it from a backup, or remove it to start that part of the state afresh");
    }
    tm_fail(error, TM_RETRY, "cannot use %s: %s", db->path, g_strerror(code));
    return tm_hint(error,
                   "make sure that the state folder has free space and belongs to this user");
}

static size_t bytes_in_use(const struct tm_db *db, size_t *mapped)
{
    MDB_envinfo info;

    mdb_env_info(db->env, &info);
    *mapped = info.me_mapsize;
    return (info.me_last_pgno + 1) * db->page_size;
}

/* Reading a page beyond the end of the file would end the process. A commit can leave unused pages
 * there, so the file is then extended, and a short one is known to have been cut. */
static int check_length(const struct tm_db *db, bool extend)
{
    size_t mapped;
    const off_t wanted = (off_t)bytes_in_use(db, &mapped);
    struct stat file;
    int fd = -1;

    if (mdb_env_get_fd(db->env, &fd) != 0 || fstat(fd, &file) != 0)
        return errno;
    if (file.st_size >= wanted)
        return 0;
    if (!extend)
        return MDB_PAGE_NOTFOUND;
    return ftruncate(fd, wanted) == 0 && fdatasync(fd) == 0 ? 0 : errno;
}

static int finish(struct tm_db *db)
{
    for (size_t i = 0; i < TM_SHELVES; i++) {
        g_clear_pointer(&db->shelves[i].cursor, mdb_cursor_close);
        db->shelves[i].placed = db->shelves[i].knows_last = false;
    }
    if (db->code != 0)
        mdb_txn_abort(db->txn);
    else if (note(db, mdb_txn_commit(db->txn)) && db->writing)
        note(db, check_length(db, true));
    db->txn = NULL;

    const int code = db->code;

    pthread_mutex_unlock(&db->mutex);
    return code;
}

static int open_shelves(struct tm_db *db, bool create)
{
    const struct tm_span key = tm_span_text("format");
    struct tm_span stored = tm_span_text(G_STRINGIFY(TM_STATE_FORMAT));

    tm_db_begin(db, create);
    for (size_t i = 0; i < TM_SHELVES && db->code == 0; i++) {
        if (!note(db, mdb_dbi_open(db->txn, shelf_names[i], create ? MDB_CREATE : 0,
                                   &db->shelves[i].dbi)))
            tm_db_damaged(db);
        if (i != TM_SHELF_META)
            continue;
        if (create)
            tm_db_put(db, TM_SHELF_META, key, stored);
        else if (!tm_db_get(db, TM_SHELF_META, key, &stored))
            tm_db_damaged(db);
        else if (tm_span_compare(stored, tm_span_text(G_STRINGIFY(TM_STATE_FORMAT))) != 0)
            note(db, NEWER_FORMAT);
    }
    return finish(db);
}

static int open_file(struct tm_db *db, const char *path, bool create)
{
    MDB_stat stat;
    int code = mdb_env_create(&db->env);

    if (code == 0)
        code = mdb_env_set_maxdbs(db->env, TM_SHELVES);
    if (code == 0)
        code = mdb_env_set_mapsize(db->env, 2 * HEADROOM);
    if (code == 0)
        code = mdb_env_open(db->env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS, 0600);
    if (code != 0)
        return code;
    mdb_env_stat(db->env, &stat);
    db->page_size = stat.ms_psize;
    code = check_length(db, false);
    return code != 0 ? code : open_shelves(db, create);
}

/* A file gets its name only when it is whole, so one that is not whole is damaged. */
static int create_file(struct tm_db *db)
{
    g_autofree char *draft = g_strconcat(db->path, ".new", NULL);
    g_autofree char *folder = g_path_get_dirname(db->path);

    unlink(draft);

    int code = open_file(db, draft, true);
    const int fd = open(folder, O_RDONLY | O_CLOEXEC);

    if (code == 0 && (fd < 0 || rename(draft, db->path) != 0 || fsync(fd) != 0))
        code = errno;
    if (fd >= 0)
        close(fd);
    return code;
}

enum tm_status tm_db_open(const char *path, struct tm_db **db, struct tm_error *error)
{
    struct stat file;
    int code;

    *db = g_new0(struct tm_db, 1);
    (*db)->path = g_strdup(path);
    pthread_mutex_init(&(*db)->mutex, NULL);
    if (stat(path, &file) == 0)
        code = file.st_size == 0 ? MDB_INVALID : open_file(*db, path, false);
    else
        code = errno == ENOENT ? create_file(*db) : errno;
    if (code == 0)
        return TM_OK;
    report(*db, code, error);
    g_clear_pointer(db, tm_db_close);
    return error->status;
}

void tm_db_close(struct tm_db *db)
{
    mdb_env_close(db->env);
    pthread_mutex_destroy(&db->mutex);
    g_free(db->path);
    g_free(db);
}

void tm_db_begin(struct tm_db *db, bool write)
{
    size_t mapped;

    pthread_mutex_lock(&db->mutex);
    db->code = 0;
    db->writing = write;
    db->dirty_bytes = 0;

    const size_t used = bytes_in_use(db, &mapped);

    if (!write || used + HEADROOM <= mapped ||
        note(db, mdb_env_set_mapsize(db->env, used + 2 * HEADROOM)))
        note(db, mdb_txn_begin(db->env, NULL, write ? 0 : MDB_RDONLY, &db->txn));
}

enum tm_status tm_db_end(struct tm_db *db, struct tm_error *error)
{
    const int code = finish(db);

    return code == 0 ? TM_OK : report(db, code, error);
}

void tm_db_damaged(struct tm_db *db)
{
    note(db, MDB_CORRUPTED);
}

static bool move(struct tm_db *db, struct shelf *shelf, MDB_val *key, MDB_val *value,
                 MDB_cursor_op how)
{
    shelf->placed = false;
    if (db->code != 0 ||
        (!shelf->cursor && !note(db, mdb_cursor_open(db->txn, shelf->dbi, &shelf->cursor))))
        return false;
    return note(db, mdb_cursor_get(shelf->cursor, key, value, how));
}

static void set_last(struct shelf *shelf, struct tm_span key)
{
    shelf->last_size = MIN(key.size, sizeof shelf->last);
    memcpy(shelf->last, key.bytes, shelf->last_size);
    shelf->knows_last = true;
}

static bool is_past_end(struct tm_db *db, struct shelf *shelf, struct tm_span key)
{
    MDB_val last, value;

    if (!shelf->knows_last)
        set_last(shelf,
                 move(db, shelf, &last, &value, MDB_LAST) ? span_of(last) : tm_span_text(""));
    return tm_span_compare(key, (struct tm_span){shelf->last, shelf->last_size}) > 0;
}

bool tm_db_get(struct tm_db *db, enum tm_shelf shelf, struct tm_span key, struct tm_span *value)
{
    struct shelf *from = &db->shelves[shelf];
    MDB_val at, found;

    if (!from->placed || !move(db, from, &at, &found, MDB_NEXT) ||
        tm_span_compare(span_of(at), key) != 0) {
        at = val_of(key);
        if (is_past_end(db, from, key) || !move(db, from, &at, &found, MDB_SET))
            return false;
    }
    from->placed = true;
    *value = span_of(found);
    return true;
}

void tm_db_put(struct tm_db *db, enum tm_shelf shelf, struct tm_span key, struct tm_span value)
{
    struct shelf *to = &db->shelves[shelf];
    const bool append = is_past_end(db, to, key);
    MDB_val at = val_of(key);
    MDB_val room = {value.size, NULL};

    to->placed = false;
    if (db->code != 0 ||
        !note(db, mdb_cursor_put(to->cursor, &at, &room, MDB_RESERVE | (append ? MDB_APPEND : 0))))
        return;
    memcpy(room.mv_data, value.bytes, value.size);
    if (append)
        set_last(to, key);
    /* LMDB does not tell how many pages are dirty; a write far from the last is on another. */
    if ((uintptr_t)room.mv_data - db->last_put + db->page_size > 2 * db->page_size)
        db->dirty_bytes += db->page_size;
    db->dirty_bytes += key.size + value.size;
    db->last_put = (uintptr_t)room.mv_data;
}

void tm_db_delete(struct tm_db *db, enum tm_shelf shelf, struct tm_span key)
{
    struct shelf *from = &db->shelves[shelf];
    MDB_val at = val_of(key), value;

    if (move(db, from, &at, &value, MDB_SET) && note(db, mdb_cursor_del(from->cursor, 0)))
        db->dirty_bytes += db->page_size;
}

void tm_db_empty(struct tm_db *db, enum tm_shelf shelf)
{
    struct shelf *from = &db->shelves[shelf];

    g_clear_pointer(&from->cursor, mdb_cursor_close);
    from->placed = from->knows_last = false;
    if (db->code == 0)
        note(db, mdb_drop(db->txn, from->dbi, 0));
}

int64_t tm_db_count(struct tm_db *db, enum tm_shelf shelf)
{
    MDB_stat stat;

    return db->code == 0 && note(db, mdb_stat(db->txn, db->shelves[shelf].dbi, &stat))
               ? (int64_t)stat.ms_entries
               : 0;
}

static bool visit(struct tm_db *db, enum tm_shelf shelf, struct tm_span *key, struct tm_span *value,
                  MDB_cursor_op how)
{
    MDB_val at = val_of(*key), found;

    if (!move(db, &db->shelves[shelf], &at, &found, how))
        return false;
    *key = span_of(at);
    *value = span_of(found);
    return true;
}

bool tm_db_next(struct tm_db *db, enum tm_shelf shelf, struct tm_span *key, struct tm_span *value)
{
    return visit(db, shelf, key, value, MDB_NEXT);
}

bool tm_db_after(struct tm_db *db, enum tm_shelf shelf, struct tm_span *key, struct tm_span *value)
{
    const struct tm_span start = *key;

    if (start.size == 0)
        return visit(db, shelf, key, value, MDB_FIRST);
    return visit(db, shelf, key, value, MDB_SET_RANGE) &&
           (tm_span_compare(*key, start) != 0 || tm_db_next(db, shelf, key, value));
}

bool tm_db_is_full(const struct tm_db *db)
{
    return db->dirty_bytes > MAX_DIRTY_BYTES;
}
