/* Fills a profile from the database: with samples or sums, and with what is known to be missing. */
#pragma once

#include "query/profile.h"

/* What profile_load uses unless the caller has a `fill_profile` of its own. */
int filling_fill_profile(struct profile *profile, const struct query *query,
                         const Pmcd__Filter *filter);
