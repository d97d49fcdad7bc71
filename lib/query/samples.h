/* Adds single samples to a profile. */
#pragma once

#include "query/stacks.h"

/* Those of a part of the selected time that pass the filter. Parts must not overlap. */
int samples_read(struct profile *profile, struct stack_reader *stacks, int64_t since_ns,
                 int64_t until_ns);
