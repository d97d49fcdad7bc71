/* Decides what has to go, and logs it. It works in rounds of short steps, between commits. */
#pragma once

#include "store/sum_schedule.h"

/* What was removed from a recording and is not in the log yet. */
struct removal {
    int64_t recording_id, samples, counts, until_ns;
    int64_t sums_since_ns; /* if sums went for room, where they now begin */
    const char *reason;
    int64_t next_log;
};

/* The caller sets the first four fields, and zeroes the rest. */
struct retention {
    struct writer *writer;
    struct disk *disk;
    const sink_list *sinks;
    struct sum_schedule sums;

    enum {
        STAGE_NONE,
        STAGE_AGE,
        STAGE_OLD_SUMS,
        STAGE_PERSISTENT,
        STAGE_SUMS,
        STAGE_BY_HAND,
        STAGE_SHRINK
    } stage;
    int64_t now_ns;          /* when the round began */
    struct buffer exhausted; /* ids with nothing more to give in this stage, each after a comma */
    int64_t trimmed_id;
    bool has_removed, has_shrunk;
    bool has_tidy_sums; /* no rows are known to be left of steps that have gone */
    bool cannot_sum;    /* in this stage, for want of room on the disk */

    int64_t next_age_check; /* monotonic; 0 while there is nothing to expire */
    int64_t clock_offset, distrusts_clock_until;
    VEC(struct removal) removals;
};

/* Call after each commit, and with `limits_changed` at first and after a reload. */
void retention_consider(struct retention *retention, bool limits_changed);
/* When retention_step should be called, or 0. */
int64_t retention_next_step(const struct retention *retention);
/* Runs one transaction at most. After a failure, which the writer describes, it can be tried again.
 */
int retention_step(struct retention *retention);
void retention_release(struct retention *retention);
