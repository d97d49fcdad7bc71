#include "db/db.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/mem.h"
#include "db/schema.h"
#include "format/migration.h"

enum { BUSY_TIMEOUT_MS = 5000 };

static int check_marks(int64_t application, int64_t version, const char *path, struct error *error)
{
    if (application != SCHEMA_APPLICATION_ID || version < 1)
        return fail(error, EINVAL,
                    "%s is not a pmcd database and was left untouched; name another with --db",
                    path);
    if (version > SCHEMA_VERSION)
        return fail(error, ENOTSUP,
                    "%s has format %d, newer than this program's %d, and was left untouched; "
                    "upgrade pmcd or name another file with --db",
                    path, (int)version, SCHEMA_VERSION);
    return 1;
}

int db_check_header(int fd, const char *path, struct error *error)
{
    uint8_t header[100];
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, EINVAL, "%s is not a regular file; name a database file with --db",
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

int db_check_version(sqlite3 *db, const char *path, struct error *error)
{
    int64_t application, version;
    if (db_get_integer(db, "PRAGMA application_id", DB_NO_VALUES, &application, error) < 0 ||
        db_get_integer(db, "PRAGMA user_version", DB_NO_VALUES, &version, error) < 0)
        return error->code == -DB_DAMAGED
                   ? error->code
                   : fail(error, EIO,
                          "cannot read %s (%s); it and its -wal and -shm must be readable", path,
                          sqlite3_errmsg(db));
    return check_marks(application, version, path, error);
}

int db_open(const char *path, int flags, sqlite3 **db, struct error *error)
{
    AUTO_FREE char *plain = mem_printf("%s%s", path[0] == '/' ? "" : "./", path);
    AUTO_DB *opened = NULL;
    if (sqlite3_open_v2(plain, &opened, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail(error, EIO, "cannot open %s: %s", path, sqlite3_errmsg(opened));
    *db = TAKE(opened);
    return 0;
}

int db_begin_schema(sqlite3 *db, struct error *error)
{
    return format_begin_new(db, error);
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
    return db_check_version(db, path, error);
}

int db_open_reader(const char *path, sqlite3 **db, struct error *error)
{
    AUTO_DB *opened = NULL;
    TRY(db_open(path, SQLITE_OPEN_READONLY, &opened, error));
    int result = begin_reading(opened, path, error), code = sqlite3_errcode(opened);
    /* With its links followed, as SQLite has looked for the others. */
    AUTO_FREE char *real = mem_strdup(sqlite3_db_filename(opened, "main"));
    if (result < 0 && (code == SQLITE_READONLY || code == SQLITE_CANTOPEN) &&
        (is_missing(real, "-wal") || is_missing(real, "-shm"))) {
        sqlite3_close(TAKE(opened));
        result = open_lone_file(real, !is_missing(real, "-wal"), &opened, error)
                     ?: begin_reading(opened, path, error);
    }
    TRY(result);
    *db = TAKE(opened);
    return 0;
}

int db_open_file(const char *path, sqlite3 **db, bool *writer_is_gone, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(error, errno, "cannot read %s: %m; %s", path,
                    errno == ENOENT ? "start pmcd, or name another file with --db"
                                    : "run as the user who recorded it, or join the file's group");
    int is_ours = db_check_header(fd, path, error);
    TRY(is_ours);
    if (!is_ours)
        return fail(error, ENOENT, "%s is empty; make a recording with 'pmcctl record'", path);
    *writer_is_gone = flock(fd, LOCK_SH | LOCK_NB) == 0;
    scope_close(&fd); /* before SQLite takes locks that this would drop */
    return db_open_reader(path, db, error);
}

static uint64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

uint64_t db_wal_bytes(const char *path)
{
    AUTO_FREE char *wal = mem_printf("%s-wal", path);
    return size_of(wal);
}

uint64_t db_file_bytes(const char *path)
{
    return size_of(path) + db_wal_bytes(path);
}

int db_fail(sqlite3 *db, struct error *error)
{
    switch (sqlite3_errcode(db) & 0xff) {
    case SQLITE_FULL:
        return fail(error, ENOSPC, "database error: %s", sqlite3_errmsg(db));
    case SQLITE_INTERRUPT:
        return fail(error, EINTR, "the query was interrupted");
    case SQLITE_BUSY:
        return fail(error, EBUSY, "database error: %s", sqlite3_errmsg(db));
    case SQLITE_NOMEM:
        return fail(error, ENOMEM, "the query ran out of memory");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return fail(error, DB_DAMAGED, "the database is damaged: %s", sqlite3_errmsg(db));
    default:
        return fail(error, EIO, "database error: %s", sqlite3_errmsg(db));
    }
}

int db_check_whole(sqlite3 *db, struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(db, "PRAGMA quick_check(1)", DB_NO_VALUES, &row, error));
    TRY(db_step(row, error));
    const char *verdict = db_column_text(row, 0), *last_line = strrchr(verdict, '\n');
    return strcmp(verdict, "ok") == 0 ? 0
                                      : fail(error, DB_DAMAGED, "the database is damaged: %s",
                                             last_line ? last_line + 1 : verdict);
}

void db_bind(sqlite3_stmt *statement, struct db_values values)
{
    sqlite3_reset(statement);
    int parameters = sqlite3_bind_parameter_count(statement);
    for (int i = 0; values.at && i < parameters && (size_t)i < values.count; i++) {
        const struct db_value *value = &values.at[i];
        if (value->type == DB_INTEGER)
            sqlite3_bind_int64(statement, i + 1, value->integer);
        else if (value->type == DB_TEXT)
            sqlite3_bind_text(statement, i + 1, value->text, -1, SQLITE_STATIC);
        else if (value->type == DB_BLOB)
            sqlite3_bind_blob(statement, i + 1, value->text, (int)value->integer, SQLITE_STATIC);
        else
            sqlite3_bind_null(statement, i + 1);
    }
}

int db_prepare(sqlite3 *db, const char *sql, struct db_values values, sqlite3_stmt **statement,
               struct error *error)
{
    if (sqlite3_prepare_v2(db, sql, -1, statement, NULL) != SQLITE_OK)
        return db_fail(db, error);
    db_bind(*statement, values);
    return 0;
}

int db_step(sqlite3_stmt *statement, struct error *error)
{
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW || result == SQLITE_DONE)
        return result == SQLITE_ROW;
    return db_fail(sqlite3_db_handle(statement), error);
}

int db_script(sqlite3 *db, const char *sql, struct error *error)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : db_fail(db, error);
}

int db_get_integer(sqlite3 *db, const char *sql, struct db_values values, int64_t *integer,
                   struct error *error)
{
    AUTO_STATEMENT *statement = NULL;
    TRY(db_prepare(db, sql, values, &statement, error));
    int found = db_step(statement, error);
    if (found >= 0)
        *integer = found ? sqlite3_column_int64(statement, 0) : 0;
    return MIN(found, 0);
}
