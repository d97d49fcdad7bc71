/* The source that has new processes probed, and takes the hits of uprobes as samples or as counts.
 */
#pragma once

#include "source/bpf_samples.h"

/* `bpf_samples` is NULL in a recording that counts. */
struct source *probes_new(struct source base, struct source *bpf_samples);
