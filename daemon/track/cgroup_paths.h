/*
 * A sample carries the id of the cgroup that its thread was in at that moment. This finds the path
 * for such an id, which is the inode number of the cgroup's directory.
 */
#pragma once

#include <stdbool.h>

#include "base/map.h"

/* The caller sets the first field, and zeroes the rest. */
struct cgroup_paths {
    const char *hierarchy; /* where it is mounted; NULL if samples carry no ids */
    struct map paths;      /* by id */
    int64_t scans_paid_until;
    uint64_t missed_id; /* the latest that was looked for in vain */
    int64_t missed_time;
};

/* Valid until the next call, or NULL. `tid` is a thread that was in it, and may still be. */
const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id, int proc, uint32_t tid);
/* These remember a cgroup that may be gone by the time that its samples are read. */
void cgroup_paths_add(struct cgroup_paths *paths, uint64_t id, const char *path);
void cgroup_paths_look_up(struct cgroup_paths *paths, const char *path);
void cgroup_paths_release(struct cgroup_paths *paths);
