/* Intel's top-down events are shares of the event `slots`, and open only in a group that it leads.
 */
#pragma once

#include "pmu/plan.h"

/* Regroups the events from `first` on so that this holds, and adds `slots` if it is not there. */
int slots_lead(struct plan *plan, size_t first, struct error *error);
