#include "format/open.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/mem.h"
#include "format/schema.h"

enum { BUSY_TIMEOUT_MS = 5000 };

static int check_marks(int64_t application, int64_t version, const char *path, struct error *error)
{
    if (application != SCHEMA_APPLICATION_ID || version < 1)
        return fail(
            error, EINVAL,
            "%s is not a pmcd database and was left untouched" CURE "name another with --db", path);
    if (version > SCHEMA_VERSION)
        return fail(error, ENOTSUP,
                    "%s has format %d, newer than this program's %d, and was left untouched" CURE
                    "upgrade pmcd or name another file with --db",
                    path, (int)version, SCHEMA_VERSION);
    return 1;
}

int format_check_header(int fd, const char *path, struct error *error)
{
    uint8_t header[100];
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, EINVAL, "%s is not a regular file" CURE "name a database file with --db",
                    path);
    ssize_t size = pread(fd, header, sizeof(header), 0);
    if (size < 0)
        return fail(error, errno, "cannot read %s: %m", path);
    if (size == 0)
        return 0;
    struct cursor in = cursor_over(header, size);
    bool is_sqlite = cursor_accept(&in, "SQLite format 3");
    cursor_take(&in, 45);
    uint32_t version = be32toh(cursor_u32(&in));
    cursor_take(&in, 4);
    uint32_t application = be32toh(cursor_u32(&in));
    return check_marks(is_sqlite ? application : 0, version, path, error);
}

int format_check_version(sqlite3 *db, const char *path, struct error *error)
{
    int64_t application, version;
    if (db_get_integer(db, "PRAGMA application_id", DB_NO_VALUES, &application, error) < 0 ||
        db_get_integer(db, "PRAGMA user_version", DB_NO_VALUES, &version, error) < 0)
        return error->code == -DB_DAMAGED
                   ? error->code
                   : fail(error, EIO,
                          "cannot read %s (%s)" CURE "it and its -wal and -shm must be readable",
                          path, sqlite3_errmsg(db));
    return check_marks(application, version, path, error);
}

/*
 * SQLite reads a file in WAL mode through two more beside it, and fails where it can neither find
 * nor make them. A writer always has both, so there is none, and no lock or shared index is needed.
 */
static int open_lone_file(const char *path, bool has_wal, sqlite3 **db, struct error *error)
{
    AUTO_BUFFER uri = {0};
    buffer_add_text(&uri, "file:");
    for (const char *at = path; *at; at++)
        buffer_printf(&uri, "%%%02x", (unsigned char)*at);
    buffer_add_text(&uri, has_wal ? "?vfs=unix-none" : "?immutable=1");
    if (sqlite3_open_v2(uri.at, db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return fail(error, EIO, "cannot open %s: %s", path, sqlite3_errmsg(*db));
    /* This keeps the WAL's index in our own memory. */
    return db_script(*db, "PRAGMA locking_mode = EXCLUSIVE", error);
}

static bool is_missing(const char *path, const char *suffix)
{
    AUTO_FREE char *whole = mem_printf("%s%s", path, suffix);
    return access(whole, F_OK) < 0 && errno == ENOENT;
}

static int begin_reading(sqlite3 *db, const char *path, struct error *error)
{
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    /* The file may come from someone else. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return format_check_version(db, path, error);
}

int format_open_reader(const char *path, sqlite3 **db, struct error *error)
{
    AUTO_DB *opened = NULL;
    TRY(db_open(path, SQLITE_OPEN_READONLY, &opened, error));
    int result = begin_reading(opened, path, error), code = sqlite3_extended_errcode(opened);
    /* With its links followed, as SQLite has looked for the others. */
    AUTO_FREE char *real = mem_strdup(sqlite3_db_filename(opened, "main"));
    bool cannot_make = ((code & 0xff) == SQLITE_READONLY || (code & 0xff) == SQLITE_CANTOPEN) &&
                       (is_missing(real, "-wal") || is_missing(real, "-shm"));
    bool has_no_room = code == SQLITE_IOERR_SHMSIZE || code == SQLITE_IOERR_SHMOPEN;
    if (result < 0 && (cannot_make || (has_no_room && !db_wal_bytes(real)))) {
        sqlite3_close(TAKE(opened));
        result = open_lone_file(real, db_wal_bytes(real), &opened, error)
                     ?: begin_reading(opened, path, error);
    }
    TRY(result);
    *db = TAKE(opened);
    return 0;
}

int format_open_file(const char *path, sqlite3 **db, bool *writer_is_gone, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(error, errno, "cannot read %s: %m" CURE "%s", path,
                    errno == ENOENT ? "start pmcd, or name another file with --db"
                                    : "run as the user who recorded it, or join the file's group");
    int is_ours = format_check_header(fd, path, error);
    TRY(is_ours);
    if (!is_ours)
        return fail(error, ENOENT, "%s is empty" CURE "make a recording with 'pmcctl record'",
                    path);
    *writer_is_gone = flock(fd, LOCK_SH | LOCK_NB) == 0;
    scope_close(&fd); /* before SQLite takes locks that this would drop */
    return format_open_reader(path, db, error);
}
