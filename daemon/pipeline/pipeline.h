/*
 * The one way from a source to the store, for one recording. A sample is authorised, filtered,
 * matched with its image, unwound, and added to the batch. It is unwound where the source has it,
 * unless rules are missing: then it is parked, that is copied to wait for them.
 *
 * It runs on the collector's thread. Times are monotonic.
 */
#pragma once

#include "pipeline/increments.h"
#include "pipeline/interpreters.h"
#include "pipeline/marks.h"
#include "pipeline/publisher.h"
#include "pipeline/shared.h"
#include "track/tracker.h"

/* The caller sets the fields up to `details`, zeroes the rest, and calls pipeline_open. */
struct pipeline {
    struct collector_shared *shared;
    struct tracker *tracker;
    const char *only;      /* a glob over the names of threads, or NULL */
    bool kernel_is_hidden; /* all of it is then one frame */
    uint32_t details; /* a bit for each channel whose rows are no samples; see SCHEMA_DETAILS */
    uint64_t bytes_per_second; /* of BPF's samples, as expected on all CPUs; or 0 */

    /* Samples before and after these are no part of the recording. The caller sets them in time. */
    int64_t began, ended;

    struct batch *batch; /* the one being filled */
    struct publisher publisher;
    struct increments increments;
    struct interpreters interpreters; /* the caller opens them, if it samples */
    uint64_t weights[MAX_CHANNELS];   /* of the samples so far */
    VEC(struct parked *) parked;      /* oldest first */
    size_t parked_bytes;
    struct marks marks;
    unsigned awaited; /* stacks that a source is still fetching, without which it cannot end */
};

void pipeline_open(struct pipeline *pipeline, int64_t *last_task_id);
/* Nothing may be parked. */
void pipeline_release(struct pipeline *pipeline);

/* For sources. */

/* Lets a source skip a sample without parsing it. */
static inline bool pipeline_covers(const struct pipeline *pipeline, int64_t time)
{
    return time >= pipeline->began && time <= pipeline->ended;
}

static inline int64_t pipeline_unix_time(const struct pipeline *pipeline, int64_t time)
{
    return time + pipeline->tracker->table.wall_offset;
}

/* All the steps, for a sample whose weight is known when it is taken. */
void pipeline_take(struct pipeline *pipeline, const struct sample *sample);

/* The same in three steps, for one that begins a stretch of time. First: whether it is wanted. */
bool pipeline_admits(struct pipeline *pipeline, const struct sample *sample);

/* `receive` is called exactly once, now or later. The trace lasts only for that call. */
struct stack_receiver {
    void (*receive)(void *context, const struct trace *trace);
    void *context;
};
void pipeline_unwind(struct pipeline *pipeline, const struct sample *sample,
                     struct stack_receiver receiver);

/* A time that a thread spent in one stack. It is stored as samples that weigh their lengths. */
struct stretch {
    uint32_t pid, tid;
    int cpu;
    unsigned channel;
    int64_t since, until;
    const struct code_address *frames; /* leaf first */
    size_t frame_count;
    enum cut cut;
};
void pipeline_add_stretch(struct pipeline *pipeline, const struct stretch *stretch);
/* Likewise, a row that its source has made by itself. */
void pipeline_add_row(struct pipeline *pipeline, struct sample_row row,
                      const struct code_address *frames, size_t count);
/* The frames of a kernel chain alone. They last until the next call on the pipeline. */
const struct trace *pipeline_trace_kernel(struct pipeline *pipeline, struct cursor chain,
                                          int64_t time);

/* For what was lost between two times, which may be the same. Lost samples also count as taken. */
void pipeline_count_lost(struct pipeline *pipeline, enum loss reason, uint64_t count, int64_t since,
                         int64_t until);
/* For a loss that matters even from before the recording began, as that of task records does. */
void pipeline_count_lost_metadata(struct pipeline *pipeline, enum loss reason, uint64_t count,
                                  int64_t time);

/* Whether the thread had a name that `only` lets through then, and a user that is measured. */
bool pipeline_passes(const struct pipeline *pipeline, const struct thread *thread, int64_t time);
/* For increments_add: the task that a thread was at that time, or NO_TASK if it is filtered out. */
int64_t pipeline_task(struct pipeline *pipeline, struct thread *thread, int64_t time);

/* For the collector. */

/* Tries the parked samples again. Those parked before `expiry` are stored as far as they get. */
void pipeline_retry(struct pipeline *pipeline, int64_t expiry);
/* Completes the batch and returns it, or NULL if it is empty. Sources have nothing before
 * `drained`. */
struct batch *pipeline_close_batch(struct pipeline *pipeline, int64_t drained);
