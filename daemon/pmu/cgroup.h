/* Finds a cgroup by its path, or by the name of a systemd unit. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct cgroup {
    char *path; /* as /proc/PID/cgroup shows it; NULL when closed */
    int fd;
};

int cgroup_open(struct cgroup *cgroup, const char *name, struct error *error);
bool cgroup_exists(const struct cgroup *cgroup);
void cgroup_close(struct cgroup *cgroup);

/*
 * Where the unified hierarchy is mounted, if samples can carry the ids of its cgroups and those can
 * be matched with the paths in /proc. Otherwise NULL.
 */
const char *cgroup_hierarchy_of_samples(void);
