/* Reads the samples that a filter selects from the database. */
#pragma once

#include "query/profile.h"

/* What profile_load uses unless the caller has a `fill_profile` of its own. */
int samples_fill_profile(struct profile *profile, const struct query *query,
                         const Pmcd__Filter *filter);
