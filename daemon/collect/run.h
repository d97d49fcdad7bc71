/* A run is a recording as the collector sees it. A persistent one has another after each pause. */
#pragma once

#include "base/clock.h"
#include "collect/task_rings.h"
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
    struct notifier notifier;            /* is used only before `finished` */

    /* Valid once the completion of that name has been posted. */
    int64_t started_ns, stopped_ns;
    const char *end_reason;

    /* The collector's own. */
    enum {
        RUN_SCANNING, /* /proc, for what runs already */
        RUN_MEASURING,
        RUN_STOPPING,  /* the events are off, and the next pass is the last */
        RUN_UNWINDING, /* samples still wait for rules */
    } phase;
    struct tracker tracker;
    struct pipeline pipeline;
    source_list sources;
    struct task_rings task_rings;
    int64_t next_reading, deadline; /* each 0 for none */
    int64_t marked;                 /* when the sources last were */
    int64_t drained;                /* they have nothing earlier left */
    int command_exit_code;
    size_t next_cpu_to_check;
    bool is_scanning, has_detached;
};

typedef VEC(struct run *) run_list;

/* What a run borrows from the collector. */
struct run_setting {
    struct collector_shared *shared;
    struct catalog *catalog;
    struct row_ids *ids;
    int proc;
    int64_t wall_offset;
};

void run_begin(struct run *run, struct run_setting setting);
/* Adds those that should wake the collector. */
void run_descriptors(const struct run *run, fd_list *fds);

/* One pass, in this order. After the first, the caller reads the clock and the connector. */
void run_mark(struct run *run);
void run_take_connector_events(struct run *run, const task_event_list *events, bool overflowed);
/* Returns whether any task did anything. */
bool run_drain(struct run *run, int64_t cutoff);

/* Whether the connector should wake the collector. */
bool run_awaits_connector(const struct run *run);
/* `gap` may be empty. */
void run_set_clock(struct run *run, int64_t wall_offset, struct gap_row gap);
/* Looks at so many CPUs, going round, and measures again those that have been offline. */
void run_follow_hotplug(struct run *run, size_t cpus);
/* Hands the rows so far to the store, and sees whether the targets still live. */
void run_tick(struct run *run);
/* `reason` is a constant. It takes effect in the next pass. */
void run_stop(struct run *run, const char *reason);

/* Each event's total so far. */
void run_read(const struct run *run, struct tally totals[MAX_CHANNELS]);

/* When it needs a pass, whatever else happens; or 0. */
static inline int64_t run_next_pass(const struct run *run)
{
    if (run->is_scanning || run->phase == RUN_STOPPING)
        return DUE_NOW;
    int64_t for_names = run->phase == RUN_MEASURING
                            ? interpreters_next_pass(&run->pipeline.interpreters, run->marked)
                            : 0;
    int64_t for_sources = run->phase == RUN_MEASURING ? sources_next_pass(&run->sources) : 0;
    return clock_earlier(clock_earlier(run->deadline, run->next_reading),
                         clock_earlier(for_names, for_sources));
}

static inline bool run_is_done(const struct run *run)
{
    return run->phase == RUN_UNWINDING && !run->pipeline.parked.len && !run->pipeline.awaited;
}

/* Hands the rest to the store. The collector must not touch the run afterwards. */
void run_end(struct run *run);
