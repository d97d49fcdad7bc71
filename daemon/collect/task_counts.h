/*
 * Tells apart the threads behind inherited counters. Reading one gives the sum of its thread and
 * all its descendants, and each descendant reports its own count when it exits. So while none is
 * left, the rest is the thread's own. Threads that are still running can be told apart only by a
 * second counter each, a twin, which is opened if the plan asks. What belongs to no one yet is
 * entered without a task, and taken back from there once its owner is known.
 */
#pragma once

#include "collect/ledger.h"
#include "pmu/record.h"

/* The caller sets the first field, and zeroes the rest. */
struct task_counts {
    struct ledger *ledger;
    VEC(struct member *) roots; /* one for each site */
    struct map descendants;     /* by tid, until they have reported */
    VEC(uint32_t) newcomers;
    VEC(uint64_t) heads;
    struct tally exited[EVENT_MAX], attributed[EVENT_MAX], unattributed[EVENT_MAX]; /* scaled */
    int64_t began;    /* 0 until then */
    bool missed_some; /* so the rest is not the roots' alone */
};

void task_counts_begin(struct task_counts *counts);
void task_counts_note_heads(struct task_counts *counts);
void task_counts_note_fork(struct task_counts *counts, const struct task_event *fork);
/* Takes the reports up to the noted heads. The tracker must be up to date. */
void task_counts_drain(struct task_counts *counts, uint8_t *scratch);
/* Keeps up with the threads' names, before the table forgets those that ended. */
void task_counts_tick(struct task_counts *counts);
/* Just before the counters are switched off. */
void task_counts_halt(struct task_counts *counts);
void task_counts_read(struct task_counts *counts, bool is_last);
void task_counts_free(struct task_counts *counts);
