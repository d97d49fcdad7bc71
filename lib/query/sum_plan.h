/*
 * Chooses where each part of a window is read from: the coarsest sums that fit for its middle, and
 * finer ones and single samples for its edges.
 */
#pragma once

#include "format/sums.h"
#include "query/profile.h"

/* In the order of time. One with the id 0 is a span of single samples. */
typedef VEC(struct sum_step) sum_plan;

static inline void sum_plan_free(sum_plan *plan)
{
    vec_free(plan);
}

/*
 * For a profile whose selection is open. It settles the profile's step, widens the selected time to
 * whole steps where nothing finer is left, and tells the summary. The plan stays empty if single
 * samples are to serve alone.
 */
int sum_plan_make(struct profile *profile, bool may_use_sums, sum_plan *plan);
