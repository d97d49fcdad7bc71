/*
 * The state machine of off-CPU time. A wait begins with a sample at a context switch, and ends with
 * a switch on whichever CPU the thread next runs on. It is stored once its stack and its length are
 * both known, in either order. A long one is stored in a slice for each second of Unix time, so
 * that live views see it, and so that plain SQL can add up windows.
 *
 * During a gap, switches are lost and any thread can run unseen. So every wait ends where a gap
 * begins, and goes on after it only if /proc shows that the thread is blocked.
 */
#pragma once

#include "pipeline/pipeline.h"

/* At one and the same time, they are applied in this order. The first and last are internal. */
enum switch_kind {
    SWITCH_SAMPLED,
    SWITCH_ASLEEP,
    SWITCH_PREEMPTED,
    SWITCH_WOKEN,
    SWITCH_THROTTLED,
    SWITCH_IN,
    SWITCH_GAP
};

/* The caller sets the first two fields, and zeroes the rest. */
struct waits {
    struct pipeline *pipeline;
    unsigned channel;

    VEC(struct switch_event) events; /* from all CPUs, not yet in order */
    struct map open;                 /* by tid */
    struct map awake;                /* tids that are measured, and may have no open wait */
    VEC(struct switch_gap) gaps;     /* since the last slice; in order, and apart */
    struct map throttled;            /* tid -> when, for a wait that is about to begin */
    int64_t sliced_until;            /* 0 until it has begun */
    bool missed_some;                /* a wait may have begun unseen since the last slice */
};

void waits_begin(struct waits *waits, int64_t time);
/* Opens a wait for each thread that is blocked already: of all that are known, or of `only_tids`.
 */
void waits_find_blocked(struct waits *waits, int64_t time, const id_list *only_tids);

/*
 * Right after that: whether the thread has such a wait, at that place. If so it is held back until
 * `receiver` has been given a whole stack for it, or NULL.
 */
bool waits_expect_stack(struct waits *waits, uint32_t tid, struct proc_place place,
                        struct stack_receiver *receiver);

/* These three may be called in any order of time. The sample is of a thread that leaves its CPU. */
void waits_take_sample(struct waits *waits, const struct sample *sample);
void waits_note_switch(struct waits *waits, uint32_t tid, int64_t time, enum switch_kind kind);
void waits_note_gap(struct waits *waits, int64_t since, int64_t until);

/* All that happened up to `time` must have been told. With `is_last`, all waits end there. */
void waits_advance(struct waits *waits, int64_t time, bool is_last);
/* None of its samples may still be parked. */
void waits_release(struct waits *waits);
