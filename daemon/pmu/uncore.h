/* Events of a whole package, such as its memory controllers' or its energy. */
#pragma once

#include "pmu/plan.h"

/* Leaves such an event with the CPUs that read the packages of the plan's. Others stay as they are.
 */
int uncore_settle(struct plan *plan, struct pmu_event *event, struct error *error);
