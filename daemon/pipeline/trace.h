/* Finds all the frames of a sample: the kernel's, then the user's. */
#pragma once

#include "pipeline/shared.h"

/* Returns false if it stopped for want of the last frame's rules. The trace is never empty. */
bool trace_build(struct collector_shared *shared, bool kernel_is_hidden,
                 const struct sample *sample, const struct space *space,
                 struct unwind_helper *helper, struct trace *trace);
/* Appends to the trace, which that does first. */
void trace_add_kernel_frames(struct collector_shared *shared, bool kernel_is_hidden,
                             const struct sample *sample, struct trace *trace);
/* Last of all: leaves pmcd's own frames out, and puts the sample's marks before the leaf. */
void trace_finish(const struct sample *sample, struct trace *trace);
