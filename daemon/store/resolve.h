/*
 * Names a recording's stored addresses again, from the files as they are now. This waits on
 * inspectors and on the writer, so it runs as a job.
 */
#pragma once

#include "db/db.h"
#include "store/store.h"

struct resolved_file {
    const char *path, *build_id;
    const char *outcome; /* read, gone, changed or unreadable */
    int64_t addresses, improved;
    const char *missing_id; /* of a debug file that was looked for in vain, or NULL */
};

struct resolver {
    struct store *store;
    sqlite3 *db; /* a read-only connection of its own */
    struct error *error;
    bool (*is_cancelled)(void *context);
    int (*report)(void *context, const struct resolved_file *file); /* may be NULL */
    void *context;
};

/* Files are opened with the rights of whoever gave `given`, which may be empty. */
int resolve_recording(const struct resolver *resolver, int64_t recording_id, bool is_confined,
                      const struct given_files *given);
/* Completes the names that an earlier daemon was still waiting for. */
int resolve_pending(const struct resolver *resolver);
