/* The tables of each format: making the current ones, reading older ones, and migrating those. */
#pragma once

#include "db/db.h"

/* Gives an empty database our marks and tables, in a transaction that the caller ends. */
int format_begin_new(sqlite3 *db, struct error *error);

/*
 * Like db_prepare, for a SELECT without a WITH that was written for the current tables. On a file
 * of an older format it gives what it would give after migrating. The statement must end with the
 * caller's transaction, since the daemon may migrate the file after that.
 */
int format_prepare(sqlite3 *db, const char *select, struct db_values values,
                   sqlite3_stmt **statement, struct error *error);

/* Told when each step begins, and about once a second while it runs. Steps count from 1. */
typedef void format_progress(void *context, int step, int steps, const char *doing);

/*
 * Brings the file from format `version` to the current one, in place and in one transaction. So
 * whatever fails, and whenever the process is killed, the file is whole and in one of the two.
 */
int format_migrate(sqlite3 *db, int version, format_progress *tell, void *context,
                   struct error *error);
/* Whether the table `frame` has that column. Returns 1, 0 or a failure. */
int format_has_start_lines(sqlite3 *db, struct error *error);
