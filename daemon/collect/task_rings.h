/* Reads a recording's small rings: forks, execs, renames, mappings, exits and new cgroups. */
#pragma once

#include "source/sources.h"

/* The caller sets the first three fields, and zeroes the rest. Times are monotonic. */
struct task_rings {
    struct contexts *contexts;
    struct pipeline *pipeline;
    const source_list *sources; /* they are told of forks */

    int64_t last_event;  /* the time of the latest record of a task */
    uint64_t lost;       /* records, as far as they have been counted */
    struct map filled;   /* CPU -> when its ring was last full */
    int64_t last_filled; /* of any, or 0 */
};

/*
 * Queues what they hold in the tracker. `drained` is the time of the last call. Returns the time
 * from which records may be missing, or INT64_MAX.
 */
int64_t task_rings_drain(struct task_rings *rings, int64_t drained);
/* Counts the losses that no record has told of, and frees it. */
void task_rings_finish(struct task_rings *rings, int64_t time);
