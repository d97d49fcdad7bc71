/* Decides what is summed next, and which sums go. Each call runs one transaction at most. */
#pragma once

#include "store/disk.h"
#include "store/sink.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct sum_schedule {
    struct writer *writer;
    const struct disk *disk;
    const sink_list *sinks;
    int64_t oldest_ns; /* by history_age, when the clock was last trusted */
    int64_t due;       /* monotonic, for sum_schedule_catch_up; or 0 */
};

/* After each commit. */
void sum_schedule_consider(struct sum_schedule *schedule);
/* Sums a whole step of a persistent recording, or else sets `due` anew. */
int sum_schedule_catch_up(struct sum_schedule *schedule);

/* Whether a recording's samples are summed before they go, by age or for room. */
bool sum_schedule_applies(const struct sum_schedule *schedule, int64_t recording_id, bool by_age);
/*
 * Lowers the limit of a trim to what has been summed. Returns 0 if the trim can go ahead, and 1 if
 * this has summed more for it; or a failure. `is_last` tells whether the limit can rise no further.
 */
int sum_schedule_prepare_trim(struct sum_schedule *schedule, int64_t recording_id,
                              int64_t *limit_ns, bool *is_last);

/* A step of sums that should go next, or 0: one that is too old at `now_ns`, or with 0, for room.
 */
int64_t sum_schedule_find_expired(const struct sum_schedule *schedule, int64_t now_ns);
/* Returns 0 if it can go, and 1 if this has first summed more of the next level; or a failure. */
int sum_schedule_prepare_expiry(struct sum_schedule *schedule, int64_t step_id);
