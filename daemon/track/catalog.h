/*
 * Finds the very file behind a mapping, whatever its path names by now, and keeps one module for
 * each version of each file. It belongs to the collector thread, and never reads from a disk.
 */
#pragma once

#include "track/event.h"

struct catalog;

/* `forget` is told of each module that the catalog lets go. */
struct catalog *catalog_new(int proc, void (*forget)(void *context, uint64_t serial),
                            void *context);
void catalog_free(struct catalog *catalog);

/* Who mapped it, and when. */
struct mapper {
    uint32_t tid;
    uint32_t parent_pid; /* whose root may serve once the task is gone; or 0 */
    int64_t unix_ns;     /* 0 if it is mapped right now */
};

/* Returns a new reference. If the file cannot be reached, the module has no descriptor. */
struct module *catalog_file(struct catalog *catalog, const struct map_record *record,
                            struct mapper mapper);
struct module *catalog_vdso(struct catalog *catalog);
bool catalog_is_same_file(const struct module *module, int directory, const char *path);

/* Lets go of files that nothing has used for a while, or else of all that nothing uses.
 * Returns how many it still holds. */
size_t catalog_sweep(struct catalog *catalog, int64_t now, bool thorough);
