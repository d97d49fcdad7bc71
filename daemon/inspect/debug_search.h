/* Where a module's separate debug file, its dwz supplement or its split DWARF may be. */
#pragma once

#include "base/cursor.h"
#include "model/module.h"

/* Debug files that a client has named. They are opened with that client's rights. */
struct given_files {
    char *const *paths;
    size_t count;
    struct user giver;
};

/* Returns 1 if the inspector takes the file, 0 if not, or a failure that ends the search. */
typedef int debug_offer(void *context, int fd);

/*
 * Offers each file that an inspector's `need` could mean, and that the module's user may read.
 * `found` holds the path of the debug file, which a supplement's may be relative to, and is
 * set when a debug file is taken. `given` may be NULL. Returns as `offer` does, or -EAGAIN if
 * descriptors are short.
 */
int debug_search(const struct module *module, const struct given_files *given, struct cursor need,
                 char **found, debug_offer *offer, void *context);
