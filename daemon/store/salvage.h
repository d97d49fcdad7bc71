/* What a new database takes over from one that is lost: its persistent recordings, without rows. */
#pragma once

#include "base/mem.h"
#include "db/db.h"

/* Empty when zeroed. */
struct salvaged_recordings {
    VEC(sqlite3_value *) values; /* row after row */
    int64_t last_id;             /* so that an old id never means a new recording */
};

/* Replaces it with whatever can still be read. */
void salvaged_recordings_save(struct salvaged_recordings *salvaged, sqlite3 *db);
int salvaged_recordings_restore(const struct salvaged_recordings *salvaged, sqlite3 *db,
                                struct error *error);
void salvaged_recordings_release(struct salvaged_recordings *salvaged);
