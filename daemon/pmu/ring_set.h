/* A recording's rings on each CPU: a small one for task records, and those for samples. */
#pragma once

#include "pmu/plan.h"
#include "pmu/ring.h"

struct cpu_rings {
    struct ring samples; /* closed where nothing is sampled */
    struct ring tasks;
    struct ring copies; /* the BPF program's; closed where there is none, or the CPU was offline */
};
typedef VEC(struct cpu_rings) ring_set;

/* Sizes them for the plan's rate, and makes do with less, with a notice, if memory cannot be
 * locked. */
int ring_set_open(ring_set *rings, struct plan *plan, struct error *error);
/* The size at which a ring of the BPF program starts, and the most that it may grow to. */
uint64_t ring_set_first_copies(const struct plan *plan, size_t cpus);
uint64_t ring_set_largest_copies(const struct plan *plan, size_t cpus);
/* A ring that rides out a stall, at that rate. */
uint64_t ring_set_size_for(const struct plan *plan, uint64_t bytes_per_second);
void ring_set_close(ring_set *rings);
