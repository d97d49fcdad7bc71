/*
 * A recording's open events and rings. Events are opened by site: a CPU, or a thread with all that
 * it goes on to create. However many there are, they share two rings for each CPU: a large one for
 * samples, and a small one that wakes us at once for forks, execs, mappings and exits.
 */
#pragma once

#include "base/map.h"
#include "pmu/plan.h"
#include "pmu/ring.h"

enum { CHANNEL_OF_TASKS = -1 };

struct context {
    int fd;
    int channel; /* the index of its event in the plan, or CHANNEL_OF_TASKS */
    uint64_t id;
};

struct site {
    uint32_t tid; /* 0 for a CPU */
    int cpu;      /* -1 for a thread */
    VEC(struct context) open;
};

struct cpu_rings {
    struct ring samples, tasks;
};

struct contexts {
    struct plan *plan;
    VEC(struct cpu_rings) cpus;
    VEC(struct site *) sites;
    struct map channels; /* an event's id -> its channel + 1 */
    bool enabled;
};

/* Task records flow at once; samples wait for contexts_enable, or for the command's exec. */
int contexts_open(struct contexts *contexts, struct plan *plan, struct error *error);
/* Also takes a zeroed or half-opened object. This can wait on the kernel for milliseconds. */
void contexts_close(struct contexts *contexts);
void contexts_enable(struct contexts *contexts, bool on);
/* How many records the kernel had no room for, as far as it can tell us. */
void contexts_count_lost(const struct contexts *contexts, uint64_t *samples,
                         uint64_t *task_records);

/* For attach.c. A thread that is not `measured` only reports what it maps for those that are. */
int contexts_add_thread(struct contexts *contexts, uint32_t tid, bool measured,
                        struct error *error);
void contexts_remove_thread(struct contexts *contexts, uint32_t tid);
/* Makes an event pass on to new tasks as `follow` says. */
void contexts_set_inheritance(struct perf_event_attr *attr, enum follow follow);
