#include "source/long_waits.h"

#include "base/clock.h"
#include "source/still_stacks.h"
#include "source/traced_threads.h"
#include "source/wakers.h"

struct long_waits {
    struct source source;
    unsigned channel;
    struct still_stacks still;
    struct late_stacks stacks; /* by the tid and a wait's `stack` */
    struct wakers wakers;
    int64_t claimed; /* when waits last were; 0 until it has begun */
};

static void store(void *context, struct wait_part *part, enum cut cut)
{
    const struct long_waits *waits = context;
    wait_rows_add(waits->source.pipeline, waits->channel, part->cpu, &part->wait, &part->frames,
                  cut);
}

/* Returns whether it belongs to the recording, and has a user stack. */
static bool add_part(struct long_waits *waits, struct capture_wait wait, int cpu,
                     struct cursor chain)
{
    struct pipeline *pipeline = waits->source.pipeline;
    if (wait.since < pipeline->began) {
        wait.since = pipeline->began;
        wait.weight = 0;
    }
    if (wait.until <= wait.since ||
        !traced_admits(&waits->source, &(struct sample){wait.pid, wait.tid, wait.until}))
        return false;
    struct wait_part part = {wait, cpu};
    const struct trace *kernel = pipeline_trace_kernel(pipeline, chain, wait.until);
    wait_frames_add(&part.frames, kernel->frames, kernel->count);
    if (wait.stack) {
        late_stacks_add_part(&waits->stacks, wait.tid, wait.stack, part);
        return true;
    }
    store(waits, &part, CUT_NONE);
    wait_frames_free(&part.frames);
    return false;
}

static void take_wait(struct source *source, const union capture_detail *detail,
                      struct sample *sample)
{
    add_part((struct long_waits *)source, detail->wait, sample->cpu,
             cursor_over(sample->user.stack.bytes, sample->user.stack.size / 8 * 8));
}

static void take_stack(struct source *source, const union capture_detail *detail,
                       struct sample *sample)
{
    struct stack_receiver receiver;
    /* The thread has run, so a reading of its stack that is under way will be discarded. */
    if (traced_admits(source, sample) &&
        late_stacks_expect(&((struct long_waits *)source)->stacks, sample->tid, detail->wait.stack,
                           true, &receiver))
        pipeline_unwind(source->pipeline, sample, receiver);
}

static void take_waking(struct source *source, const union capture_detail *detail,
                        struct sample *sample)
{
    wakers_take(&((struct long_waits *)source)->wakers, detail, sample);
}

static void claim(struct source *source)
{
    struct long_waits *waits = (struct long_waits *)source;
    CLEANUP(thread_listing_free) thread_listing threads = {0};
    traced_list(source, true, true, &threads);
    waits->claimed = clock_monotonic();
    vec_each(thread, &threads) {
        struct cursor chain =
            cursor_over(thread->chain, MIN(thread->chain_bytes, sizeof(thread->chain)));
        struct stack_receiver receiver;
        thread->chain_bytes = 0;
        if (thread->claimed.since && add_part(waits, thread->claimed, 0, chain) &&
            late_stacks_expect(&waits->stacks, thread->tid, thread->claimed.stack, false,
                               &receiver))
            still_stacks_ask(&waits->still, thread, thread->claimed.until, receiver);
    }
}

/* This listing only notes the threads that are blocked already. */
static void begin(struct source *source, int64_t time)
{
    CLEANUP(thread_listing_free) thread_listing threads = {0};
    traced_list(source, false, false, &threads);
    ((struct long_waits *)source)->claimed = time;
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    struct long_waits *waits = (struct long_waits *)source;
    if (waits->claimed && !is_last && until - waits->claimed >= SECOND)
        claim(source);
    late_stacks_sweep(&waits->stacks, until, is_last);
    late_stacks_sweep(&waits->wakers.firsts, until, is_last);
    still_stacks_advance(&waits->still, is_last);
}

static int64_t next_pass(const struct source *source)
{
    return still_stacks_next_pass(&((const struct long_waits *)source)->still);
}

static void free_waits(struct source *source)
{
    struct long_waits *waits = (struct long_waits *)source;
    late_stacks_release(&waits->stacks);
    late_stacks_release(&waits->wakers.firsts);
    still_stacks_release(&waits->still);
    free(waits);
}

struct source *long_waits_new(struct source base, struct source *bpf_samples)
{
    static const struct source_ops ops = {
        .begin = begin, .drain = drain, .next_pass = next_pass, .stop = claim, .free = free_waits};
    struct long_waits *waits = source_new(sizeof(*waits), base, &ops);
    struct source *source = waits->still.source = &waits->source;
    waits->stacks = (struct late_stacks){store, waits};
    wakers_open(&waits->wakers, source);
    waits->channel = plan_channel(base.contexts->plan, EVENT_LONG_WAITS);
    bpf_samples_route(bpf_samples, CAPTURE_WAIT, (struct traced_taker){source, take_wait});
    bpf_samples_route(bpf_samples, CAPTURE_WAIT_STACK, (struct traced_taker){source, take_stack});
    bpf_samples_route(bpf_samples, CAPTURE_WAKING, (struct traced_taker){source, take_waking});
    return source;
}
