/*
 * A module is one body of code, and a frame is an offset in one. Modules are shared between threads
 * by reference count, and are constant except for their atomic fields.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/backoff.h"
#include "base/scope.h"
#include "model/interpreter.h"
#include "model/user.h"

#define MODULE_DEBUG_DIRECTORY "/usr/lib/debug"
enum { MODULE_CORE_KERNEL_SERIAL = 1 };

/* Each has a row in the table of module.c, and the comments name its member of the union. */
enum module_kind {
    MODULE_FILE,            /* file: one version of a program or library */
    MODULE_VDSO,            /* file: our copy of it */
    MODULE_KERNEL,          /* its core, or its loadable modules as they were at some time */
    MODULE_KERNEL_FUNCTION, /* name: such as a BPF program */
    MODULE_GENERATED,       /* generated: all the code that one process made for itself */
    MODULE_GENERATED_VIEW,  /* view: the same, as far as its perf map had told at some time */
    MODULE_DUMP_VIEW,       /* view: the same, as its jitdump has it for some time */
    MODULE_STUB,         /* name: generated code that its runtime has named, but is no function */
    MODULE_LABEL,        /* name: no code, but something to show in a stack, as [sleeping] is */
    MODULE_APP_FUNCTION, /* name: one that an interpreter runs; the path is its source file */
    MODULE_APP_BUILTIN,  /* name: the same without a file, or a mark among such frames */
    MODULE_UNKNOWN,
    MODULE_KINDS,
};

enum frame_kind { FRAME_NATIVE, FRAME_KERNEL, FRAME_GENERATED, FRAME_APP, FRAME_OTHER };
enum name_source {
    NAMES_NONE,
    NAMES_IN_ELF,
    NAMES_IN_KALLSYMS,
    NAMES_IN_PERF_MAP,
    NAMES_IN_JITDUMP,
    NAMES_IN_MODULE
};

extern const struct module_traits {
    enum frame_kind frame_kind;
    enum name_source names;
} module_traits[MODULE_KINDS];

struct module {
    uint64_t serial; /* never reused, so caches can key on it without a reference */
    atomic_int references;
    enum module_kind kind;
    char *path; /* as the process saw it; untrusted bytes */

    union {
        struct {
            int fd; /* O_PATH; -1 if the file could not be opened */
            /* O_PATH of the process's /usr/lib/debug, or -1. It outlives an unmounted `root`. */
            int debug_dirfd;
            int64_t size, mtime_ns;
            uint64_t server; /* its device, if that is no disk and so may never answer; else 0 */
            /* The collector's own: what it is as an interpreter, or NULL. */
            struct runtime_description *runtime;
            bool runtime_is_asked;
        } file;
        struct {
            int tmp_dirfd;               /* likewise for its /tmp, which has the perf map */
            uint32_t map_pid;            /* as the process knows itself; 0 if that is unknown */
            int64_t born_ns;             /* an older map is another process's */
            atomic_bool has_ended;       /* the process has */
            struct module *_Atomic dump; /* its jitdump: a reference, which is set at most once */
        } generated;
        struct {
            struct module *whole; /* a reference */
            /* Bytes of the map that had been written; for a jitdump, the first and last time. */
            int64_t certain, possible;
        } view;
        char *name;
    };

    /* A constant: that of an application's function, or the one that a file is found to run. */
    const char *_Atomic language;

    /* Where, and with whose rights, to look for the files that go with it. */
    int root; /* O_PATH, of the process that mapped it; -1 for ours */
    struct user user;
    bool is_confined; /* it serves that user alone, who is confined */

    atomic_bool unreadable, unnameable; /* its file changed: ask no more for rules, or for names */
    struct backoff rules_backoff, names_backoff; /* after any other failure */
    atomic_bool sent_for_rules, sent_for_names;  /* an inspector was given its file */
};

/* `offset` is into the module's file; for the kernel and generated code it is the address, and for
 * an application's function the line. */
struct code_address {
    struct module *module;
    uint64_t offset;
};

/* Takes over `fd`, which must be -1 for a kind that has no file. */
struct module *module_new(enum module_kind kind, const char *path, int fd);
/* For the kinds that have a `name`. */
struct module *module_new_named(enum module_kind kind, const char *path, const char *name);
struct module *module_new_view(enum module_kind kind, struct module *whole, int64_t certain,
                               int64_t possible);
uint64_t module_newest_serial(void);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);
DEFINE_CLEANUP(struct module *, module_unref)

/* These last as long as the program. */
struct module *module_kernel(void);
struct module *module_unknown(void);

static inline enum frame_kind module_frame_kind(const struct module *module)
{
    return module_traits[module->kind].frame_kind;
}

static inline enum name_source module_name_source(const struct module *module)
{
    return module_traits[module->kind].names;
}

/* Whether it is a file, and that is open. Only such a module has unwind rules. */
static inline bool module_has_file(const struct module *module)
{
    return module_name_source(module) == NAMES_IN_ELF && module->file.fd >= 0;
}

/* Whether rules that are not in the cache cannot be had for now. */
static inline bool module_lacks_rules(const struct module *module)
{
    return module->unreadable || backoff_is_pausing(&module->rules_backoff);
}

/* The module that a view is of; any other is its own. */
static inline struct module *module_whole(struct module *module)
{
    return module->kind == MODULE_GENERATED_VIEW || module->kind == MODULE_DUMP_VIEW
               ? module->view.whole
               : module;
}

/* The file that names a view, if that is a jitdump; else NULL. */
static inline struct module *module_dump(const struct module *module)
{
    return module->kind == MODULE_DUMP_VIEW ? module->view.whole->generated.dump : NULL;
}

/* Whether its names come from a file that grows, so that one that is missing may yet come. */
static inline bool module_is_named_late(const struct module *module)
{
    return module_name_source(module) == NAMES_IN_PERF_MAP ||
           module_name_source(module) == NAMES_IN_JITDUMP;
}

/*
 * Generated code that stays unnamed is called after the mapping that it is in. So on its way to the
 * store, its offset also has how many pages that begins before it, in the bits that no address has.
 */
enum { ADDRESS_BITS = 48, REGION_PAGE = 4096 };

static inline uint64_t generated_offset(uint64_t address, uint64_t region)
{
    return address | (address / REGION_PAGE - region / REGION_PAGE) << ADDRESS_BITS;
}

static inline uint64_t generated_address(uint64_t offset)
{
    return offset & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

static inline uint64_t generated_region(uint64_t offset)
{
    return (generated_address(offset) / REGION_PAGE - (offset >> ADDRESS_BITS)) * REGION_PAGE;
}

/* Whether it is generated code whose process has ended, so that no more names will come. */
static inline bool module_has_ended(struct module *module)
{
    module = module_whole(module);
    return module->kind == MODULE_GENERATED && module->generated.has_ended;
}
