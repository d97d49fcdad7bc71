/* Writes a profile's stacks and samples into a database, with nothing that they do not use. */
#pragma once

#include "query/profile.h"

/* The last ids given out. */
struct excerpt_ids {
    int64_t code, module;
};

/* The profile must have every detail, and a step of 1. */
int excerpt_write_samples(sqlite3 *db, const struct profile *profile, struct excerpt_ids *ids,
                          struct error *error);
