/* What a new database takes over from one that is lost: its persistent recordings, without rows. */
#pragma once

#include "base/mem.h"
#include "db/db.h"

/* Empty when zeroed. */
struct heritage {
    VEC(sqlite3_value *) values; /* row after row */
    int64_t last_id;             /* so that an old id never means a new recording */
};

/* Replaces it with whatever can still be read. */
void heritage_save(struct heritage *heritage, sqlite3 *db);
int heritage_restore(const struct heritage *heritage, sqlite3 *db, struct error *error);
void heritage_release(struct heritage *heritage);
