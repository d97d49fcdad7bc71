/*
 * Finds the very file behind a mapping, whatever its path names by now, and keeps one module for
 * each version of each file. It belongs to the collector thread, and never reads from a disk.
 */
#pragma once

#include "model/module.h"
#include "model/task_event.h"

struct catalog;

/* `forget` is told of each module that the catalog lets go. */
struct catalog *catalog_new(int proc, void (*forget)(void *context, uint64_t serial),
                            void *context);
void catalog_free(struct catalog *catalog);

/* Who mapped it, and when. */
struct mapper {
    uint32_t tid;
    uint32_t parent_pid;       /* whose root may serve once the task is gone; or 0 */
    int64_t unix_ns;           /* 0 if it is mapped right now */
    const struct user *viewer; /* if set, the module is for this user alone, and has their rights */
    int64_t time;              /* as unix_ns, by the monotonic clock */
};

/* Returns a new reference. If the file cannot be reached, the module has no descriptor. */
struct module *catalog_file(struct catalog *catalog, const struct map_record *record,
                            struct mapper mapper);
struct module *catalog_vdso(struct catalog *catalog);
/* For the generated code of a process that was forked at `born_ns`, in Unix time. */
struct module *catalog_generated(struct catalog *catalog, uint32_t pid, struct mapper mapper,
                                 int64_t born_ns);
/* Whether one of those failed to reach the module's code or names, perhaps only for the moment. */
static inline bool catalog_has_missed(const struct module *module)
{
    return module->kind == MODULE_GENERATED
               ? !module->generated.map_pid
               : module_name_source(module) == NAMES_IN_ELF && module->file.fd < 0;
}
bool catalog_is_same_file(const struct module *module, int directory, const char *path);

enum sweep {
    SWEEP_STALE, /* what nothing has used for a while */
    SWEEP_IDLE,  /* also all that is unused but the system's own files, which the next recording
                    needs */
    SWEEP_ALL,   /* all that is unused */
};
/* Lets go of files. Returns when to come back for the rest, or 0 if it holds none. */
int64_t catalog_sweep(struct catalog *catalog, int64_t now, enum sweep how);
