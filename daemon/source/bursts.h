/* Raises a recording's rate for a while when its condition holds. */
#pragma once

#include "source/source.h"

struct source *bursts_new(struct source base, struct source *perf_samples);
