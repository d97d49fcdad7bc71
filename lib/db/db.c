#include "db/db.h"

#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"

int db_open(const char *path, int flags, sqlite3 **db, struct error *error)
{
    AUTO_FREE char *plain = mem_printf("%s%s", path[0] == '/' ? "" : "./", path);
    AUTO_DB *opened = NULL;
    if (sqlite3_open_v2(plain, &opened, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail(error, EIO, "cannot open %s: %s", path, sqlite3_errmsg(opened));
    *db = TAKE(opened);
    return 0;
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
