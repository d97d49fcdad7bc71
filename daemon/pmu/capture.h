/* Chooses what copies a recording's stacks, BPF or perf itself, and opens the BPF program's rings.
 */
#pragma once

#include "pmu/plan.h"
#include "pmu/ring.h"

/* Goes before the reason why BPF cannot be used. */
#define CAPTURE_MISSING \
    "without BPF, deep stacks are cut and interpreters' functions are not shown: "

/* Sets the plan's program and its stack_bytes. `tracing` is from tracing_choose. */
int capture_settle(struct plan *plan, unsigned tracing, struct error *error);
/* What perf copies for the events that BPF does not take. */
uint32_t capture_perf_stack_bytes(const struct plan *plan);
/* Each a constant with a cause and a cure, or NULL if the plan does get application frames. */
const char *capture_why_no_app_frames(const struct plan *plan);
/* The same for those of interpreters, which also need BPF. */
const char *capture_why_no_interpreted_frames(const struct plan *plan);

uint64_t capture_sample_type(const struct plan *plan);
/* The program writes to it from now on. -ENOMEM means that a smaller one may fit. */
int capture_open_ring(const struct plan *plan, int cpu, uint64_t size, struct ring *ring);
