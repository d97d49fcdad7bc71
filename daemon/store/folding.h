/* Bounds the rows of a step of sums, by putting the weight of rare stacks on their callers. */
#pragma once

#include "query/profile.h"

/* Leaves about so many entries at most, though never fewer than their tasks. No total changes. */
void folding_apply(struct profile *profile, size_t most_entries);
