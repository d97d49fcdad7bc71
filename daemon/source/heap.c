#include "source/heap.h"

#include "base/clock.h"
#include "heap/probes.h"
#include "source/traced_threads.h"

enum { MOST_BLOCKS = 1 << 20, FEW_BLOCKS = 1 << 14, PID_BITS = 22 };
/* No CPU takes two samples within so many nanoseconds, so its number makes a time unique. */
enum { TIME_STEP = 1024 };

struct heap_event {
    int64_t time;
    uint64_t process, address;
    int64_t allocated_ns; /* 0 for a freeing */
    int cpu;
};

struct heap {
    struct source source;
    unsigned alloc, freed;         /* channels */
    VEC(struct heap_event) events; /* from all CPUs, not yet in order */
    struct map blocks;             /* (process, address) -> allocated_ns */
    size_t sweep_beyond;
    int64_t window_began; /* for the rate of the allocator's hits */
    uint64_t hits_before;
    bool has_let_go;
};

static uint64_t key_of(const struct image *image)
{
    return (uint64_t)image->id << PID_BITS | image->pid;
}

static void note_event(struct heap *heap, const struct sample *sample, uint64_t address,
                       int64_t allocated_ns)
{
    const struct thread *thread =
        tracker_find(heap->source.pipeline->tracker, sample->pid, sample->tid, sample->time);
    vec_add(&heap->events,
            {sample->time, key_of(thread->image), address, allocated_ns, sample->cpu});
}

static void take_allocation(struct source *source, const union capture_detail *detail,
                            struct sample *sample)
{
    struct heap *heap = (struct heap *)source;
    int64_t time_ns = pipeline_unix_time(source->pipeline, sample->time);
    int64_t shift = (time_ns - sample->cpu) % TIME_STEP;
    sample->time -= shift;
    sample->channel = heap->alloc;
    sample->is_in_own_code = detail->block.is_in_library;
    /* The program itself says how much, and no sum may overflow. */
    sample->weight = MAX(MIN(detail->block.weight, UINT64_C(1) << 40), 1);
    if (!traced_admits(source, sample))
        return;
    note_event(heap, sample, detail->block.address, time_ns - shift);
    vec_last(&heap->events)->time += shift; /* or it could pass the freeing of the same address */
    /* The program then forgets an older block, which seems never to be freed. */
    if (!detail->block.is_in_library && heap->blocks.count >= TRACER_MOST_BLOCKS)
        pipeline_count_lost(source->pipeline, LOSS_DETAILS, 1, sample->time, sample->time);
    pipeline_take(source->pipeline, sample);
}

static void take_freeing(struct source *source, const union capture_detail *detail,
                         struct sample *sample)
{
    note_event((struct heap *)source, sample, detail->block.address, 0);
}

static void apply_event(struct heap *heap, const struct heap_event *event)
{
    struct pipeline *pipeline = heap->source.pipeline;
    int64_t allocated_ns = (int64_t)map_get(&heap->blocks, event->process, event->address);
    /* Also for a new block at its address, which shows that a freeing was missed. */
    if (allocated_ns) {
        int64_t time_ns = MAX(pipeline_unix_time(pipeline, event->time), allocated_ns + 1);
        struct code_address mark = marks_get(&pipeline->marks, SCHEMA_MARK_OF_STATE, "[freed]");
        pipeline_add_row(pipeline,
                         (struct sample_row){time_ns, NO_TASK, .weight = time_ns - allocated_ns,
                                             .cpu = event->cpu, .channel = heap->freed},
                         &mark, 1);
        map_remove(&heap->blocks, event->process, event->address);
    }
    if (event->allocated_ns && event->address && heap->blocks.count < MOST_BLOCKS)
        map_put(&heap->blocks, event->process, event->address, event->allocated_ns);
    else if (event->allocated_ns)
        pipeline_count_lost(pipeline, LOSS_DETAILS, 1, event->time, event->time);
}

static int compare_events(const void *a, const void *b)
{
    return COMPARE(((const struct heap_event *)a)->time, ((const struct heap_event *)b)->time);
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    struct heap *heap = (struct heap *)source;
    vec_sort(&heap->events, compare_events);
    size_t kept = 0;
    vec_each(event, &heap->events) {
        if (event->time <= until || is_last)
            apply_event(heap, event);
        else
            heap->events.at[kept++] = *event;
    }
    heap->events.len = kept;
}

/* What a process had when it ended was never freed. */
static void forget_ended(struct heap *heap)
{
    const struct table *table = &heap->source.pipeline->tracker->table;
    struct map kept = {0};
    map_each(slot, &heap->blocks) {
        const struct image *image = table_image(table, slot->a & ((1 << PID_BITS) - 1));
        if (image && key_of(image) == slot->a)
            map_put(&kept, slot->a, slot->b, slot->value);
    }
    map_free(&heap->blocks);
    heap->blocks = kept;
    heap->sweep_beyond = MIN(MAX(FEW_BLOCKS, 2 * kept.count), MOST_BLOCKS - 1);
}

static void keep_to_budget(struct heap *heap)
{
    struct source *source = &heap->source;
    int64_t now = clock_monotonic(), window = now - heap->window_began;
    uint64_t hits = 0;
    vec_each(cpu, &source->contexts->cpus)
        hits +=
            capture_program_cpu(source->contexts->plan->program, cpu->tasks.cpu)->allocator_hits;
    if ((int64_t)(hits - heap->hits_before) * PROBE_HIT_NS * 100 >
        MAX(window, SECOND) * PROBE_BUDGET_PERCENT) {
        heap->has_let_go = true;
        probe_set_let_go(source->contexts->probes);
        pipeline_count_lost(source->pipeline, LOSS_LET_GO, 1, now, now);
        AUTO_FREE char *notice = mem_printf(
            "tracing malloc took over %d%% of a CPU, so pmcd let go after %s: later blocks are "
            "missing, and earlier ones seem never to be freed; start the program with " HEAP_LIBRARY
            " preloaded",
            PROBE_BUDGET_PERCENT, units_duration(now - source->pipeline->began).text);
        source->notifier.tell(source->notifier.context, notice);
    }
    if (window >= SECOND) {
        heap->window_began = now;
        heap->hits_before = hits;
    }
}

static void tick(struct source *source)
{
    struct heap *heap = (struct heap *)source;
    if (heap->blocks.count > heap->sweep_beyond)
        forget_ended(heap);
    if (!heap->has_let_go && plan_traces(source->contexts->plan, TRACE_ALLOCATOR))
        keep_to_budget(heap);
}

static void free_heap(struct source *source)
{
    struct heap *heap = (struct heap *)source;
    vec_free(&heap->events);
    map_free(&heap->blocks);
    free(heap);
}

struct source *heap_new(struct source base, struct source *bpf_samples)
{
    static const struct source_ops ops = {.drain = drain, .tick = tick, .free = free_heap};
    struct heap *heap = source_new(sizeof(*heap), base, &ops);
    heap->alloc = plan_channel(base.contexts->plan, EVENT_ALLOC);
    heap->freed = plan_channel(base.contexts->plan, EVENT_FREED);
    heap->sweep_beyond = FEW_BLOCKS;
    heap->window_began = clock_monotonic();
    bpf_samples_route(bpf_samples, CAPTURE_ALLOCATION,
                      (struct traced_taker){&heap->source, take_allocation});
    bpf_samples_route(bpf_samples, CAPTURE_FREEING,
                      (struct traced_taker){&heap->source, take_freeing});
    return &heap->source;
}
