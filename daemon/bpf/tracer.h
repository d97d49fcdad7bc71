/* The tracing programs of one recording, as the daemon sees them. Its capture_program owns them. */
#pragma once

#include "base/error.h"
#include "base/mem.h"
#include "bpf/abi.h"

/* What is traced. Each needs some of the programs. */
enum tracing {
    TRACE_WAKINGS = 1 << 0,
    TRACE_SWITCHES = 1 << 1,   /* beside perf's own records of them */
    TRACE_LONG_WAITS = 1 << 2, /* in place of those */
    TRACE_LISTING = 1 << 3,
    TRACE_CALLS = 1 << 4,
    TRACE_HITS = 1 << 5,
    TRACE_COUNTS = 1 << 6, /* of hits */
    TRACE_HEAP = 1 << 7,
    TRACE_ALLOCATOR = 1 << 8,
    TRACE_BY_UPROBES = TRACE_HITS | TRACE_COUNTS | TRACE_HEAP,
};

/* Those that are attached to uprobes. */
enum probe_program {
    PROBE_HIT,
    PROBE_COUNT,
    PROBE_SAMPLED,
    PROBE_FREED,
    PROBE_ALLOCATE,
    PROBE_ALLOCATED,
    PROBE_FREE,
};

enum { TRACER_MOST_BLOCKS = 1 << 17 };

struct bpf_object;

/* Its owner sets the first three fields, and zeroes the rest. */
struct tracer {
    struct bpf_object *object;
    unsigned tracing;
    volatile struct capture_settings *settings;
    bool links_uprobes;
    VEC(int) links;
    int listing; /* one of those */
};

/* Before the object is loaded: chooses its programs, and sizes the maps that they need. */
int tracer_prepare(struct tracer *tracer);
/* Attaches all but the uprobes. `cgroup` is a descriptor, for COVERS_CGROUP. */
int tracer_start(struct tracer *tracer, int cgroup, struct error *error);
void tracer_release(struct tracer *tracer);

/* Returns false if there is no room. */
bool tracer_add_thread(const struct tracer *tracer, uint32_t tid);
typedef VEC(struct listed_thread) thread_listing;
static inline void thread_listing_free(thread_listing *threads)
{
    vec_free(threads);
}
/* Replaces `threads`. The flags are those of struct capture_settings. */
int tracer_list(const struct tracer *tracer, bool lists_states, bool claims_waits,
                thread_listing *threads);

struct probe_link {
    enum probe_program program;
    uint64_t cookie;
    const char *path;
    uint64_t code, semaphore; /* offsets in that file */
    uint32_t pid;             /* 0 for all */
};
/*
 * These return a descriptor, whose closing removes the probe. Perf's events are removed one at a
 * time, each in some tens of milliseconds, so the second is for where `links_uprobes` is unset.
 */
int tracer_link_probe(const struct tracer *tracer, struct probe_link probe);
int tracer_link_event(const struct tracer *tracer, struct probe_link probe, int event);
/* With each count so far. If `visit` returns false, that one is forgotten. */
void tracer_each_count(const struct tracer *tracer,
                       bool (*visit)(void *context, struct hit_key key, uint64_t count),
                       void *context);
/* How often the kernel has passed a program over, since another run of it was not yet done. */
uint64_t tracer_count_skipped(const struct tracer *tracer);
