/* Tells whether a file is ours and of a format that we know, and opens it for reading. */
#pragma once

#include "db/db.h"

/*
 * Judges a file by its first bytes, before SQLite can replay a journal into it. Returns 1 for our
 * format, 0 for an empty file. Closing `fd` drops the locks of this process's SQLite connections.
 */
int format_check_header(int fd, const char *path, struct error *error);
/* The same through a connection, which also sees what is still in the WAL. */
int format_check_version(sqlite3 *db, const char *path, struct error *error);
int format_open_reader(const char *path, sqlite3 **db, struct error *error);
/* The same for a program other than the daemon, which has no other connection to the file. */
int format_open_file(const char *path, sqlite3 **db, bool *writer_is_gone, struct error *error);
