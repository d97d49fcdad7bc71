#include "source/stacks_now.h"

#include "base/clock.h"
#include "source/still_stacks.h"
#include "source/traced_threads.h"

static const int64_t retry_pause = 10 * MILLISECOND, longest_try = 2 * SECOND;

struct wanted_thread {
    struct stacks_now *owner;
    uint32_t pid, tid;
    const char *state; /* a constant */
    bool is_asked, is_taken;
};

struct stacks_now {
    struct source source;
    struct still_stacks still;
    struct map threads; /* by tid */
    size_t missing;
    int64_t began, listed;
    int64_t usable; /* from then on, samples have an interpreter's frames; or 0 */
};

static const char *state_of(const struct listed_thread *thread)
{
    enum { UNINTERRUPTIBLE = 0x2, STOPPED = 0x4, TRACED = 0x8, IDLE = 0x400, FROZEN = 0x8000 };
    if (thread->is_on_cpu)
        return "[running]";
    if (!thread->state)
        return thread->is_throttled ? SCHEMA_THROTTLED : SCHEMA_RUNNABLE;
    if (thread->state & (STOPPED | TRACED | FROZEN))
        return "[stopped]";
    return (thread->state & (UNINTERRUPTIBLE | IDLE)) == UNINTERRUPTIBLE ? "[uninterruptible]"
                                                                         : SCHEMA_SLEEPING;
}

static void take(struct wanted_thread *wanted, const struct code_address *frames, size_t count,
                 enum cut cut)
{
    struct stacks_now *stacks = wanted->owner;
    struct pipeline *pipeline = stacks->source.pipeline;
    AUTO_FREE struct code_address *all = mem_zeroed(count + 1, sizeof(*all));
    all[0] = marks_get(&pipeline->marks, SCHEMA_MARK_OF_STATE, "%s", wanted->state);
    for (size_t i = 0; i < count; i++)
        all[i + 1] = frames[i];
    /* Each at a time of its own, which the store is quicker to take. */
    int64_t time = stacks->began + (int64_t)stacks->missing--;
    pipeline_add_stretch(pipeline, &(struct stretch){wanted->pid, wanted->tid, 0, 0, time, time + 1,
                                                     all, count + 1, cut});
    wanted->is_taken = true;
}

static void receive(void *context, const struct trace *trace)
{
    struct wanted_thread *wanted = context;
    wanted->is_asked = false;
    if (trace && !wanted->is_taken)
        take(wanted, trace->frames, trace->count, trace->cut);
}

/* The first listing says which are wanted. Later ones try again for those that have moved. */
static void list(struct stacks_now *stacks, bool is_first)
{
    struct pipeline *pipeline = stacks->source.pipeline;
    CLEANUP(thread_listing_free) thread_listing threads = {0};
    bool is_whole = traced_list(&stacks->source, true, false, &threads);
    int64_t now = stacks->listed = clock_monotonic();
    AUTO_MAP living = {0};
    vec_each(thread, &threads) {
        struct wanted_thread *wanted = map_get_pointer(&stacks->threads, thread->tid, 0);
        if (is_first && !wanted &&
            pipeline_admits(pipeline, &(struct sample){thread->pid, thread->tid, now})) {
            wanted = mem_copy(&(struct wanted_thread){stacks, thread->pid, thread->tid},
                              sizeof(*wanted));
            map_put_pointer(&stacks->threads, thread->tid, 0, wanted);
            stacks->missing++;
        }
        map_put(&living, thread->tid, 0, 1);
        if (!wanted || wanted->is_taken || wanted->is_asked)
            continue;
        wanted->state = state_of(thread);
        wanted->is_asked = !thread->is_on_cpu;
        if (wanted->is_asked)
            still_stacks_ask(&stacks->still, thread, now, (struct stack_receiver){receive, wanted});
        else
            interpreters_look_at_program(
                &pipeline->interpreters,
                tracker_find(pipeline->tracker, thread->pid, thread->tid, now)->image);
    }
    map_each(slot, &stacks->threads) {
        struct wanted_thread *wanted = slot->pointer;
        if (is_whole && !wanted->is_taken && !wanted->is_asked && !map_get(&living, slot->a, 0)) {
            wanted->is_taken = true;
            stacks->missing--;
        }
    }
}

static void begin(struct source *source, int64_t time)
{
    struct stacks_now *stacks = (struct stacks_now *)source;
    stacks->began = time;
    list(stacks, true);
}

static void take_sample(struct source *source, const struct sample *sample)
{
    struct stacks_now *stacks = (struct stacks_now *)source;
    struct wanted_thread *wanted = map_get_pointer(&stacks->threads, sample->tid, 0);
    if (!wanted || wanted->is_taken || wanted->is_asked || !stacks->usable ||
        sample->time < stacks->usable)
        return;
    wanted->state = "[running]";
    wanted->is_asked = true;
    pipeline_unwind(source->pipeline, sample, (struct stack_receiver){receive, wanted});
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    struct stacks_now *stacks = (struct stacks_now *)source;
    if (!stacks->began)
        return;
    if (!stacks->usable && (interpreters_are_known(&source->pipeline->interpreters) ||
                            until - stacks->began > longest_try / 2))
        stacks->usable = clock_monotonic();
    /* With the machine's threads, a listing takes long. */
    int64_t pause = retry_pause + (int64_t)stacks->threads.count * 10 * MICROSECOND;
    if (stacks->missing && !is_last && !source->pipeline->awaited &&
        until - stacks->listed >= pause)
        list(stacks, false);
    still_stacks_advance(&stacks->still, is_last);
}

static int64_t next_pass(const struct source *source)
{
    return ((const struct stacks_now *)source)->still.advanced + retry_pause / 2;
}

/* The samples that wait for unwind rules get those as soon as the recording stops. */
static bool is_done(const struct source *source)
{
    const struct stacks_now *stacks = (const struct stacks_now *)source;
    const struct pipeline *pipeline = source->pipeline;
    return stacks->began && !pipeline->awaited &&
           (stacks->missing == pipeline->parked.len ||
            stacks->listed - stacks->began > longest_try);
}

/* One that was neither still for long enough nor sampled is shown without a stack. */
static void finish(struct source *source)
{
    map_each(slot, &((struct stacks_now *)source)->threads) {
        struct wanted_thread *wanted = slot->pointer;
        if (!wanted->is_taken && !wanted->is_asked)
            take(wanted, NULL, 0, CUT_UNREADABLE);
    }
}

static void free_stacks(struct source *source)
{
    struct stacks_now *stacks = (struct stacks_now *)source;
    map_each(slot, &stacks->threads)
        free(slot->pointer);
    map_free(&stacks->threads);
    still_stacks_release(&stacks->still);
    free(stacks);
}

struct source *stacks_now_new(struct source base, struct source *perf_samples)
{
    static const struct source_ops ops = {.begin = begin,
                                          .drain = drain,
                                          .next_pass = next_pass,
                                          .is_done = is_done,
                                          .stop = finish,
                                          .free = free_stacks};
    struct stacks_now *stacks = source_new(sizeof(*stacks), base, &ops);
    stacks->still.source = &stacks->source;
    perf_samples_share(perf_samples, (struct ring_guest){&stacks->source, 0, take_sample});
    return &stacks->source;
}
