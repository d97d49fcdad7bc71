/* The counts of one recording, from one reading to the next. */
#pragma once

#include "pmu/contexts.h"
#include "track/tracker.h"

enum { NO_CPU = -1, NO_TASK = 0 };

/* The caller sets the first three fields, and zeroes the rest. */
struct ledger {
    struct contexts *contexts;
    struct tracker *tracker;
    struct batch **batch; /* the one being filled */

    VEC(struct count_row) pending;
    struct map numbers;             /* (task, channel and CPU) -> index in `pending` + 1 */
    struct tally totals[EVENT_MAX]; /* of all that was entered */
};

/* Enters an increment. One that is all zeros still makes a row, which says "not counted". */
void ledger_enter(struct ledger *ledger, size_t channel, int cpu, int64_t task_id,
                  struct tally increment);
/* The task that a thread was at that time, or NO_TASK if the plan's `only` turns it down. */
int64_t ledger_task(struct ledger *ledger, struct thread *thread, int64_t time);
/* For a PERF_RECORD_LOST in a ring of counts. */
void ledger_note_lost(struct ledger *ledger, const struct ring_record *record);
/* Moves what was entered to the batch, as one reading. */
void ledger_close_reading(struct ledger *ledger, int64_t unix_ns);
/* Readings were shed. Their sums go into the next, without owners, so that the totals hold. */
void ledger_carry_over(struct ledger *ledger, const struct tally sums[EVENT_MAX]);
void ledger_free(struct ledger *ledger);
