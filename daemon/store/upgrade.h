/* Migrates a database of an older format as it is opened, and says so. */
#pragma once

#include "db/db.h"

/* After a failure the file is as it was. */
int upgrade_if_old(sqlite3 *db, const char *path, struct error *error);
