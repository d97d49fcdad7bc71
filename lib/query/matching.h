/* Comparing two profiles, which may be of different builds. */
#pragma once

#include "query/profile.h"

/* Fails if their weights do not mean the same thing. */
int matching_check(const struct profile *profile, const struct profile *base);
/*
 * A new string: the name by which code in `profile` is the same as code in `other`. An offset means
 * nothing in another build, so there all of a module's unnamed code is one "module+0x*".
 */
char *matching_name(const struct profile *profile, const struct profile *other,
                    const struct location *location);
