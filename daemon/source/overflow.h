/*
 * Works out what a sample ring's count of lost records stands for, and when they were lost. The
 * kernel tells that count only with the next record that fits, which may be long in coming. What it
 * lost lies between the last record before that and the moment when the ring had room again.
 */
#pragma once

#include "pmu/record.h"

/* Times are monotonic. The caller sets the first two fields, and zeroes the rest. */
struct overflow {
    uint64_t largest_record;
    int64_t last_time; /* of the latest record that was read; at first, when measuring began */

    int64_t room_time; /* when the full ring was read, until a later record is met; else 0 */
    uint64_t reported; /* by the ring's own records */
    uint64_t counted;  /* of the kernel's total, so far */
    bool needs_total;  /* it has been full since overflow_settle */
};

struct lost_records {
    uint64_t count;
    int64_t since, until;
    /* If not, they are periods that a late timer skipped, which newer kernels count likewise. */
    bool ring_was_full;
};

/* For each record, before its room is given back to the kernel. */
struct lost_records overflow_note(struct overflow *overflow, const struct ring *ring,
                                  const struct ring_record *record);
/* Takes the total that the ring's events give at `time`, and returns what no record told of. */
struct lost_records overflow_settle(struct overflow *overflow, uint64_t total, int64_t time);

/* Whether a ring that has been read to its end may have losses that no record has told of. */
static inline bool overflow_is_in_doubt(const struct overflow *overflow)
{
    return overflow->room_time && overflow->needs_total;
}
