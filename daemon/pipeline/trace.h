/* Finds all the frames of a sample: the kernel's, then the user's. */
#pragma once

#include "pipeline/shared.h"

/* Returns false if it stopped for want of the last frame's rules. The trace is never empty. */
bool trace_build(struct collector_shared *shared, bool kernel_is_hidden,
                 const struct sample *sample, const struct space *space,
                 struct unwind_helper *helper, struct trace *trace);
