/* Why a filter selected nothing in a fleet. */
#pragma once

#include "fleet/fleet.h"

/* As selection_find_hint does on one host: sets the summary's hint if the cgroup is to blame. */
int hint_find(struct profile *profile, const struct fleet *fleet, const Pmcd__Filter *filter);
