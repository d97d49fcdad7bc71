/* Comparing two profiles, which may be of different builds. */
#pragma once

#include "query/profile.h"

/* Fails if their weights do not mean the same thing. */
int matching_check(const struct profile *profile, const struct profile *base);
/*
 * What the base's weights are multiplied by before they are compared. Two windows of one recording
 * need not be equally long, so there it is the ratio of their measured times; otherwise 1.
 */
double matching_scale(const Pmcd__Summary *summary, const Pmcd__Summary *base);
/*
 * A new string: the name by which code in `profile` is the same as code in `other`. An offset means
 * nothing in another build, so there all of a module's unnamed code is one "module+0x*". An
 * application function is the same only if its file is too.
 */
char *matching_name(const struct profile *profile, const struct profile *other,
                    const struct location *location);
