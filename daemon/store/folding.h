/*
 * Bounds the rows of a step of sums, by putting the weight of rare stacks on their callers, and
 * that of rare tasks on their process or service.
 */
#pragma once

#include "query/profile.h"

/* Leaves about so many entries at most. The total does not change. */
void folding_apply(struct profile *profile, size_t most_entries);
