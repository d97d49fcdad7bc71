/*
 * A recording's uprobes. Each is set in one process, so that no other is touched. Setting and
 * removing one can take the kernel long, so for new processes a thread of its own does that.
 */
#pragma once

#include "pmu/plan.h"

/* Tracing an allocator may take this share of one CPU, at about so long a hit. */
enum { PROBE_BUDGET_PERCENT = 10, PROBE_HIT_NS = 5000 };

struct probe_set;

/* Probes the whole machine, or the processes that the plan names. The plan must outlast the set. */
int probe_set_open(struct plan *plan, struct probe_set **set, struct error *error);
/* Takes NULL. It returns once no process that lives has a probe. */
void probe_set_free(struct probe_set *set);

/* One thread may call the rest. They return at once. */
void probe_set_add(struct probe_set *set, uint32_t pid);
/* Removes the probes from allocators, for good. */
void probe_set_let_go(struct probe_set *set);
/* Removes all. */
void probe_set_stop(struct probe_set *set);
/* How many processes could not be probed at all, since the last call. */
uint64_t probe_set_take_missed(struct probe_set *set);

/* Whether its probes are set once, for every process. */
static inline bool probe_set_covers_all(const struct plan *plan)
{
    return (plan->scope == SCOPE_CPUS && !plan->uids.len) ||
           (plan->scope == SCOPE_COMMAND && !plan_event(plan, EVENT_PROBE));
}
