/* Tries a plan's events on this machine's kernel, and gives way where perf would. */
#pragma once

#include "pmu/plan.h"

#define TRIAL_SKIP_CURE "--skip-unsupported goes on without it"

/* For the events from `first` on. It may change, regroup or remove them, each time with a notice.
 */
int trial_run(struct plan *plan, size_t first, struct error *error);
/* Removes an event that has failed with `error`, if it is optional. Else it returns the failure. */
int trial_leave_out(struct plan *plan, size_t index, struct error *error);

enum trial { TRIAL_REFUSED, TRIAL_NEVER_RUNS, TRIAL_RUNS };
/* Whether all the events can have a counter at once; with `on_cpu`, for every task of a CPU. */
enum trial trial_together(const struct plan *plan, bool on_cpu);
/* Fails if the plan relies on that, and they would open but never run. */
int trial_check_together(const struct plan *plan, struct error *error);

int trial_explain_group(const char *name, bool is_of_all, struct error *error);
