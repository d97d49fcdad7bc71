#include "pipeline/pipeline.h"

#include "base/clock.h"
#include "base/text.h"
#include "pipeline/trace.h"
#include "store/shedding.h"
#include "track/cgroups.h"
#include "track/mappings.h"

enum { MAX_PARKED_BYTES = 48 << 20, GUESS_EVERY = 8 };
/* Beyond that a recording may still have a few waiting, so that one slow file costs no other. */
enum { OWN_PARKED_BYTES = 4 << 20, MAX_PARKED_BYTES_IN_ALL = 64 << 20 };
/* The first rules take some tenths of a second at any rate, so a high one has more room. */
enum { MAX_PARKED_BYTES_AT_HIGH_RATE = 256 << 20 };

static const int64_t exit_grace = 500 * MILLISECOND;  /* a task runs on a little after its exit */
static const int64_t source_delay = 10 * MILLISECOND; /* until a source has a sample */

_Static_assert(MAX_CHANNELS <= UINT8_MAX && CUT_KINDS <= UINT8_MAX &&
                   2 * TRACE_MAX_KERNEL + STACK_MAX_FRAMES < UINT16_MAX,
               "these must fit their fields in a sample_row");

/* A sample on its way. Its Unix time is fixed at once: the clock may be set while it waits. */
struct pending {
    const struct sample *sample;
    int64_t time_ns;
    struct stack_receiver receiver; /* if there is none, it becomes a row */
    bool is_parked;
};

struct parked {
    struct pending pending;
    struct sample sample;
    int64_t since;
    size_t size;
    bool is_by_rate;                    /* it is there only because its recording's rate is high */
    _Alignas(uint64_t) uint8_t bytes[]; /* all that the sample points to */
};

void pipeline_open(struct pipeline *pipeline, int64_t *last_task_id)
{
    pipeline->began = pipeline->ended = INT64_MAX;
    pipeline->batch = NEW(struct batch);
    pipeline->publisher = (struct publisher){&pipeline->tracker->table, last_task_id};
}

void pipeline_release(struct pipeline *pipeline)
{
    batch_free(TAKE(pipeline->batch));
    publisher_release(&pipeline->publisher);
    increments_release(&pipeline->increments);
    interpreters_release(&pipeline->interpreters);
    vec_free(&pipeline->parked);
    marks_release(&pipeline->marks);
}

void pipeline_count_lost(struct pipeline *pipeline, enum loss reason, uint64_t count, int64_t since,
                         int64_t until)
{
    if (until < pipeline->began) /* like the samples of that time, they are no part of it */
        return;
    pipeline->batch->taken += loss_is_of_samples(reason) ? count : 0;
    losses_spread(&pipeline->batch->losses, reason, count,
                  pipeline_unix_time(pipeline, MAX(since, pipeline->began)),
                  pipeline_unix_time(pipeline, until));
}

void pipeline_count_lost_metadata(struct pipeline *pipeline, enum loss reason, uint64_t count,
                                  int64_t time)
{
    losses_add(&pipeline->batch->losses, reason, count, pipeline_unix_time(pipeline, time));
}

bool pipeline_passes(const struct pipeline *pipeline, const struct thread *thread, int64_t time)
{
    return text_matches(pipeline->only, thread_name_at(thread, time)->comm) &&
           table_covers_user(&pipeline->tracker->table, thread->image);
}

int64_t pipeline_task(struct pipeline *pipeline, struct thread *thread, int64_t time)
{
    if (!pipeline_passes(pipeline, thread, time))
        return NO_TASK;
    return publisher_task(&pipeline->publisher, thread, time, thread->image->cgroup,
                          pipeline->batch);
}

bool pipeline_admits(struct pipeline *pipeline, const struct sample *sample)
{
    if (!pipeline_covers(pipeline, sample->time))
        return false;
    if (!tracker_may_show(pipeline->tracker, sample->pid, sample->tid, sample->time)) {
        pipeline_count_lost(pipeline, LOSS_NOT_PERMITTED, 1, sample->time, sample->time);
        return false;
    }
    if (!pipeline->only && !pipeline->tracker->table.uids)
        return true;
    const struct thread *thread =
        tracker_find(pipeline->tracker, sample->pid, sample->tid, sample->time);
    return pipeline_passes(pipeline, thread, sample->time);
}

static bool build_trace(struct pipeline *pipeline, const struct sample *sample,
                        const struct image *image)
{
    return trace_build(pipeline->shared, pipeline->kernel_is_hidden, sample, &image->space,
                       pipeline->interpreters.helper, &pipeline->shared->trace);
}

