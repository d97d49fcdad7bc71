/*
 * A perf map has no times, yet a JIT reuses addresses. So we note how long the file was when, and
 * give each sample a view of the module that says how much of the map had been written. A
 * jitdump has times, and its views are stretches of time.
 */
#pragma once

#include "unwind/unwind.h"

/* Empty when zeroed. */
struct jit_maps {
    struct map watches; /* by the serial of a process's generated code */
    uint64_t pass;      /* the collector counts these; a map is looked at once in each */
};

/* Puts views in the place of the trace's generated code. They are valid until the next call. */
void jit_maps_date(struct jit_maps *maps, struct trace *trace, const struct space *space,
                   int64_t time, int64_t unix_ns);
/* Whether a perf map or a jitdump names that code. */
bool jit_maps_has_map(struct jit_maps *maps, struct module *code, int64_t time);
/* Lets go of what belongs to processes that have ended, or else of all. */
void jit_maps_sweep(struct jit_maps *maps, bool thorough);
