#include "source/perf_samples.h"

#include "base/clock.h"
#include "format/schema.h"
#include "pmu/fields.h"
#include "source/sample_rings.h"

enum { LARGEST_CHAIN = 4096 };

struct perf_samples {
    struct ring_source rings;
    VEC(struct overflow) overflows; /* in the order of the contexts' CPUs */
    struct ring_guest guest;        /* its `source` is NULL if there is none */
    struct sample_weigher weigher;
};

/* `time` is 0 if the record does not tell it. */
static void count_one_lost(const struct source *source, enum loss reason, int64_t time)
{
    time = time ?: clock_monotonic();
    pipeline_count_lost(source->pipeline, reason, 1, time, time);
}

static void count_lost_records(const struct perf_samples *samples, size_t index,
                               struct lost_records lost)
{
    const struct ring_guest *guest = &samples->guest;
    if (!lost.count)
        return;
    pipeline_count_lost(
        samples->rings.source.pipeline, lost.ring_was_full ? LOSS_RING_FULL : LOSS_TIMER_LATE,
        guest->count_lost_samples ? guest->count_lost_samples(guest->source, index, lost)
                                  : lost.count,
        lost.since, lost.until);
}

void perf_samples_hand_over(struct source *source, const struct pmu_event *event,
                            struct sample *sample)
{
    const struct ring_guest *guest = &((struct perf_samples *)source)->guest;
    if (event->skips_idle && !sample->tid)
        return;
    sample->channel = event - source->contexts->plan->events.at;
    sample->weight = sample->weight ?: plan_period(event);
    const struct sample_weigher *weigher = &((struct perf_samples *)source)->weigher;
    if (weigher->source)
        weigher->weigh(weigher->source, event, sample);
    if (guest->source && sample->channel == guest->channel)
        guest->take_sample(guest->source, sample);
    else
        pipeline_take(source->pipeline, sample);
}

static void take_sample(struct source *source, const struct ring_record *record, int cpu)
{
    if (!pipeline_covers(source->pipeline, record_sample_time(record)))
        return;
    const struct plan *plan = source->contexts->plan;
    const struct pmu_event *event = contexts_event(source->contexts, record_sample_id(record));
    struct sample sample;
    struct cursor raw = {0};
    if (!event || !record_parse_sample(record, event->variants.at->attr.sample_type,
                                       plan->max_chain, &sample, &raw)) {
        count_one_lost(source, LOSS_MALFORMED, record_time(record));
        return;
    }
    sample.cpu = cpu;
    sample.is_precise = event->is_precise;
    if (event->fields.len) {
        AUTO_FREE char *fields = fields_describe(event, raw);
        sample.marks[0] = marks_get(&source->pipeline->marks, SCHEMA_MARK_OF_FIELDS, "%s", fields);
    }
    /* A process that was forked just before its parent's event got the program has no stacks. */
    if (plan_gives_to_bpf(plan, event)) {
        sample.chain_is_full = true;
        sample.shortage = CUT_UNREADABLE;
    }
    perf_samples_hand_over(source, event, &sample);
}

/* Samples lie far apart and have left the caches, but the next is likely of the same size. */
static void prefetch_next(const struct ring *ring, size_t size)
{
    enum { LINE = 64, MOST_USED = 1024 };
    for (size_t at = 0; at < MIN(size, MOST_USED); at += LINE)
        __builtin_prefetch(ring->data + ((ring->tail + at) & (ring->size - 1)));
    __builtin_prefetch(ring->data + ((ring->tail + size - 1) & (ring->size - 1)));
}

static void drain_ring(struct perf_samples *samples, size_t index)
{
    const struct source *source = &samples->rings.source;
    struct ring *ring = &source->contexts->cpus.at[index].samples;
    uint8_t *scratch = source->pipeline->shared->scratch;
    struct ring_record record = {0};
    for (int result;
         (result = ring_next(ring, samples->rings.heads.at[index], scratch, &record));) {
        if (result < 0) {
            count_one_lost(source, LOSS_MALFORMED, 0);
            ring_release(ring);
            continue;
        }
        if (record.header.type == PERF_RECORD_SAMPLE) {
            prefetch_next(ring, record.header.size);
            take_sample(&samples->rings.source, &record, ring->cpu);
        } else if (record.header.type == PERF_RECORD_THROTTLE) {
            count_one_lost(source, LOSS_THROTTLED, record_time(&record));
        }
        count_lost_records(samples, index,
                           overflow_note(&samples->overflows.at[index], ring, &record));
        if (samples->guest.finish_record)
            samples->guest.finish_record(samples->guest.source, ring, &record);
        else
            ring_release(ring);
    }
}

/* Asks the kernel for the losses that no record has reported. Until the end, only for rings that
 * have been full. */
static void settle_losses(struct perf_samples *samples, int64_t time, bool is_last)
{
    const struct contexts *contexts = samples->rings.source.contexts;
    for (size_t i = 0; i < samples->overflows.len; i++) {
        const struct ring *ring = &contexts->cpus.at[i].samples;
        struct overflow *overflow = &samples->overflows.at[i];
        if (!ring->control || (!is_last && !overflow_is_in_doubt(overflow)))
            continue;
        uint64_t total = contexts_lost_samples(contexts, ring->cpu, NULL);
        /* If more has come, so has the record that tells of the loss. */
        if (is_last || ring_head(ring) == ring->tail)
            count_lost_records(samples, i, overflow_settle(overflow, total, time));
    }
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    struct perf_samples *samples = (struct perf_samples *)source;
    for (size_t i = 0; i < source->contexts->cpus.len; i++)
        if (source->contexts->cpus.at[i].samples.control)
            drain_ring(samples, i);
    if (is_last)
        settle_losses(samples, until, true);
}

static void tick(struct source *source)
{
    settle_losses((struct perf_samples *)source, clock_monotonic(), false);
}

static void free_samples(struct source *source)
{
    struct perf_samples *samples = (struct perf_samples *)source;
    vec_free(&samples->rings.heads);
    vec_free(&samples->overflows);
    free(samples);
}

struct source *perf_samples_new(struct source base)
{
    static const struct source_ops ops = {.descriptors = sample_rings_descriptors,
                                          .mark = sample_rings_mark,
                                          .drain = drain,
                                          .tick = tick,
                                          .free = free_samples};
    struct perf_samples *samples = source_new(sizeof(*samples), base, &ops);
    const struct plan *plan = base.contexts->plan;
    struct overflow blank = {LARGEST_CHAIN + plan_perf_stack_bytes(plan), clock_monotonic()};
    while (samples->overflows.len < base.contexts->cpus.len)
        vec_add(&samples->overflows, blank);
    return &samples->rings.source;
}

void perf_samples_share(struct source *source, struct ring_guest guest)
{
    ((struct perf_samples *)source)->guest = guest;
}

void perf_samples_weigh_by(struct source *source, struct sample_weigher weigher)
{
    ((struct perf_samples *)source)->weigher = weigher;
}
