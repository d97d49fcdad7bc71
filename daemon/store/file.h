/* The database file, opened for its one writer. */
#pragma once

#include <sys/types.h>

#include "db/db.h"

struct store_file {
    sqlite3 *db;
    int lock; /* keeps a second daemon out */
};

/* Creates it with `mode` if need be. A file that is not ours, or is newer, is left untouched. */
int store_file_open(struct store_file *file, const char *path, mode_t mode, struct error *error);
void store_file_close(struct store_file *file);
