/*
 * The daemon's privilege opens any event on any task, so for an ordinary user it must itself apply
 * the rules that the kernel would.
 */
#pragma once

#include "pmu/contexts.h"

/* These do nothing unless the plan is confined. */
int confine_event(struct plan *plan, struct pmu_event *event, struct error *error);
int confine_check_rate(const struct plan *plan, struct error *error);
int confine_check_task(const struct plan *plan, int proc, uint32_t tid, struct error *error);
/* Once the events are open: a task may have gained privilege, or its id been reused, meanwhile. */
int confine_check_sites(const struct contexts *contexts, int proc, struct error *error);
