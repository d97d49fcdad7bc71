/* Some events' stacks end in marks (see format/schema.h). These read what the marks tell. */
#pragma once

#include "query/profile.h"

/* Whether the event's stacks may have any. */
bool marks_apply(const struct selection *selection);
bool marks_is_mark(const struct profile *profile, uint32_t node);
/* The mark of that module among a leaf and the marks above it, or NULL. */
const struct location *marks_find(const struct profile *profile, uint32_t leaf, const char *module);

/* These return texts. The first is the name of an entry's system call, or 0. */
uint32_t marks_system_call(struct profile *profile, uint32_t leaf);
/* The value of the selection's `field`, or 0. */
uint32_t marks_field(struct profile *profile, uint32_t leaf);
