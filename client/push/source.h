/*
 * Several databases may be shipped under one host's name, so a recording that a pusher does not
 * find may be another's. Each cursor therefore names its source: the machine, and the database's
 * path there. A new database in place of a lost one is the same source.
 */
#pragma once

#include "push/progress.h"

/* Never 0. */
int64_t source_identify(struct shipper *shipper, const char *db_path);
/* Returns whether that recording, which `db` does not have, came from this source. */
int source_had(int64_t source, sqlite3 *db, const struct progress *progress, struct error *error);
