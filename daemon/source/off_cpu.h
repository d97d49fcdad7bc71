/* The source of off-CPU time: it turns perf's records of context switches into calls of waits.h. */
#pragma once

#include "source/bpf_samples.h"

/* `samples` is the source that reads the rings, which the two share. */
struct source *off_cpu_new(struct source base, struct source *samples, struct source *bpf_samples);
