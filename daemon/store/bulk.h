/* Adds rows to one table many at a time: running a statement costs about as much as a row does. */
#pragma once

#include "store/writer.h"

/* The caller sets the fields up to `time_column`, and zeroes the rest. */
struct bulk {
    struct writer *writer;
    const char *table; /* a constant */
    /* A row whose key is taken replaces the other, or if this is set, takes the next nanosecond. */
    size_t time_column;

    size_t rows;
    VEC(struct db_value) values;
    VEC(char *) texts;
};

/* Texts must stay until bulk_end. */
void bulk_add(struct bulk *bulk, struct db_values row);
/* An untrusted name, cleaned, for the next row. */
struct db_value bulk_name(struct bulk *bulk, const char *name);
/* The same for a path, as path_escape makes it. */
struct db_value bulk_path(struct bulk *bulk, const char *path);
/* Writes the rows that are left. */
void bulk_end(struct bulk *bulk);

#define AUTO_BULK CLEANUP(bulk_end) struct bulk
