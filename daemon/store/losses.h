/* What was lost, by reason and by the time when it happened. Times are Unix nanoseconds. */
#pragma once

#include "base/map.h"
#include "base/mem.h"

enum loss {
    LOSS_RING_FULL,
    LOSS_MALFORMED,
    LOSS_STORE_BEHIND,
    LOSS_STORE_FAILED,
    LOSS_THROTTLED,
    LOSS_TIMER_LATE,
    LOSS_TASK_RECORDS,
    LOSS_CONNECTOR,
    LOSS_METADATA,
    LOSS_DETACHED,
    LOSS_COUNT_RECORDS,
    LOSS_CPU_RETURNED,
    LOSS_UNREACHABLE,
    LOSS_NOT_PERMITTED,
    LOSS_NAMES,
    LOSS_BPF_SKIPPED,
    LOSS_RUNTIME_UNKNOWN,
    LOSS_CODE_UNREADABLE,
    LOSS_DETAILS,
    LOSS_UNTRACED,
    LOSS_TRACE_SKIPPED,
    LOSS_PROBE_LATE,
    LOSS_PROBE_MISSED,
    LOSS_LET_GO,
    LOSS_KINDS,
};

const char *loss_reason(enum loss loss);
const char *loss_unit(enum loss loss);
bool loss_is_of_samples(enum loss loss);

struct loss_row {
    int64_t time_ns; /* of the earliest that it counts */
    uint64_t count;
    enum loss reason;
};

/* Losses that are close in time share a row. Empty when zeroed. */
struct losses {
    VEC(struct loss_row) rows;
    uint64_t totals[LOSS_KINDS];
    struct map numbers;  /* (step of time, reason) -> index in `rows` + 1 */
    unsigned coarsening; /* how often the steps were doubled, to keep the rows few */
};

void losses_add(struct losses *losses, enum loss reason, uint64_t count, int64_t time_ns);
/* For losses of which only a span of time is known: spreads them evenly over it. */
void losses_spread(struct losses *losses, enum loss reason, uint64_t count, int64_t since_ns,
                   int64_t until_ns);
void losses_add_all(struct losses *losses, const struct losses *more);
uint64_t losses_count_samples(const struct losses *losses);
/* Leaves it empty. */
void losses_release(struct losses *losses);
