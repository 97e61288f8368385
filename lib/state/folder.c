// SPDX-License-Identifier: MIT
/* Locks the state folder and keeps its catalogue. */
#include "lib/state/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static enum tm_status lock(struct tm_folder *folder, struct tm_error *error)
{
    struct stat info;

    if (g_mkdir_with_parents(folder->path, 0700) != 0 || stat(folder->path, &info) != 0 ||
        access(folder->path, R_OK | W_OK) != 0 ||
        (folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        tm_fail(error, TM_FAILED, "cannot use the state folder %s: %s", folder->path,
                g_strerror(errno));
        return tm_hint(error,
                       "run as the folder's owner, or name another with state_dir or --state-dir");
    }
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0) {
        tm_fail(error, TM_RETRY, "another Tidemark process is using the state folder %s",
                folder->path);
        return tm_hint(
            error, "stop it, ask it with \"tidemarkctl run\", or give this one its own state_dir");
    }
    return TM_OK;
}

/* Files that root made in the service's folder would be closed to the service. */
static enum tm_status check_owner(const struct tm_folder *folder, struct tm_error *error)
{
    struct stat info;

    if (fstat(folder->lock, &info) != 0 || geteuid() != 0 || info.st_uid == 0)
        return TM_OK;
    tm_fail(error, TM_FAILED, "the state folder %s belongs to another user", folder->path);
    return tm_hint(error, "start the service, or run this as that user: sudo -u '#%u' ...",
                   (unsigned)info.st_uid);
}

enum tm_status tm_folder_open(struct tm_folder *folder, const char *path, struct tm_error *error)
{
    g_autofree char *catalogue = g_build_filename(path, "catalogue.mdb", NULL);

    *folder = (struct tm_folder){.path = g_strdup(path), .lock = -1};
    if (lock(folder, error) == TM_OK && check_owner(folder, error) == TM_OK) {
        if (tm_db_open(catalogue, &folder->catalogue, error) == TM_OK)
            return TM_OK;
        error->status = TM_STOPPED;
    }
    tm_folder_close(folder);
    return error->status;
}

void tm_folder_close(struct tm_folder *folder)
{
    g_clear_pointer(&folder->catalogue, tm_db_close);
    g_clear_pointer(&folder->path, g_free);
    if (folder->lock >= 0)
        close(folder->lock);
    folder->lock = -1;
}

enum tm_status tm_catalogue_read(const struct tm_folder *folder, json_t **records,
                                 struct tm_error *error)
{
    struct tm_db *db = folder->catalogue;
    struct tm_span key = {0}, value;

    *records = json_object();
    tm_db_begin(db, false);
    for (bool more = tm_db_after(db, TM_SHELF_LEDGER, &key, &value); more;
         more = tm_db_next(db, TM_SHELF_LEDGER, &key, &value))
        if (json_object_setn_new(*records, key.bytes, key.size,
                                 json_loadb(value.bytes, value.size, 0, NULL)) != 0)
            tm_db_damaged(db);
    return tm_db_end(db, error);
}

enum tm_status tm_catalogue_write(const struct tm_folder *folder, json_t *records,
                                  struct tm_error *error)
{
    const char *name;
    json_t *record;

    tm_db_begin(folder->catalogue, true);
    json_object_foreach (records, name, record) {
        g_autofree char *text = json_dumps(record, JSON_COMPACT);

        if (text)
            tm_db_put(folder->catalogue, TM_SHELF_LEDGER, tm_span_text(name), tm_span_text(text));
        else
            tm_db_delete(folder->catalogue, TM_SHELF_LEDGER, tm_span_text(name));
    }
    return tm_db_end(folder->catalogue, error);
}
