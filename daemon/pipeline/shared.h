/* What the pipelines of all recordings share. It belongs to the collector's thread. */
#pragma once

#include "inspect/memory_inspectors.h"
#include "pipeline/app_functions.h"
#include "pipeline/compiled_frames.h"
#include "pipeline/interleave.h"
#include "pipeline/jit.h"
#include "pipeline/rule_fetcher.h"
#include "pipeline/runtime_finder.h"
#include "track/kernel_code.h"

struct collector_shared {
    struct rule_fetcher rules;
    struct kernel_code kernel;
    struct jit_maps jit;
    struct runtime_finder runtimes;
    struct memory_inspectors memories;
    struct app_functions functions;
    size_t parked_bytes, parked_by_rate; /* the second is a part of the first */
    struct trace trace;
    struct interleaving interleaving;
    struct compiled_frames compiled;
    uint8_t scratch[RING_LARGEST_RECORD]; /* for a record that wraps around its ring */
};

/* Whether so many samples wait for rules that those should be fetched as fast as can be. */
static inline bool collector_shared_has_backlog(const struct collector_shared *shared)
{
    return shared->parked_bytes > 4 << 20;
}
