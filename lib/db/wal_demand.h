/*
 * What the writer asks of readers when their transactions keep it from reusing the WAL. A demand is
 * a lock on one byte of the -wal file, so readers in any process see it, and it ends with the
 * writer. SQLite itself locks only the other files.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

enum wal_demand_kind {
    WAL_HOLD_BACK, /* begin no transaction */
    WAL_END_OLD,   /* end a transaction once it is older than WAL_READER_GRACE */
};

#define WAL_READER_GRACE (3 * SECOND)
/* How long the writer waits for readers, and a reader for the writer. */
#define WAL_LONGEST_WAIT (5 * SECOND)

/* The writer's side; withdrawn when zeroed. */
struct wal_demand {
    bool is_raised;
    int fd;
};

void wal_demand_raise(struct wal_demand *demand, const char *db_path, enum wal_demand_kind kind);
void wal_demand_withdraw(struct wal_demand *demand);

bool wal_demand_is_raised(const char *db_path, enum wal_demand_kind kind);
