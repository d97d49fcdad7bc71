/* How often the collector takes a pass. Waking costs more than most passes do. */
#pragma once

#include "base/clock.h"
#include "collect/run.h"

/* The usual time between two batches for the store. */
#define PACE_TICK (250 * MILLISECOND)

struct pace {
    int64_t paused_until; /* no ring wakes the collector before this */
    int64_t pause, last_task_event;
    bool has_low_rate, has_many_rings;
};

/* Call when a recording has begun or ended. */
void pace_set(struct pace *pace, const run_list *runs);
/* `had_task_events`: a task did something. */
void pace_note_pass(struct pace *pace, int64_t time, bool had_task_events);
int64_t pace_tick_interval(const struct pace *pace, const run_list *runs, int64_t now);
