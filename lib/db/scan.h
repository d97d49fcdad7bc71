/*
 * Has SQLite call us for each row, which takes half the time of stepping to it and asking for its
 * columns. The statement is "SELECT each_row(COLUMN, ...) FROM ...".
 */
#pragma once

#include "db/db.h"

/* A failure ends the scan. It may run other statements, and other scans. */
typedef int scan_visitor(void *context, sqlite3_value **columns);

int scan_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error);
int scan_run(sqlite3_stmt *statement, struct db_values values, scan_visitor *visit, void *context,
             struct error *error);