/* Like build_trace, but it looks again for code that the table lacks. */
static bool unwind(struct pipeline *pipeline, const struct sample *sample, struct image *image)
{
    const struct trace *trace = &pipeline->shared->trace;
    struct track_context *context = &pipeline->tracker->context;
    bool is_done = build_trace(pipeline, sample, image);
    /* Only in user mode: within exec, the user registers still point into the old program. */
    if (trace->frames[0].module->kind == MODULE_UNKNOWN && !sample->in_kernel &&
        !sample->in_guest && mappings_search(context, image, sample->ip, sample->time))
        is_done = build_trace(pipeline, sample, image);
    /* A file that could not be opened ends the stack, and generated code is mostly its leaf. */
    struct module *end = trace->frames[trace->cut ? trace->count - 1 : 0].module;
    if (catalog_has_missed(end) && mappings_retry(context, image, end))
        is_done = build_trace(pipeline, sample, image);
    return is_done;
}

static bool ends_at_unreachable_file(const struct trace *trace)
{
    const struct module *last = trace->frames[trace->count - 1].module;
    return last->kind == MODULE_FILE &&
           (!module_has_file(last) || (trace->cut && module_lacks_rules(last)));
}

/* Returns false, having stored nothing, if the sample should wait for rules or names. */
static bool complete(struct pipeline *pipeline, const struct pending *pending, bool may_wait)
{
    const struct sample *sample = pending->sample;
    struct tracker *tracker = pipeline->tracker;
    struct thread *thread = tracker_find_sampled(tracker, sample->pid, sample->tid, sample->time);
    /* Before the sample can be parked, since the cgroup may be gone afterwards. */
    const char *cgroup =
        cgroups_of_sample(&tracker->context, thread, sample->cgroup_id, sample->time);
    struct trace *trace = &pipeline->shared->trace;
    bool has_names = interpreters_name(&pipeline->interpreters, thread->image, sample);
    bool has_rules = unwind(pipeline, sample, thread->image);
    has_names &=
        interpreters_note_trace(&pipeline->interpreters, thread->image, trace, !pending->is_parked);
    if (!has_rules)
        rule_fetcher_request(&pipeline->shared->rules, pipeline->began,
                             trace->frames[trace->count - 1]);
    if (may_wait && !(has_rules && has_names))
        return false;
    if (!has_rules)
        trace->cut = CUT_OVERLOAD;
    if (ends_at_unreachable_file(trace))
        losses_add(&pipeline->batch->losses, LOSS_UNREACHABLE, 1, pending->time_ns);
    interpreters_add_frames(&pipeline->interpreters, thread->image, sample, trace,
                            &pipeline->batch->losses, pending->time_ns);
    jit_maps_date(&pipeline->shared->jit, trace, &thread->image->space, sample->time,
                  pending->time_ns);
    trace_finish(sample, trace);
    if (pending->receiver.receive) {
        pending->receiver.receive(pending->receiver.context, trace);
        return true;
    }
    struct sample_row row = {.time_ns = pending->time_ns,
                             .task_id = publisher_task(&pipeline->publisher, thread, sample->time,
                                                       cgroup, pipeline->batch),
                             .weight = sample->weight,
                             .cpu = sample->cpu,
                             .channel = sample->channel,
                             .cut = trace->cut};
    batch_add_sample(pipeline->batch, row, trace->frames, trace->count);
    return true;
}

static bool has_usual_room(const struct pipeline *pipeline)
{
    return pipeline->shared->parked_bytes - pipeline->shared->parked_by_rate <
           (pipeline->parked_bytes < OWN_PARKED_BYTES ? MAX_PARKED_BYTES_IN_ALL : MAX_PARKED_BYTES);
}

static bool has_room_to_park(const struct pipeline *pipeline)
{
    return has_usual_room(pipeline) ||
           pipeline->shared->parked_bytes <
               MIN(pipeline->bytes_per_second, MAX_PARKED_BYTES_AT_HIGH_RATE);
}

static void park(struct pipeline *pipeline, const struct pending *pending)
{
    const struct sample *sample = pending->sample;
    size_t size = sizeof(struct parked) + sample_borrowed_bytes(sample);
    struct parked *parked = mem_alloc(size);
    *parked =
        (struct parked){*pending, *sample, clock_monotonic(), size, !has_usual_room(pipeline)};
    pipeline->shared->parked_by_rate += parked->is_by_rate ? size : 0;
    parked->pending.sample = &parked->sample;
    parked->pending.is_parked = true;
    sample_move_borrowed(&parked->sample, parked->bytes);
    for (size_t i = 0; i < LENGTH(sample->marks) && sample->marks[i].module; i++)
        module_ref(sample->marks[i].module);
    pipeline->shared->parked_bytes += size;
    pipeline->parked_bytes += size;
    vec_add(&pipeline->parked, parked);
    if (!collector_shared_has_backlog(pipeline->shared) || pipeline->parked.len % GUESS_EVERY)
        return;
    const struct thread *thread =
        tracker_find(pipeline->tracker, sample->pid, sample->tid, sample->time);
    rule_fetcher_request_likely(&pipeline->shared->rules, pipeline->began, &sample->user.stack,
                                &thread->image->space, sample->time);
}

