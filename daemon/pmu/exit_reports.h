/* Whether a task that inherited a counter reports its own count when it exits. */
#pragma once

#include "pmu/plan.h"

/*
 * Many kernels, Debian's 6.1 among them, accept inherit_stat and never write its records. There a
 * plan that tells tasks apart is changed to read the CPUs at each switch, or else gets a notice.
 */
void exit_reports_settle(struct plan *plan);
