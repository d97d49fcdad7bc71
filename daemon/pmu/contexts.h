/* A recording's open events, by site, and the rings that they share. */
#pragma once

#include "base/map.h"
#include "pmu/probe_set.h"
#include "pmu/site.h"

enum { CONTEXTS_MAX_EXIT_RINGS = 2048 };

struct contexts {
    struct plan *plan;
    ring_set cpus;
    VEC(struct site *) sites; /* those of threads do not change once they are open */
    struct map channels;      /* a sampling event's id -> its channel + 1 */
    struct probe_set *probes; /* or NULL; whoever opens the rest sets it afterwards */
};

/* Events on CPUs wait for contexts_enable, and those on a command for its exec. The rest are on. */
int contexts_open(struct contexts *contexts, struct plan *plan, struct error *error);
/* Also takes a zeroed or half-opened object. This can wait on the kernel for milliseconds. */
void contexts_close(struct contexts *contexts);
void contexts_enable(struct contexts *contexts, bool on);
/* Sets aside what has been counted so far. */
void contexts_restart(struct contexts *contexts);
/* How many records the kernel had no room for, as far as it can tell us. `except` may be NULL. */
uint64_t contexts_lost_samples(const struct contexts *contexts, int cpu,
                               const struct pmu_event *except);
uint64_t contexts_lost_task_records(const struct contexts *contexts);
/* Each event's total so far, scaled. */
void contexts_read(const struct contexts *contexts, struct tally totals[MAX_CHANNELS]);

/*
 * The kernel drops a CPU's events for good when it goes offline. This tells whether it has come
 * online since they were opened.
 */
bool contexts_cpu_has_returned(const struct contexts *contexts, const struct cpu_rings *cpu);
/* Replaces that CPU's site with one that is switched on. */
int contexts_reopen_cpu(struct contexts *contexts, const struct cpu_rings *cpu,
                        struct error *error);
struct site *contexts_site_of_cpu(const struct contexts *contexts, int cpu);

/* The sampling event that has this id, or NULL. */
static inline const struct pmu_event *contexts_event(const struct contexts *contexts, uint64_t id)
{
    uint64_t number = map_get(&contexts->channels, id, 0);
    return number ? &contexts->plan->events.at[number - 1] : NULL;
}

/* For attach.c. A thread that is not `measured` only reports what it maps for those that are. */
int contexts_add_thread(struct contexts *contexts, uint32_t tid, bool measured,
                        struct error *error);
void contexts_remove_thread(struct contexts *contexts, uint32_t tid);
