/* What a plan needs beyond perf's events: the BPF programs that trace, and the events that they
 * feed. */
#pragma once

#include "pmu/plan.h"

/* Goes before the reason why a recording of waits has to do without them. */
#define TRACING_MISSING \
    "without BPF's tracing, waits have no wakers, and none shows as runnable or throttled: "

/* What was asked for that cannot do without them, as a constant; or NULL. */
const char *tracing_asker(const struct plan *plan);

/* plan_settle calls these in order. The first refuses what is not allowed, and sets bits of enum
 * tracing. */
int tracing_choose(const struct plan *plan, unsigned *tracing, struct error *error);
/* Once a plan that samples has its program. It sets the plan's tracer. */
int tracing_start(struct plan *plan, unsigned tracing, struct error *error);
/* Once it has all other events: adds those that go with them. */
int tracing_add_events(struct plan *plan, struct error *error);
