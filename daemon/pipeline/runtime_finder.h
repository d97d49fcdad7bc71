/* Has an inspector tell which files are interpreters. The answer is kept in the module. */
#pragma once

#include "inspect/inspector.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct runtime_finder {
    struct inspector *inspector;
    struct mailbox *mailbox; /* the collector's */

    unsigned awaited;
    bool has_found_one; /* the caller resets it */
};

static inline bool runtime_finder_should_ask(const struct module *module)
{
    return module->kind == MODULE_FILE && !module->file.runtime_is_asked;
}

/* For `client`, see struct inspection. */
void runtime_finder_ask(struct runtime_finder *finder, uint64_t client, struct module *module);

static inline const struct runtime_description *runtime_of(const struct module *module)
{
    return module->kind == MODULE_FILE ? module->file.runtime : NULL;
}
