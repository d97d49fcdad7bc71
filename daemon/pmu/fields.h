/* A tracepoint's own fields: choosing some to keep, and checking a filter on them. */
#pragma once

#include "base/cursor.h"
#include "pmu/plan.h"

/* For the plan's `fields` and `filter`. It gives each tracepoint those of the fields that it has.
 */
int fields_settle(struct plan *plan, struct error *error);
/* A new string with a JSON object, from the raw part of a sample. */
char *fields_describe(const struct pmu_event *event, struct cursor raw);
