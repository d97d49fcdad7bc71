/*
 * Off-CPU time. A wait begins with a sample at a context switch, and ends with a record from
 * whichever CPU the thread next runs on. It becomes a row once its stack and its length are both
 * known, in either order. A long one is stored in a slice for each second of Unix time, so that
 * live views see it, and so that plain SQL can add up windows.
 *
 * While a ring has no room for switch records, any thread can run unseen. So every wait ends where
 * such a blackout begins, and goes on after it only if /proc shows that the thread is blocked.
 */
#pragma once

#include "pmu/plan.h"
#include "pmu/record.h"
#include "track/tracker.h"

struct wait;

/* The caller sets the first three fields, and zeroes the rest. */
struct waits {
    const struct plan *plan;
    struct tracker *tracker;
    struct batch **batch; /* the one being filled */

    VEC(struct turn) turns; /* from the rings, not yet in order */
    struct map open;        /* by tid */
    struct map awake;       /* tids that are measured, and may have no open wait */
    struct map brims; /* (CPU, position at which its ring was full) -> when it had room again */
    VEC(struct blackout) blackouts; /* since the last slice; in order, and apart */
    struct module *sleeping, *preempted;
    uint64_t weight;      /* of all rows so far */
    int64_t sliced_until; /* 0 until it has begun */
    bool missed_some;     /* a wait may have begun unseen since the last slice */
};

/* Opens a wait for each thread that is blocked already. */
void waits_begin(struct waits *waits, int64_t time);
/* For a sample of the event. The caller must give the wait its stack, sooner or later. */
struct wait *waits_note_out(struct waits *waits, const struct sample *sample, int cpu);
void waits_give_stack(struct waits *waits, struct wait *wait, const struct trace *trace);
void waits_note_switch(struct waits *waits, const struct ring_record *record);
/* For a record of a fork, so that the thread is known even if all its switches are lost. */
void waits_note_fork(struct waits *waits, uint32_t tid, int64_t time);
/* Takes the place of ring_release after each record, to learn when the ring had no room. */
void waits_release_record(struct waits *waits, struct ring *ring, const struct ring_record *record);
/* Every ring must have been drained up to `time`. With `is_last`, all waits end there. */
void waits_advance(struct waits *waits, int64_t time, bool is_last);
void waits_free(struct waits *waits);
