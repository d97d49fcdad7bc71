/*
 * Joins perf's records, the connector's messages and /proc into one process table. The first two
 * both report forks, execs and exits; whichever comes first counts, and either can be missing.
 */
#pragma once

#include "track/context.h"

/* The caller sets the first five fields, and zeroes the rest. */
struct tracker {
    struct table table;
    struct track_context context; /* which points to that */
    bool follows_forks;           /* every child of a known process is measured */
    bool in_root_pid_namespace;
    int64_t verified; /* with a viewer, when the targets were found to be theirs */

    task_event_list queue;
    uint64_t sequence;
    id_list unchecked; /* pids that the scan of /proc has yet to visit */
    bool wants_scan;
    int64_t gap_since;
    uint64_t detached; /* processes that the kernel stopped measuring; the caller resets it */
};

void tracker_free(struct tracker *tracker);

/* Takes over the event's path. */
void tracker_queue(struct tracker *tracker, struct task_event event);
/*
 * Applies the queued events up to `cutoff`, in the order of their times. Both reporters must have
 * been drained after `cutoff`: then whatever caused one of these events is in the queue too.
 */
void tracker_advance(struct tracker *tracker, int64_t cutoff);
/* Events were lost from `since` on. If they were perf's, mappings may be missing. */
void tracker_note_gap(struct tracker *tracker, enum reporter reporter, int64_t since);
/* Visits /proc until a deadline. Returns whether work is left. */
bool tracker_scan(struct tracker *tracker, int64_t deadline);

/* The thread that ran under these ids at that time. One is made up if nothing is known of it. */
struct thread *tracker_find(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time);
/* The same, for a caller who goes on to cgroups_of_sample. */
struct thread *tracker_find_sampled(struct tracker *tracker, uint32_t pid, uint32_t tid,
                                    int64_t time);
/* Whether that thread was among the targets or their descendants then. It makes nothing up. */
bool tracker_follows(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time);
/* Whether the viewer, if it has one, may see what that thread did then. */
bool tracker_may_show(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time);
/* Records the exit code that a process's parent saw. */
void tracker_note_exit_code(struct tracker *tracker, uint32_t pid, int exit_code);
