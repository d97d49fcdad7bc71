/* A recording as the collector thread sees it. */
#pragma once

#include "collect/sampler.h"
#include "collect/task_counts.h"
#include "store/store.h"

/* A task whose end, with that of all the others, ends the recording. */
struct target {
    uint32_t id;
    bool is_thread;
    uint64_t start_ticks;
};

struct run {
    /* Set before collector_add, and released by the same owner after `finished`. */
    struct plan plan;
    struct contexts contexts;
    struct sink *sink;
    VEC(struct target) targets;
    uint32_t command_pid;
    enum arguments arguments;
    int64_t duration_ns;
    int64_t verified;                    /* if the plan is confined, when its tasks were checked */
    struct completion started, finished; /* both are always posted, in this order */

    /* Valid once the completion of that name has been posted. */
    int64_t started_ns, stopped_ns;
    const char *end_reason;

    /* The collector's own. */
    enum { RUN_SCANNING, RUN_MEASURING, RUN_STOPPING, RUN_UNWINDING } phase;
    struct tracker tracker;
    struct sampler sampler;
    struct ledger ledger;
    struct task_counts task_counts;
    int64_t next_reading; /* 0 for none */
    VEC(uint64_t) heads;
    int64_t heads_noted, stopped;
    int64_t deadline;      /* 0 for none */
    int64_t drained_until; /* every sample before this has been read */
    int64_t last_news;     /* when perf last told of one of its tasks, or it began */
    int command_exit_code;
    uint64_t lost_task_records;
    int64_t task_ring_filled; /* when one last was, or 0 */
    size_t next_cpu_to_check;
    bool is_scanning, has_detached;
};

typedef VEC(struct run *) run_list;

/* `table` gives the fields that all recordings share. */
void run_begin(struct run *run, struct table table, struct workbench *bench);

/* One turn, in this order. Between the two the caller reads the clock and drains the connector. */
void run_note_heads(struct run *run);
/* Returns whether any task did anything. */
bool run_pump(struct run *run, int64_t cutoff);

void run_hear_connector(struct run *run, const task_event_list *events, bool overflowed);
/* Whether the connector should wake the collector. */
bool run_awaits_connector(const struct run *run);
/* `gap` may be empty. */
void run_set_clock(struct run *run, int64_t wall_offset, struct gap_row gap);
/* Looks at so many CPUs, in turn, and measures again those that have been offline. */
void run_follow_hotplug(struct run *run, size_t cpus);
/* Hands the rows so far to the store, and sees whether the targets still live. */
void run_tick(struct run *run);
/* `reason` is a constant. It takes effect in the next turn. */
void run_stop(struct run *run, const char *reason);

/* Each event's total so far. */
void run_read(const struct run *run, struct tally totals[EVENT_MAX]);

/* When it needs a turn, whatever else happens; or 0. */
static inline int64_t run_next_turn(const struct run *run)
{
    if (run->is_scanning || run->phase == RUN_STOPPING)
        return 1;
    return run->deadline && run->next_reading ? MIN(run->deadline, run->next_reading) : run->deadline ?: run->next_reading;
}

static inline bool run_is_done(const struct run *run)
{
    return run->phase == RUN_UNWINDING && !run->sampler.parked.len;
}

/* Hands the rest to the store. The collector must not touch the run afterwards. */
void run_end(struct run *run);
