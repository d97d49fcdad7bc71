#include "source/cpu_counts.h"

#include "pmu/record.h"
#include "source/sample_rings.h"

/* A site's `state`. */
struct cpu_state {
    struct tally seen[MAX_CHANNELS]; /* raw, as far as it has been added */
    struct record_origin running;    /* who was switched in last */
    bool knows_running, has_gap;
};

static struct cpu_state *state_of(struct site *site)
{
    return site->state ?: (site->state = NEW(struct cpu_state));
}

static void read_cpus(struct source *source, bool is_last)
{
    const struct plan *plan = source->contexts->plan;
    vec_each(site, &source->contexts->sites) {
        struct tally now[MAX_CHANNELS], *seen = state_of(*site)->seen;
        site_read(*site, plan, now);
        vec_each(context, &(*site)->open) {
            int channel = context->channel;
            struct tally increment = tally_subtract(now[channel], seen[channel]);
            /* Time without a counter waits for the next stretch with one, which can stand for it.
             */
            if (increment.running_ns <= 0 && !is_last)
                increment = (struct tally){0};
            seen[channel] = tally_add(seen[channel], increment);
            increments_add(&source->pipeline->increments, channel, (*site)->cpu, NO_TASK,
                           tally_scale(increment, &plan->events.at[channel]));
        }
    }
}

static void read_tasks_by_cpu(struct source *source, bool is_last)
{
    (void)is_last;
    const struct plan *plan = source->contexts->plan;
    vec_each(item, &source->contexts->sites) {
        struct site *site = *item;
        struct tally *seen =
            site->state ?: (site->state = mem_zeroed(site->open.len, sizeof(*seen)));
        AUTO_FREE struct perf_reading *readings = mem_zeroed(site->open.len, sizeof(*readings));
        struct tally whole[MAX_CHANNELS] = {{0}};
        for (size_t i = 0; i < site->open.len; i++)
            if (context_read(&site->open.at[i], &readings[i]))
                tally_merge(&whole[site->open.at[i].channel], &readings[i]);

        for (size_t i = 0; i < site->open.len; i++) {
            const struct context *context = &site->open.at[i];
            if (context->channel < 0)
                continue;
            /* The kernel cannot tell time on another CPU from time without a counter; the sums can.
             */
            struct tally all = whole[context->channel],
                         now = {(int64_t)readings[i].value, 0, (int64_t)readings[i].running_ns};
            if (all.running_ns)
                now.enabled_ns = (int64_t)((__int128)now.running_ns *
                                           MAX(all.enabled_ns, all.running_ns) / all.running_ns);
            now = tally_scale(now, &plan->events.at[context->channel]);
            increments_add(&source->pipeline->increments, context->channel, context->cpu, NO_TASK,
                           tally_subtract(now, seen[i]));
            seen[i] = now;
        }
    }
}

/* `who` is NULL if it is not known who ran. */
static void credit(struct source *source, struct site *site, const struct record_origin *who,
                   const struct tally *now)
{
    const struct plan *plan = source->contexts->plan;
    struct tally *seen = state_of(site)->seen;
    int64_t task = NO_TASK;
    if (who && (plan_is_per_cpu(plan) ||
                tracker_follows(source->pipeline->tracker, who->pid, who->tid, who->time)))
        task = pipeline_task(source->pipeline,
                             tracker_find(source->pipeline->tracker, who->pid, who->tid, who->time),
                             who->time);
    vec_each(context, &site->open) {
        int channel = context->channel;
        if (channel < 0)
            continue;
        /* Members of a group wait for a counter together, the software ones too. */
        struct pmu_event event = plan->events.at[channel];
        event.is_grouped = true;
        if (task || !plan_discards(plan))
            increments_add(&source->pipeline->increments, channel, site->cpu, task,
                           tally_scale(tally_subtract(now[channel], seen[channel]), &event));
        seen[channel] = now[channel];
    }
}

