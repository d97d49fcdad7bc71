/* What a recording's counters have counted since the last reading, by channel, CPU and task. */
#pragma once

#include "model/sample.h"
#include "model/tally.h"
#include "store/batch.h"

enum { NO_CPU = -1, NO_TASK = 0 };

/* Empty when zeroed. */
struct increments {
    VEC(struct count_row) pending;
    struct map numbers;                /* (task, channel and CPU) -> index in `pending` + 1 */
    struct tally totals[MAX_CHANNELS]; /* of all that was ever added */
};

/* One that is all zeros still makes a row, which says "not counted". */
void increments_add(struct increments *increments, size_t channel, int cpu, int64_t task_id,
                    struct tally increment);
/* Moves what was added to the batch, as one reading of so many channels. */
void increments_close_reading(struct increments *increments, size_t channels, int64_t unix_ns,
                              struct batch *batch);
/* Readings were shed. Their sums go into the next, without owners, so that the totals hold. */
void increments_carry_over(struct increments *increments, const struct tally sums[MAX_CHANNELS]);
void increments_release(struct increments *increments);
