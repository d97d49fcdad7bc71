/*
 * Records carry monotonic time, and rows Unix time. The two drift together, and part only when the
 * clock is set or the machine sleeps.
 */
#pragma once

#include "store/batch.h"

struct wall_clock {
    int64_t offset; /* from monotonic to Unix time */
    int64_t slept;
    int alarm; /* readable as soon as the two part; may be -1 */
};

extern const char wall_clock_suspend[]; /* the reason of a gap that was slept through */

void wall_clock_open(struct wall_clock *clock);
/* Call when `alarm` is readable. */
void wall_clock_rearm(const struct wall_clock *clock);
/* Brings `offset` up to date. Returns the jump that it made, if that was large enough to tell. */
struct gap_row wall_clock_follow(struct wall_clock *clock);