static void take_reading(struct source *source, struct site *site, const struct ring_record *record)
{
    struct cpu_state *state = state_of(site);
    struct group_reading reading;
    if (!record_parse_group(record, &reading))
        return;
    struct tally now[MAX_CHANNELS] = {{0}};
    vec_each(context, &site->open) {
        int64_t value =
            context->channel == CHANNEL_OF_TASKS ? 0 : (int64_t)cursor_u64(&reading.values);
        if (context->channel >= 0)
            now[context->channel] = (struct tally){value, reading.enabled_ns, reading.running_ns};
    }
    /* By its last switch a task has often given up its ids, but it had them when it came in. */
    if (reading.origin.tid > INT32_MAX && state->knows_running)
        reading.origin =
            (struct record_origin){0, state->running.pid, state->running.tid, reading.origin.time};
    if (!reading.values.failed)
        credit(source, site, state->has_gap ? NULL : &reading.origin, now);
    state->running = reading.origin;
    state->knows_running = true;
    state->has_gap = false;
}

static void drain_ring(struct source *source, struct ring *ring, uint64_t head)
{
    uint8_t *scratch = source->pipeline->shared->scratch;
    struct site *site = contexts_site_of_cpu(source->contexts, ring->cpu);
    struct ring_record record;
    while (ring_next(ring, head, scratch, &record) > 0 && site) {
        struct cpu_state *state = state_of(site);
        if (record.header.type == PERF_RECORD_SAMPLE) {
            take_reading(source, site, &record);
        } else if (record.header.type == PERF_RECORD_LOST) {
            pipeline_count_lost_metadata(source->pipeline, LOSS_COUNT_RECORDS,
                                         record_lost_count(&record), record_time(&record));
            state->has_gap = true;
        } else if (record.header.type == PERF_RECORD_SWITCH_CPU_WIDE &&
                   !(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
            state->knows_running = record_parse_origin(&record, &state->running);
        }
    }
    ring_release(ring);
}

static void drain_switches(struct source *source, int64_t until, bool is_last)
{
    (void)until, (void)is_last;
    for (size_t i = 0; i < source->contexts->cpus.len; i++) {
        struct ring *ring = &source->contexts->cpus.at[i].samples;
        if (ring->control)
            drain_ring(source, ring, ((struct ring_source *)source)->heads.at[i]);
    }
}

/* At the end, credits the tasks that were running when the counters stopped. */
static void credit_last_tasks(struct source *source, bool is_last)
{
    if (!is_last)
        return;
    enum { LONGEST_REST = 50000000 }; /* any more, and readings were lost with no word of it */
    vec_each(site, &source->contexts->sites) {
        struct cpu_state *state = state_of(*site);
        struct tally now[MAX_CHANNELS];
        site_read(*site, source->contexts->plan, now);
        bool is_known = state->knows_running && !state->has_gap &&
                        now[0].enabled_ns - state->seen[0].enabled_ns < LONGEST_REST;
        credit(source, *site, is_known ? &state->running : NULL, now);
    }
}

static void read_before_reset(struct source *source)
{
    read_cpus(source, true);
}

static void free_source(struct source *source)
{
    free(source);
}

static void free_ring_source(struct source *source)
{
    vec_free(&((struct ring_source *)source)->heads);
    free(source);
}

struct source *cpu_counts_new(struct source base)
{
    static const struct source_ops ops = {
        .read_counters = read_cpus, .free = free_source, .note_cpu_reset = read_before_reset};
    return source_new(sizeof(struct source), base, &ops);
}

struct source *cpu_counts_new_of_tasks(struct source base)
{
    static const struct source_ops ops = {.read_counters = read_tasks_by_cpu, .free = free_source};
    return source_new(sizeof(struct source), base, &ops);
}

struct source *cpu_counts_new_by_switch(struct source base)
{
    static const struct source_ops ops = {.descriptors = sample_rings_descriptors,
                                          .mark = sample_rings_mark,
                                          .drain = drain_switches,
                                          .read_counters = credit_last_tasks,
                                          .free = free_ring_source};
    return source_new(sizeof(struct ring_source), base, &ops);
}
