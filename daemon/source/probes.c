#include "source/probes.h"

#include "base/clock.h"
#include "source/traced_threads.h"

struct probes {
    struct source source;
    struct map probed; /* (pid, when it was born), where the target is some of a CPU's processes */
    bool has_begun, has_forks, has_told;
    struct map counted; /* (tid, channel and CPU) -> how far the hits have been */
};

static bool chooses_processes(const struct plan *plan)
{
    return plan_is_per_cpu(plan) && !probe_set_covers_all(plan);
}

/* It has run for a moment without its probes. */
static void add_late(struct source *source, uint32_t pid, int64_t time)
{
    probe_set_add(source->contexts->probes, pid);
    pipeline_count_lost(source->pipeline, LOSS_PROBE_LATE, 1, time, time);
    if (!((struct probes *)source)->has_told)
        source->notifier.tell(
            source->notifier.context,
            "a new process gets its probes a moment after it starts, and what it "
            "did until then is missing; the view losses counts those as probe-late");
    ((struct probes *)source)->has_told = true;
}

/* A process can join a cgroup, or become a user's, at any time. */
static void add_chosen(struct probes *probes)
{
    struct source *source = &probes->source;
    struct map kept = {0};
    map_each(slot, &source->pipeline->tracker->table.images) {
        const struct image *image = slot->pointer;
        bool is_probed = map_get(&probes->probed, image->pid, image->born);
        if (image->ended || !(is_probed || (image->exe && traced_covers(source, image))))
            continue;
        if (!is_probed)
            add_late(source, image->pid, clock_monotonic());
        map_put(&kept, image->pid, image->born, 1);
    }
    map_free(&probes->probed);
    probes->probed = kept;
    probes->has_forks = false;
}

static void tick(struct source *source)
{
    if (chooses_processes(source->contexts->plan))
        add_chosen((struct probes *)source);
    int64_t now = clock_monotonic();
    pipeline_count_lost(source->pipeline, LOSS_PROBE_MISSED,
                        probe_set_take_missed(source->contexts->probes), now, now);
}

static uint64_t place_of(struct hit_key key)
{
    return (uint64_t)key.cpu << 32 | key.channel;
}

static bool pass_over(void *probes, struct hit_key key, uint64_t count)
{
    if (count)
        map_put(&((struct probes *)probes)->counted, key.tid, place_of(key), count);
    return true;
}

static void begin(struct source *source, int64_t time)
{
    (void)time;
    if (!plan_samples(source->contexts->plan))
        tracer_each_count(source->contexts->plan->tracer, pass_over, source);
    ((struct probes *)source)->has_begun = true;
    tick(source);
}

static void note_fork(struct source *source, const struct task_event *fork)
{
    const struct plan *plan = source->contexts->plan;
    if (fork->pid != fork->tid)
        return;
    ((struct probes *)source)->has_forks = chooses_processes(plan);
    if (!plan_is_per_cpu(plan) && !probe_set_covers_all(plan))
        add_late(source, fork->pid, fork->time);
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    (void)until;
    struct probes *probes = (struct probes *)source;
    if (probes->has_begun && probes->has_forks && !is_last)
        add_chosen(probes);
}

static void take_hit(struct source *source, const union capture_detail *detail,
                     struct sample *sample)
{
    const struct plan *plan = source->contexts->plan;
    sample->channel = detail->hit.channel;
    sample->weight = detail->hit.weight;
    if (sample->channel < plan->events.len && traced_admits(source, sample))
        pipeline_take(source->pipeline, sample);
}

static bool take_count(void *context, struct hit_key key, uint64_t count)
{
    struct probes *probes = context;
    const struct plan *plan = probes->source.contexts->plan;
    struct pipeline *pipeline = probes->source.pipeline;
    uint64_t place = place_of(key);
    struct tally hits = {(int64_t)(count - map_get(&probes->counted, key.tid, place))};
    struct thread *thread = key.tid ? table_thread(&pipeline->tracker->table, key.tid) : NULL;
    thread = thread && thread->image->pid == key.pid ? thread : NULL;
    int64_t task = thread && hits.value
                       ? pipeline_task(pipeline, thread, thread->ended ?: INT64_MAX)
                       : NO_TASK;
    if (hits.value && (task || !(plan->only || plan->uids.len)))
        increments_add(&pipeline->increments, key.channel,
                       plan_counts_on_threads(plan) ? NO_CPU : (int)key.cpu,
                       plan->method == METHOD_COUNT_TASK_CPUS ? NO_TASK : task, hits);
    /* A thread that is unknown may also be very new. */
    bool is_over = key.tid && (thread ? thread->ended : count && !hits.value);
    if (is_over)
        map_remove(&probes->counted, key.tid, place);
    else if (count)
        map_put(&probes->counted, key.tid, place, count);
    return !is_over;
}

static void read_counters(struct source *source, bool is_last)
{
    (void)is_last;
    tracer_each_count(source->contexts->plan->tracer, take_count, source);
}

/* Before the table forgets the threads that have ended. */
static void tick_and_count(struct source *source)
{
    tick(source);
    read_counters(source, false);
}

static void stop(struct source *source)
{
    tick(source);
    probe_set_stop(source->contexts->probes);
}

static void free_probes(struct source *source)
{
    struct probes *probes = (struct probes *)source;
    map_free(&probes->probed);
    map_free(&probes->counted);
    free(probes);
}

struct source *probes_new(struct source base, struct source *bpf_samples)
{
    static const struct source_ops sampling = {.begin = begin,
                                               .drain = drain,
                                               .tick = tick,
                                               .stop = stop,
                                               .free = free_probes,
                                               .note_fork = note_fork},
                                   counting = {.begin = begin,
                                               .drain = drain,
                                               .tick = tick_and_count,
                                               .read_counters = read_counters,
                                               .stop = stop,
                                               .free = free_probes,
                                               .note_fork = note_fork};
    struct source *source =
        source_new(sizeof(struct probes), base, bpf_samples ? &sampling : &counting);
    if (bpf_samples)
        bpf_samples_route(bpf_samples, CAPTURE_HIT, (struct traced_taker){source, take_hit});
    return source;
}
