/* The source that reads the BPF program's rings, lets them grow, and accounts for what it missed.
 */
#pragma once

#include "source/perf_samples.h"

/* `samples` reads perf's own rings, which still tell of throttling and of context switches. */
struct source *bpf_samples_new(struct source base, struct source *samples);
