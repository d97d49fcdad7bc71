/* What the parts of track/ need in order to learn about one recording's tasks from the system. */
#pragma once

#include "base/id_list.h"
#include "config/config.h"
#include "model/table.h"
#include "system/procfs.h"
#include "track/catalog.h"
#include "track/cgroup_paths.h"

/* The caller sets the fields up to `targets`, and zeroes the rest. */
struct track_context {
    struct table *table;
    int proc; /* see system/procfs.h */
    struct catalog *catalog;
    bool ignores_code;         /* nothing is sampled, so mappings do not matter */
    const struct user *viewer; /* if set, nothing is learnt of tasks that are not this user's */
    struct cgroup_paths cgroup_paths;
    enum arguments arguments;
    id_list targets; /* the processes that were attached to; sorted, and freed with the tracker */

    int64_t retries_paid_until; /* see mappings_retry */
};

/* Whether /proc may be asked about the task as it is now. */
static inline bool track_may_see(const struct track_context *context, uint32_t tid)
{
    return !context->viewer || procfs_check_owner(context->proc, tid, *context->viewer) == 0;
}
