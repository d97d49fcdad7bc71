/* How long to leave alone something that keeps failing. Any thread may use it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

/* Has never failed when zeroed. */
struct backoff {
    _Atomic int64_t until; /* monotonic */
    atomic_uint failures;  /* since it last went a good while without one */
};

/* Starts a pause after a try that lasted from `began` to `now`, and returns its length. */
int64_t backoff_fail(struct backoff *backoff, int64_t began, int64_t now);

static inline bool backoff_is_pausing(const struct backoff *backoff)
{
    return backoff->until && clock_monotonic() < backoff->until;
}
