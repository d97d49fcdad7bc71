/*
 * A module is one body of code: a version of a file, the kernel, or a process's generated code.
 * It is shared between threads by reference count, and constant except where noted.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/scope.h"

enum module_kind {
    MODULE_FILE,
    MODULE_VDSO,
    MODULE_KERNEL,
    MODULE_ANONYMOUS,
    MODULE_UNKNOWN,
};

struct module {
    atomic_int references;
    uint64_t serial; /* never reused, so caches can key on it without a reference */
    enum module_kind kind;
    char *path; /* as the process saw it; untrusted bytes */
    int fd;     /* O_PATH; -1 if there is no file, or it could not be reached */
    int64_t size, mtime_ns;
    atomic_bool unreadable,
        unnameable; /* it changed, or that inspector failed on it: ask no more */
};

/* `offset` is into the module's file; for the kernel and generated code it is the address. */
struct code_address {
    struct module *module;
    uint64_t offset;
};

/* Takes over `fd`. */
struct module *module_new(enum module_kind kind, const char *path, int fd);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);
DEFINE_CLEANUP(struct module *, module_unref)

/* These last as long as the program. */
struct module *module_kernel(void);
struct module *module_unknown(void);

/* Opens the content for an inspector, if it is still what was mapped. May wait for a disk. */
int module_open(const struct module *module);
bool module_is_unchanged(const struct module *module);
