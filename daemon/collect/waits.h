/*
 * Off-CPU time. A wait begins with a sample at a context switch, and ends with a record from
 * whichever CPU the thread next runs on. It becomes a row once its stack and its length are both
 * known, in either order. A long one is stored in slices, so that windows and live views see it.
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
    struct module *sleeping, *preempted;
    uint64_t weight; /* of all rows so far */
    int64_t next_slice;
    bool has_lost; /* so some that seem open have ended */
};

/* Opens a wait for each thread that is blocked already. */
void waits_begin(struct waits *waits, int64_t time);
/* For a sample of the event. The caller must give the wait its stack, sooner or later. */
struct wait *waits_note_out(struct waits *waits, const struct record_origin *who, int cpu);
void waits_give_stack(struct waits *waits, struct wait *wait, const struct trace *trace);
void waits_note_switch(struct waits *waits, const struct ring_record *record);
/* Every ring must have been drained up to `time`. With `is_last`, all waits end there. */
void waits_advance(struct waits *waits, int64_t time, bool is_last);
void waits_free(struct waits *waits);
