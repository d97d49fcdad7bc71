/*
 * A source is one way in which measurements reach a recording's pipeline. It embeds `struct source`
 * as its first member, and sources.c chooses those that a plan needs. All of this runs on the
 * collector's thread, and times are monotonic.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "pmu/contexts.h"

typedef VEC(int) fd_list;

struct source {
    const struct source_ops *ops;
    struct contexts *contexts; /* the recording's perf events, which its run switches on and off */
    struct pipeline *pipeline;
    struct notifier notifier;
};

/* Any but `free` may be NULL. */
struct source_ops {
    /* Adds the descriptors that become readable when it should be drained. */
    void (*descriptors)(const struct source *source, fd_list *fds);
    /* The events were switched on at `time`. */
    void (*begin)(struct source *source, int64_t time);

    /*
     * In each pass of the collector, `mark` notes how much is waiting. The process table is then
     * brought up to date, and `drain` hands over just that much, so that no sample comes before
     * what it depends on. By then all sources have all that happened before `until`.
     */
    void (*mark)(struct source *source);
    void (*drain)(struct source *source, int64_t until, bool is_last);

    /* When it needs a pass, though no descriptor may be readable; or 0. */
    int64_t (*next_pass)(const struct source *source);
    /* Whether the recording has all that it was for, and can end. */
    bool (*is_done)(const struct source *source);

    /* A few times a second, for what need not be done in each pass. */
    void (*tick)(struct source *source);
    /* At the end of each interval of a recording that counts: adds to the pipeline's increments. */
    void (*read_counters)(struct source *source, bool is_last);
    /* The events are about to be switched off. One more pass follows. */
    void (*stop)(struct source *source);
    void (*free)(struct source *source);

    /* These tell of a task that was forked, of task records that were lost, and of a CPU whose
     * events are about to be replaced because it has been offline. */
    void (*note_fork)(struct source *source, const struct task_event *fork);
    void (*note_lost_tasks)(struct source *source);
    void (*note_cpu_reset)(struct source *source);
};

/* Allocates the struct that begins with a source, all zero but for that. */
static inline void *source_new(size_t size, struct source base, const struct source_ops *ops)
{
    struct source *source = mem_zeroed(1, size);
    *source = (struct source){ops, base.contexts, base.pipeline, base.notifier};
    return source;
}
