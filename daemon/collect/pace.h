/* How often the collector takes a turn. Waking costs more than most turns do. */
#pragma once

#include "base/clock.h"
#include "collect/run.h"

/* The usual time between two batches for the store. */
#define PACE_TICK (250 * MILLISECOND)

struct pace {
    int64_t paused_until; /* no ring wakes the collector before this */
    int64_t pause, last_lively;
    bool is_leisurely, has_many_rings;
};

/* Call when a recording has begun or ended. */
void pace_set(struct pace *pace, const run_list *runs);
/* `was_lively`: a task did something. */
void pace_note_turn(struct pace *pace, int64_t time, bool was_lively);
int64_t pace_tick_interval(const struct pace *pace, const run_list *runs, int64_t now);
