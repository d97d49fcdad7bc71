/* A thin layer over SQLite's connections and statements. It knows nothing of our tables. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/scope.h"

/* The errno with which anything here fails on a corrupt file. */
enum { DB_DAMAGED = EUCLEAN };

DEFINE_CLEANUP(sqlite3 *, sqlite3_close_v2)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)
#define AUTO_DB CLEANUP(sqlite3_close_v2p) sqlite3
#define AUTO_STATEMENT CLEANUP(sqlite3_finalizep) sqlite3_stmt

/* `flags` are SQLite's. The path is never taken for a URI or for ":memory:". */
int db_open(const char *path, int flags, sqlite3 **db, struct error *error);
/* Reads all of the file, to see whether it is damaged. */
int db_check_whole(sqlite3 *db, struct error *error);
/* The size of the database with its WAL. */
uint64_t db_file_bytes(const char *path);
uint64_t db_wal_bytes(const char *path);

struct db_value {
    enum { DB_NULL, DB_INTEGER, DB_TEXT, DB_BLOB } type;
    int64_t integer;  /* or a blob's size */
    const char *text; /* must stay until the statement is reset */
};

static inline struct db_value db_integer(int64_t integer)
{
    return (struct db_value){.type = DB_INTEGER, .integer = integer};
}

/* `none` is stored as NULL. */
static inline struct db_value db_optional(int64_t integer, int64_t none)
{
    return integer == none ? (struct db_value){.type = DB_NULL} : db_integer(integer);
}

static inline struct db_value db_text(const char *text)
{
    return (struct db_value){.type = text ? DB_TEXT : DB_NULL, .text = text};
}

static inline struct db_value db_blob(const void *bytes, size_t size)
{
    return (struct db_value){bytes ? DB_BLOB : DB_NULL, (int64_t)size, bytes};
}

struct db_values {
    const struct db_value *at;
    size_t count;
};
#define DB_VALUES(...)                                    \
    ((struct db_values){(struct db_value[]){__VA_ARGS__}, \
                        sizeof((struct db_value[]){__VA_ARGS__}) / sizeof(struct db_value)})
#define DB_NO_VALUES ((struct db_values){0})

/* Describes the connection's latest failure. */
int db_fail(sqlite3 *db, struct error *error);
int db_prepare(sqlite3 *db, const char *sql, struct db_values values, sqlite3_stmt **statement,
               struct error *error);
/* Resets the statement, and binds as many of `values` as it has parameters. */
void db_bind(sqlite3_stmt *statement, struct db_values values);
/* Returns 1 for a row and 0 at the end. */
int db_step(sqlite3_stmt *statement, struct error *error);
int db_script(sqlite3 *db, const char *sql, struct error *error);
/* The first column of the first row; 0 if there is none. */
int db_get_integer(sqlite3 *db, const char *sql, struct db_values values, int64_t *integer,
                   struct error *error);

/* "" for NULL. Valid until the next step. */
static inline const char *db_column_text(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? text : "";
}
