/*
 * Events are inherited only by children that are forked later. So a recording of a server's master
 * process misses the workers that it already has, and must say so.
 */
#pragma once

#include "pmu/plan.h"

/* Adds a notice to the plan if that applies. `client` is the pid that asks, which is no target. */
void children_note_unmeasured(struct plan *plan, int proc);
