/* The files that a recording probes, and the places in them. An inspector reads each only once. */
#pragma once

#include "base/map.h"
#include "inspect/inspector.h"
#include "pmu/probe_name.h"

/* Empty when zeroed. */
struct probe_files {
    struct inspector *inspector;
    const struct module *inspected; /* the only file that it has seen */
    VEC(struct probe_place *) known;
};

struct probe_place {
    struct module *file; /* a reference */
    struct probe_name name;
    VEC(struct probe_site) sites;
    char *hint; /* if there is none: see INSPECT_PROBE */
};

/*
 * Finds a name in the file that `fd` stands for, which a process with this `root` (or -1 for ours)
 * sees at the name's path. Fails with -ENOENT if it is not there. The place lasts until the
 * release.
 */
int probe_files_find(struct probe_files *files, int root, int fd, const struct probe_name *name,
                     const struct probe_place **place, struct error *error);
void probe_files_release(struct probe_files *files);
