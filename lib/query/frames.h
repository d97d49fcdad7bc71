/*
 * Which frames a profile shows. It is always filled with all of them, from a file or from a fleet,
 * and those that are not wanted are then taken out of its tree. So no view needs to know.
 */
#pragma once

#include "query/profile.h"

/* Puts the languages of the selected stacks' application frames in the summary. */
void frames_list_languages(struct profile *profile);
/* After that: APP, ALL or NATIVE, for what the filter asked. `base` is NULL unless comparing. */
Pmcd__Filter__Frames frames_choose(const struct profile *profile, const struct profile *base);
/* Several entries may then have the same node. */
void frames_apply(struct profile *profile, Pmcd__Filter__Frames frames);

/* Whether a stack's stored leaf is its leaf also under the choice that the filter asked for. */
bool frames_keep_leaves(const struct selection *selection);
