/* The daemon's budget of file descriptors, of which attaching to threads takes by far the most. */
#pragma once

#include "pmu/plan.h"

/* Whether `fd`, which was just opened for an event, leaves too few for files and clients. */
bool descriptors_run_short(int fd);
/* How many the daemon has open. */
uint64_t descriptors_in_use(void);
/* Fails with the limit under which the plan's targets could be attached to, beside `in_use`. */
int descriptors_explain(const struct plan *plan, uint64_t cpus, uint64_t in_use,
                        struct error *error);
