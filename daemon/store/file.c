#include "store/file.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/mem.h"
#include "db/schema.h"

enum { BUSY_TIMEOUT_MS = 1000, LOCK_TRIES = 10, LOCK_PAUSE_US = 10000 };

static int take_lock(int fd, const char *path, struct error *error)
{
    /* Readers take it for an instant, to learn whether a daemon is there. */
    for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            return fail(error, errno, "cannot lock %s: %m; keep it on a local filesystem", path);
        if (tries == LOCK_TRIES)
            return fail(error, EBUSY,
                        "another pmcd is using the database %s; stop it, talk to it "
                        "through its socket, or name another file with --db",
                        path);
        usleep(LOCK_PAUSE_US);
    }
    return 0;
}

/* In one transaction and before WAL mode, so that the marks are in the file's own header. */
static int create_schema(sqlite3 *db, struct error *error)
{
    AUTO_FREE char *script =
        mem_printf("PRAGMA auto_vacuum = INCREMENTAL; BEGIN;"
                   "PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;",
                   SCHEMA_APPLICATION_ID, SCHEMA_VERSION, schema_sql);
    return db_script(db, script, error);
}

static int prepare(sqlite3 *db, const char *path, struct error *error)
{
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    /* Until the version is known, closing must not copy the WAL into the file. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int64_t pages = 0;
    if (db_get_integer(db, "PRAGMA page_count", DB_NO_VALUES, &pages, error) < 0 ||
        (pages == 0 && create_schema(db, error) < 0))
        return fail(error, -error->code,
                    "cannot use %s (%s); its directory must be writable, and "
                    "have room",
                    path, error->text);
    TRY(db_check_version(db, path, error));
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    /* Readers who cannot write to the directory need the -wal and -shm files to stay. */
    sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (db_script(db,
                  "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                  "PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST;"
                  "UPDATE recording SET state = 'interrupted', stopped_ns = updated_ns,"
                  "  end_reason = 'the daemon died' WHERE state = 'running'",
                  error) < 0)
        return fail(error, -error->code, "cannot write to %s (%s)", path, error->text);
    return 0;
}

int store_file_open(struct store_file *file, const char *path, mode_t mode, struct error *error)
{
    AUTO_CLOSE int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, mode);
    if (lock < 0)
        return fail(error, errno,
                    "cannot open the database %s: %m; name a writable place with --db", path);
    TRY(take_lock(lock, path, error));
    TRY(db_check_header(lock, path, error));
    AUTO_DB *db = NULL;
    TRY(db_open(path, SQLITE_OPEN_READWRITE, &db, error));
    TRY(prepare(db, path, error));
    *file = (struct store_file){TAKE(db), take_fd(&lock)};
    return 0;
}

void store_file_close(struct store_file *file)
{
    if (!file->db)
        return;
    sqlite3_close(TAKE(file->db));
    /* Only now: closing any descriptor of the file drops SQLite's own locks on it. */
    close(file->lock);
}
