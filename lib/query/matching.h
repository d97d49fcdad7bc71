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

/*
 * Two builds often differ in their program's name, and so in their threads'. Among those that only
 * one of two recordings has, this pairs the heaviest of each side, and names that are near. It maps
 * both of a pair to one text, "OLD → NEW", by their numbers in `names`. Both need PROFILE_TASKS.
 */
void matching_pair_threads(const struct profile *profile, const struct profile *base,
                           struct intern *names, struct map *pairs);
