#include "source/traced_threads.h"

#include "base/clock.h"

struct traced_threads {
    struct source source;
    int64_t began;              /* 0 until then */
    uint64_t untraced, skipped; /* as far as they have been counted */
};

bool traced_covers(const struct source *source, const struct image *image)
{
    const struct table *table = &source->pipeline->tracker->table;
    return table_is_relevant(table, image) && table_covers_user(table, image) &&
           (!table->cgroup || table_covers_cgroup(table, image->cgroup));
}

bool traced_admits(const struct source *source, const struct sample *sample)
{
    struct tracker *tracker = source->pipeline->tracker;
    if (source->contexts->plan->scope == SCOPE_COMMAND &&
        sample->pid == tracker->table.command_pid) {
        const struct thread *thread =
            table_thread_at(&tracker->table, sample->pid, sample->tid, sample->time);
        if (!thread || !thread->image->of_command || sample->time < thread->image->started)
            return false;
    }
    return pipeline_admits(source->pipeline, sample);
}

bool traced_list(struct source *source, bool lists_states, bool claims_waits,
                 thread_listing *threads)
{
    int result = tracer_list(source->contexts->plan->tracer, lists_states, claims_waits, threads);
    if (result >= 0)
        return true;
    AUTO_FREE char *notice =
        mem_printf("the threads could not be listed (%s), so some are missing", strerror(-result));
    source->notifier.tell(source->notifier.context, notice);
    return false;
}

static void add_thread(struct source *source, uint32_t tid)
{
    int64_t now = clock_monotonic();
    if (!tracer_add_thread(source->contexts->plan->tracer, tid))
        pipeline_count_lost(source->pipeline, LOSS_UNTRACED, 1, now, now);
}

static void begin(struct source *source, int64_t time)
{
    (void)time;
    const struct plan *plan = source->contexts->plan;
    bool has_own_ids = plan->scope == SCOPE_THREADS || plan->scope == SCOPE_COMMAND;
    if (has_own_ids)
        vec_each(tid, &plan->ids)
            add_thread(source, *tid);
    /* On CPUs the programs add each thread that runs, and only a listing needs the others. */
    if (!has_own_ids && (!plan_is_per_cpu(plan) || plan_traces(plan, TRACE_LISTING))) {
        map_each(slot, &source->pipeline->tracker->table.threads) {
            const struct thread *thread = slot->pointer;
            if (thread->tid && !thread->ended && traced_covers(source, thread->image))
                add_thread(source, thread->tid);
        }
    }
    ((struct traced_threads *)source)->began = clock_monotonic();
}

/* The programs follow forks themselves, but only from a thread that they know. */
static void note_fork(struct source *source, const struct task_event *fork)
{
    const struct plan *plan = source->contexts->plan;
    int64_t began = ((struct traced_threads *)source)->began;
    if (began && fork->time < began + SECOND && plan->scope == SCOPE_PROCESSES &&
        plan->follow != FOLLOW_NONE)
        add_thread(source, fork->tid);
}

static void count_growth(struct source *source, enum loss reason, uint64_t total, uint64_t *counted)
{
    int64_t now = MIN(clock_monotonic(), source->pipeline->ended);
    pipeline_count_lost(source->pipeline, reason, total - *counted, now, now);
    *counted = total;
}

static void count_missed(struct source *source)
{
    struct traced_threads *threads = (struct traced_threads *)source;
    const struct plan *plan = source->contexts->plan;
    uint64_t untraced = 0;
    vec_each(cpu, &source->contexts->cpus)
        untraced += capture_program_cpu(plan->program ?: plan->counter, cpu->tasks.cpu)->untraced;
    count_growth(source, LOSS_UNTRACED, untraced, &threads->untraced);
    count_growth(source, LOSS_TRACE_SKIPPED, tracer_count_skipped(plan->tracer), &threads->skipped);
}

static void free_threads(struct source *source)
{
    free(source);
}

struct source *traced_threads_new(struct source base)
{
    static const struct source_ops ops = {.begin = begin,
                                          .tick = count_missed,
                                          .stop = count_missed,
                                          .free = free_threads,
                                          .note_fork = note_fork};
    return source_new(sizeof(struct traced_threads), base, &ops);
}
