#pragma once

#include "query/profile.h"

/* Reads the stacks of a profile's entries: how each is cut and, with PROFILE_STACKS, its node. */
int stacks_resolve(struct profile *profile);
