/*
 * An off-CPU sample, like a waker's, is a stretch of time: it ends at its time, and its weight is
 * its length. A window or a step gets the part of the stretch that lies within it.
 */
#pragma once

#include "query/profile.h"

static inline bool wait_time_applies(const struct selection *selection)
{
    return selection_is_of(selection, SCHEMA_OFF_CPU) || selection_is_of(selection, SCHEMA_WAKERS);
}

/* Waits that reach into the time before `until_ns` end before this. */
static inline int64_t wait_time_horizon(int64_t until_ns)
{
    return MIN(until_ns, INT64_MAX - SCHEMA_LONGEST_WAIT_NS) + SCHEMA_LONGEST_WAIT_NS;
}

/*
 * Cuts a wait down to a part of the selected time, and returns whether anything is left. It counts
 * as a sample in the last part that it reaches into.
 */
bool wait_time_clip(const struct selection *selection, int64_t since_ns, int64_t until_ns,
                    struct entry *wait);
/* profile_add for a clipped wait. It counts as a sample in the last of its steps. */
int wait_time_add(struct profile *profile, struct entry wait);
