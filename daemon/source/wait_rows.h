/* How a wait becomes rows. Both sources of off-CPU time share this. */
#pragma once

#include "bpf/abi.h"
#include "source/source.h"

/* References, leaf first, after a place for a mark. Empty when zeroed. */
typedef VEC(struct code_address) wait_frames;
void wait_frames_add(wait_frames *frames, const struct code_address *more, size_t count);
void wait_frames_free(wait_frames *frames);

/*
 * Stores a stretch for each state that the thread was in: sleeping or preempted, then runnable,
 * then throttled. It uses the place for a mark. The wait's `weight` may be 0.
 */
void wait_rows_add(struct pipeline *pipeline, unsigned channel, int cpu,
                   const struct capture_wait *wait, wait_frames *frames, enum cut cut);
