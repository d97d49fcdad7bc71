#include "store/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "format/migration.h"
#include "format/open.h"
#include "format/schema.h"
#include "store/reserve.h"
#include "store/upgrade.h"

enum { LOCK_TRIES = 10, LOCK_PAUSE_US = 10000, QUICKLY_CHECKED = 32 << 20 };
/* The WAL first: beside a new database, SQLite would delete it. */
static const char *const suffixes[] = {"-wal", "-shm", "-journal", ""};

static int take_lock(int fd, const char *path, struct error *error)
{
    /* Readers take it for an instant, to learn whether a daemon is there. */
    for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            return fail(error, errno, "cannot lock %s: %m" CURE "keep it on a local filesystem",
                        path);
        if (tries == LOCK_TRIES)
            return fail(error, EBUSY,
                        "another pmcd is using the database %s" CURE
                        "stop it, talk to it through its socket, or name another file with --db",
                        path);
        usleep(LOCK_PAUSE_US);
    }
    return 0;
}

/* In one transaction and before WAL mode, so that the marks are in the file's own header. */
static int create_schema(sqlite3 *db, const struct store_place *place, struct error *error)
{
    /* One's own file is mostly small, and each table and index takes a page, however empty. */
    if (!place->is_shared)
        TRY(db_script(db, "PRAGMA page_size = 2048", error));
    TRY(format_begin_new(db, error));
    TRY(salvaged_recordings_restore(&place->salvaged, db, error));
    return db_script(db, "COMMIT", error);
}

static void set_options(sqlite3 *db)
{
    sqlite3_busy_timeout(db, STORE_BUSY_TIMEOUT_MS);
    /* Until it is known to be good, closing must not copy the WAL into the file. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    /* Readers who cannot write to the directory need the -wal and -shm files to stay. */
    sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
}

static int begin_writing(sqlite3 *db, const char *path, struct error *error)
{
    if (db_script(
            db,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
            "SELECT count(*) FROM recording",
            error) < 0)
        return fail(error, -error->code, "cannot write to %s (%s)", path, ERROR_TEXT(error));
    TRY(upgrade_if_old(db, path, error));
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

static int prepare(sqlite3 *db, const struct store_place *place, struct error *error)
{
    const char *path = place->path;
    set_options(db);
    int64_t pages = 0;
    if (db_get_integer(db, "PRAGMA page_count", DB_NO_VALUES, &pages, error) < 0 ||
        (pages == 0 && create_schema(db, place, error) < 0))
        return error->code == -DB_DAMAGED
                   ? error->code
                   : fail(error, -error->code,
                          "cannot use %s (%s)" CURE "its directory must be writable, and have room",
                          path, ERROR_TEXT(error));
    TRY(format_check_version(db, path, error));
    if (place->damage.code) {
        *error = place->damage;
        return -DB_DAMAGED;
    }
    /* In a larger one, damage is found when something meets it. */
    if (pages && place->is_shared && db_file_bytes(path) < QUICKLY_CHECKED)
        TRY(db_check_whole(db, error));
    return begin_writing(db, path, error);
}

/* By path: closing a descriptor of one of them would drop SQLite's locks. */
static void share(const struct store_place *place)
{
    for (size_t i = 0; i < LENGTH(suffixes); i++) {
        AUTO_FREE char *path = mem_printf("%s%s", place->path, suffixes[i]);
        struct stat status;
        if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        bool has_group = place->gid == (gid_t)-1 || status.st_gid == place->gid ||
                         lchown(path, -1, place->gid) == 0;
        if (!has_group && !*suffixes[i])
            log_line("cannot give %s to group %u (%m); run pmcd as root, or as a member", path,
                     place->gid);
        /* Otherwise it would be open to whatever group it happens to have. */
        mode_t mode = has_group && place->gid != (gid_t)-1 ? 0640 : status.st_mode & 0640;
        if ((status.st_mode & 07777) != mode &&
            fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) < 0)
            log_line("cannot set the mode of %s: %m", path);
    }
}

static void share_and_watch(struct store_file *file, const struct store_place *place)
{
    if (place->is_shared)
        share(place);
    file_watch_end(&file->watch);
    file_watch_begin(&file->watch, file->lock, sqlite3_db_filename(file->db, "main"),
                     place->is_shared);
}

/* Without its header, it is known for ours only by the files that we leave beside it. */
static bool has_lost_header(int fd, const char *path)
{
    char start[16] = {0};
    AUTO_FREE char *wal = mem_printf("%s-wal", path), *index = mem_printf("%s-shm", path);
    return pread(fd, start, sizeof(start), 0) > 0 && access(wal, F_OK) == 0 &&
           access(index, F_OK) == 0 &&
           (memcmp(start, "SQLite format 3", sizeof(start)) != 0 || lseek(fd, 0, SEEK_END) < 512);
}

