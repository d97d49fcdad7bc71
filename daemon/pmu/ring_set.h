/* A recording's rings: a large one for samples and a small one for task records, on each CPU. */
#pragma once

#include "pmu/plan.h"
#include "pmu/ring.h"

struct cpu_rings {
    struct ring samples; /* closed where nothing is sampled */
    struct ring tasks;
};
typedef VEC(struct cpu_rings) ring_set;

/* Sizes them for the plan's rate, and makes do with less, with a notice, if memory cannot be
 * locked. */
int ring_set_open(ring_set *rings, struct plan *plan, struct error *error);
void ring_set_close(ring_set *rings);
