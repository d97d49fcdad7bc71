/* The database file, opened for its one writer. */
#pragma once

#include <sys/types.h>

#include "store/file_watch.h"
#include "store/salvage.h"

#define STORE_ASIDE_INFIX ".corrupt-"
enum { STORE_BUSY_TIMEOUT_MS = 1000 };

/* It outlives the file, and carries over what the next one needs to know. */
struct store_place {
    const char *path;
    bool is_shared;      /* readable by `gid`; otherwise by its owner alone */
    gid_t gid;           /* or -1 */
    struct error damage; /* if its code is set, the file is set aside without another look */
    struct salvaged_recordings salvaged;
};

struct store_file {
    sqlite3 *db;
    int lock; /* keeps a second daemon out */
    struct file_watch watch;
    uint64_t wal_reserve; /* the bytes to set aside for the WAL, also once it is closed */
};

/*
 * Creates it if need be, also in the place of a damaged one, which is renamed. A file that is not
 * ours, or is newer, is left untouched.
 */
int store_file_open(struct store_file *file, struct store_place *place, struct error *error);
/* Whether it has been removed, renamed or replaced. */
bool store_file_is_gone(const struct store_file *file);
/* The same for its -wal or -shm: "-wal", "-shm" or NULL. A crash would lose what only they hold. */
const char *store_file_missing_part(const struct store_file *file);
/*
 * Saves what those hold into the file, and makes new ones. It can replace `db` also when it fails,
 * so no statement may be left. Readers can be in the way; try again then.
 */
int store_file_reopen(struct store_file *file, const struct store_place *place,
                      struct error *error);
void store_file_close(struct store_file *file);