static int set_aside(const char *path, struct error *error)
{
    char stamp[32];
    struct tm fields;
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &fields));
    AUTO_FREE char *aside = mem_printf("%s" STORE_ASIDE_INFIX "%s", path, stamp);
    for (int number = 2; access(aside, F_OK) == 0; number++) {
        free(aside);
        aside = mem_printf("%s" STORE_ASIDE_INFIX "%s.%d", path, stamp, number);
    }
    for (size_t i = 0; i < LENGTH(suffixes); i++) {
        AUTO_FREE char *from = mem_printf("%s%s", path, suffixes[i]),
                       *to = mem_printf("%s%s", aside, suffixes[i]);
        if (rename(from, to) < 0 && errno != ENOENT)
            return fail(error, errno, "%s, and %s cannot be renamed (%m)" CURE "move it aside",
                        ERROR_TEXT(error), from);
    }
    log_line("%s; it is set aside as %s, where 'sqlite3 FILE .recover' may save some of it, and a "
             "new one is begun",
             ERROR_TEXT(error), aside);
    return -DB_DAMAGED;
}

/* Fails with DB_DAMAGED once it has made way for another try. */
static int try_open(struct store_file *file, struct store_place *place, struct error *error)
{
    const char *path = place->path;
    AUTO_CLOSE int lock =
        open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, place->is_shared ? 0640 : 0600);
    if (lock < 0)
        return fail(error, errno,
                    "cannot open the database %s: %m" CURE "name a writable place with --db", path);
    TRY(take_lock(lock, path, error));
    AUTO_DB *db = NULL;
    int result = format_check_header(lock, path, error);
    if (result == -EINVAL && (place->damage.code || has_lost_header(lock, path)))
        result = fail(error, DB_DAMAGED, "the database is damaged: its header is gone");
    if (result >= 0)
        result = db_open(path, SQLITE_OPEN_READWRITE, &db, error) ?: prepare(db, place, error);
    place->damage.code = 0;
    if (result == -DB_DAMAGED) {
        if (db)
            salvaged_recordings_save(&place->salvaged, db);
        sqlite3_close(TAKE(db));
        return set_aside(path, error);
    }
    TRY(result);
    *file = (struct store_file){TAKE(db), take_fd(&lock)};
    share_and_watch(file, place);
    return 0;
}

int store_file_open(struct store_file *file, struct store_place *place, struct error *error)
{
    int result = try_open(file, place, error);
    return result == -DB_DAMAGED ? try_open(file, place, error) : result;
}

bool store_file_is_gone(const struct store_file *file)
{
    return file_watch_has_moved(&file->watch, WATCHED_DB);
}

const char *store_file_missing_part(const struct store_file *file)
{
    return file_watch_has_moved(&file->watch, WATCHED_WAL)   ? "-wal"
           : file_watch_has_moved(&file->watch, WATCHED_SHM) ? "-shm"
                                                             : NULL;
}

int store_file_reopen(struct store_file *file, const struct store_place *place, struct error *error)
{
    char *const *paths = file->watch.paths;
    if (sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) !=
        SQLITE_OK)
        return db_fail(file->db, error);
    /* A connection opens the other two files only with its first statement. */
    sqlite3 *db = NULL;
    TRY(db_open(paths[WATCHED_DB], SQLITE_OPEN_READWRITE, &db, error));
    sqlite3_close(file->db);
    file->db = db;
    /* Both, since a reader that still has one of the old ones must not pair it with a new one. */
    unlink(paths[WATCHED_WAL]);
    unlink(paths[WATCHED_SHM]);
    file->watch.inodes[WATCHED_WAL] = 0;
    set_options(db);
    TRY(begin_writing(db, place->path, error));
    share_and_watch(file, place);
    /* The connections of one process share one -shm, until the last of them is closed. */
    return store_file_missing_part(file) ? fail(error, EBUSY, "a query is still running") : 0;
}

/* Left where it is, the WAL would be replayed into whichever database takes the name. */
static void take_wal_along(const struct store_file *file)
{
    const struct file_watch *watch = &file->watch;
    AUTO_FREE char *link = mem_printf("/proc/self/fd/%d", file->lock);
    AUTO_FREE char *new_name = file_read_link(AT_FDCWD, link);
    AUTO_FREE char *new_wal = mem_printf("%s-wal", new_name ?: "");
    bool is_needed =
        new_name && access(new_name, F_OK) == 0 && db_wal_bytes(watch->paths[WATCHED_DB]);
    if (!file_watch_has_moved(watch, WATCHED_WAL) &&
        (!is_needed ||
         renameat2(AT_FDCWD, watch->paths[WATCHED_WAL], AT_FDCWD, new_wal, RENAME_NOREPLACE) < 0))
        unlink(watch->paths[WATCHED_WAL]);
    if (!file_watch_has_moved(watch, WATCHED_SHM))
        unlink(watch->paths[WATCHED_SHM]);
}

void store_file_close(struct store_file *file)
{
    if (!file->db)
        return;
    if (store_file_is_gone(file))
        take_wal_along(file);
    sqlite3_close(TAKE(file->db));
    reserve_wal(file->watch.paths[WATCHED_DB], file->wal_reserve);
    file_watch_end(&file->watch);
    /* Only now: closing any descriptor of the file drops SQLite's own locks on it. */
    close(file->lock);
}
