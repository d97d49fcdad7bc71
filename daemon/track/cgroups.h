/* Keeps up with the moves of processes between cgroups, which no event tells of. */
#pragma once

#include "track/context.h"

/* Asks /proc now. */
void cgroups_read(struct track_context *context, struct image *image);
/* Asks now and then. The image was seen at `time`. */
void cgroups_follow(struct track_context *context, struct image *image, int64_t time);
/*
 * For a sample whose cgroup has this id, or 0 if it does not say. Returns the path, which is valid
 * until the next call: empty for a cgroup that is unknown, or NULL for the process's.
 */
const char *cgroups_of_sample(struct track_context *context, struct thread *thread, uint64_t id,
                              int64_t time);
