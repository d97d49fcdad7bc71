/*
 * A module is one body of code: a version of a file, the kernel, or a process's generated code.
 * It is shared between threads by reference count, and constant except where noted.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/scope.h"
#include "inspect/backoff.h"
#include "inspect/reach.h"

#define MODULE_DEBUG_DIRECTORY "/usr/lib/debug"

enum module_kind {
    MODULE_FILE,
    MODULE_VDSO,
    MODULE_KERNEL,
    MODULE_ANONYMOUS,
    MODULE_UNKNOWN,
};

struct module {
    uint64_t serial; /* never reused, so caches can key on it without a reference */
    atomic_int references;
    enum module_kind kind;
    char *path;   /* as the process saw it; untrusted bytes */
    char *symbol; /* if all of it is one function, known without an inspector */
    int64_t size, mtime_ns;
    uint64_t server; /* the file's device, if that is no disk and so may never answer; else 0 */
    int fd;          /* O_PATH; -1 if there is no file, or it could not be reached */
    int root;        /* O_PATH, of the process that mapped it; -1 for ours */
    /* Its /usr/lib/debug, or for generated code its /tmp, or -1. A mount leaves a dead root. */
    int annex;
    struct user user; /* the paths that it suggests are opened with these rights */
    bool is_confined; /* it serves that user alone, who is confined */
    atomic_bool unreadable, unnameable; /* its file changed: ask no more for rules, or for names */
    struct backoff rules_backoff, names_backoff; /* after any other failure */

    /* Generated code is named by its process's perf map. */
    atomic_bool is_abandoned; /* the process has ended */
    uint32_t map_pid;         /* as the process knows itself */
    int64_t born_ns;          /* an older map is another process's */
    struct module *whole;     /* a reference, if this is a view of that */
    int64_t certain,
        possible; /* bytes of the map that were written when a view's samples were taken */

    /* Only while names are resolved again: files that a client vouches for, ending in NULL. */
    char *const *debug_files;
    struct user caller;
};

/* `offset` is into the module's file; for the kernel and generated code it is the address. */
struct code_address {
    struct module *module;
    uint64_t offset;
};

/* Takes over `fd`. */
struct module *module_new(enum module_kind kind, const char *path, int fd);
struct module *module_view(struct module *whole, int64_t certain, int64_t possible);
uint64_t module_newest_serial(void);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);
DEFINE_CLEANUP(struct module *, module_unref)

/* These last as long as the program. */
struct module *module_kernel(void);
struct module *module_unknown(void);

/* Opens the content for an inspector, if it is still what was mapped. May wait for a disk. */
int module_open(const struct module *module);
bool module_is_unchanged(const struct module *module);
/* An O_PATH descriptor of the perf map for generated code, if there is one to be trusted; else -1.
 */
int module_find_perf_map(const struct module *module, unsigned reach_flags, int64_t *size,
                         int64_t *mtime_ns);

/* Whether rules that are not in the cache cannot be had for now. */
static inline bool module_lacks_rules(const struct module *module)
{
    return module->unreadable || backoff_is_pausing(&module->rules_backoff);
}

static inline struct module *module_whole(struct module *module)
{
    return module->whole ?: module;
}
