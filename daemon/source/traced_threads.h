/* The source that tells the tracing programs which threads are the target's, and counts what they
 * miss. */
#pragma once

#include "source/source.h"

/* It must come first in the list. */
struct source *traced_threads_new(struct source base);

/* Whether a process that the table has is one of the target's. */
bool traced_covers(const struct source *source, const struct image *image);
/* pipeline_admits, for a tracing program's sample. Those run before a command's exec too. */
bool traced_admits(const struct source *source, const struct sample *sample);
/* As tracer_list, but it tells the user of a failure. Returns whether the listing is whole. */
bool traced_list(struct source *source, bool lists_states, bool claims_waits,
                 thread_listing *threads);