void pipeline_unwind(struct pipeline *pipeline, const struct sample *sample,
                     struct stack_receiver receiver)
{
    struct pending pending = {sample, pipeline_unix_time(pipeline, sample->time), receiver};
    if (!complete(pipeline, &pending, has_room_to_park(pipeline)))
        park(pipeline, &pending);
}

void pipeline_take(struct pipeline *pipeline, const struct sample *sample)
{
    if (!pipeline_admits(pipeline, sample))
        return;
    pipeline->batch->taken++;
    pipeline->weights[sample->channel] += sample->weight;
    pipeline_unwind(pipeline, sample, (struct stack_receiver){0});
}

void pipeline_add_row(struct pipeline *pipeline, struct sample_row row,
                      const struct code_address *frames, size_t count)
{
    row.is_detail = pipeline->details >> row.channel & 1;
    pipeline->batch->taken += !row.is_detail;
    pipeline->weights[row.channel] += row.weight;
    batch_add_sample(pipeline->batch, row, frames, count);
}

const struct trace *pipeline_trace_kernel(struct pipeline *pipeline, struct cursor chain,
                                          int64_t time)
{
    struct trace *trace = &pipeline->shared->trace;
    trace->count = 0;
    trace_add_kernel_frames(pipeline->shared, pipeline->kernel_is_hidden,
                            &(struct sample){.time = time, .kernel_chain = chain}, trace);
    return trace;
}

void pipeline_add_stretch(struct pipeline *pipeline, const struct stretch *stretch)
{
    struct batch *batch = pipeline->batch;
    int64_t length = stretch->until - stretch->since, last = stretch->until - 1;
    struct thread *thread = tracker_find(pipeline->tracker, stretch->pid, stretch->tid, last);
    struct sample_row row = {
        .time_ns = pipeline_unix_time(pipeline, stretch->until),
        .task_id = publisher_task(&pipeline->publisher, thread, last, thread->image->cgroup, batch),
        .weight = MIN(length, SCHEMA_LONGEST_WAIT_NS),
        .cpu = stretch->cpu,
        .channel = stretch->channel,
        .cut = stretch->cut};
    pipeline_add_row(pipeline, row, stretch->frames, stretch->frame_count);
    /* After a long stall it takes more rows, which share the frames of the first. */
    for (row = *vec_last(&batch->samples); (length -= SCHEMA_LONGEST_WAIT_NS) > 0;) {
        row.time_ns -= SCHEMA_LONGEST_WAIT_NS;
        row.weight = MIN(length, SCHEMA_LONGEST_WAIT_NS);
        pipeline->weights[row.channel] += row.weight;
        batch->taken += !row.is_detail;
        if (!shedding_refuses_row(batch, &row))
            vec_add(&batch->samples, row);
    }
}

void pipeline_retry(struct pipeline *pipeline, int64_t expiry)
{
    size_t kept = 0;
    vec_each(item, &pipeline->parked) {
        struct parked *parked = *item;
        if (!complete(pipeline, &parked->pending, parked->since >= expiry)) {
            pipeline->parked.at[kept++] = parked;
            continue;
        }
        pipeline->shared->parked_bytes -= parked->size;
        pipeline->shared->parked_by_rate -= parked->is_by_rate ? parked->size : 0;
        pipeline->parked_bytes -= parked->size;
        for (size_t i = 0; i < LENGTH(parked->sample.marks); i++)
            module_unref(parked->sample.marks[i].module);
        free(parked);
    }
    pipeline->parked.len = kept;
}

struct batch *pipeline_close_batch(struct pipeline *pipeline, int64_t drained)
{
    struct batch *batch = pipeline->batch;
    int64_t oldest_to_come = drained;
    vec_each(parked, &pipeline->parked)
        oldest_to_come = MIN(oldest_to_come, (*parked)->sample.time);
    publisher_publish(&pipeline->publisher, oldest_to_come - exit_grace, batch);
    pipeline_count_lost_metadata(pipeline, LOSS_DETACHED, pipeline->tracker->detached, drained);
    pipeline->tracker->detached = 0;
    marks_tidy(&pipeline->marks);
    if (batch_is_empty(batch))
        return NULL;
    pipeline->batch = NEW(struct batch);
    batch->closed_ns = clock_unix();
    batch->complete_ns = pipeline_unix_time(pipeline, oldest_to_come - source_delay);
    return batch;
}
