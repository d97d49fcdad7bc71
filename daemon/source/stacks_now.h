/*
 * The source of `pmcctl stacks`: one sample of each thread, marked with its state. A thread that is
 * off its CPU is read where it lies, and one that is running comes from the clock's next sample.
 */
#pragma once

#include "source/perf_samples.h"

struct source *stacks_now_new(struct source base, struct source *perf_samples);
