/*
 * One module for each function of an application, by its language, file and name. So the workers of
 * a server, and the runs of a script, share their frames and stacks.
 */
#pragma once

#include "base/map.h"
#include "base/mem.h"
#include "model/module.h"

/* Empty when zeroed. */
struct app_functions {
    struct map modules;       /* by hashes; references */
    size_t bytes, kept_bytes; /* now, and after the last sweep */
    VEC(struct app_process *) processes;
    size_t cached_bytes; /* that their caches take */
    int64_t next_tidying;
    bool has_new_names; /* some process's have been read; the collector resets it */
    bool has_new_code;  /* likewise, and waiting samples may now find that they need more */
};

/* Valid until the next sweep, unless the caller takes a reference. `file` may be empty. */
struct module *app_functions_get(struct app_functions *functions, const char *language,
                                 const char *file, const char *name);
/* The same for code of the runtime's own. */
struct module *app_functions_get_stub(struct app_functions *functions, const char *language,
                                      const char *name);
/* Now and then forgets those that are not in use; if they are many, or `always`, all of them. */
void app_functions_sweep(struct app_functions *functions, bool always);
