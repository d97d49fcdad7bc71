#include "source/bursts.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "source/perf_samples.h"

static const int64_t look_interval = 250 * MILLISECOND, drain_interval = 50 * MILLISECOND;
/* In lengths of a burst: the rest after one, and the time that earns another. Some can be saved up.
 */
enum { REST = 1, EARNING = 20, MOST_SAVED = 3 };

struct bursts {
    struct source source;
    int64_t next_look, drained;
    int64_t since, until; /* of the latest; the second is INT64_MAX while it lasts */
    int64_t paid_until;   /* when all that they have used will have been earned again */
    struct burst_row row;
    struct map begun; /* (CPU, channel) of those that have had a sample in the latest */
};

static void set_rates(const struct source *source, bool is_raised)
{
    const struct plan *plan = source->contexts->plan;
    vec_each(site, &source->contexts->sites) {
        vec_each(context, &(*site)->open) {
            const struct pmu_event *event =
                context->channel < 0 ? NULL : &plan->events.at[context->channel];
            if (!event || !plan_bursts(plan, event))
                continue;
            /* The kernel has made a period of a clock's frequency. */
            uint64_t value = pmu_event_is_clock(event)
                                 ? is_raised ? SECOND / plan->burst_frequency : plan_period(event)
                             : is_raised ? plan->burst_frequency
                                         : event->variants.at->attr.sample_freq;
            ioctl(context->fd, PERF_EVENT_IOC_PERIOD, &value);
        }
    }
}

/*
 * A clock's samples go on telling the period that it was opened with. And a change of period drops
 * the part of the old one that had passed, which is half on average.
 */
static void weigh(struct source *source, const struct pmu_event *event, struct sample *sample)
{
    struct bursts *bursts = (struct bursts *)source;
    const struct plan *plan = source->contexts->plan;
    if (!pmu_event_is_clock(event) || !plan_bursts(plan, event) || !bursts->since)
        return;
    if (sample->time < bursts->since || sample->time >= bursts->until) {
        /* One that a late timer took weighs several periods. */
        if (sample->weight % plan_period(event))
            sample->weight = plan_period(event);
        return;
    }
    sample->weight = SECOND / plan->burst_frequency;
    /* If some time is left out, what was dropped may have been of that kind. */
    const struct perf_event_attr *attr = &event->variants.at->attr;
    if (!attr->exclude_idle && !attr->exclude_user && !attr->exclude_kernel &&
        !map_get(&bursts->begun, sample->cpu, sample->channel)) {
        map_put(&bursts->begun, sample->cpu, sample->channel, 1);
        sample->weight += plan_period(event) / 2;
    }
}

static void store_row(struct bursts *bursts, int64_t end)
{
    struct pipeline *pipeline = bursts->source.pipeline;
    bursts->row.end_ns = bursts->row.start_ns + end - bursts->since;
    vec_add(&pipeline->batch->bursts, bursts->row);
}

static void begin_burst(struct bursts *bursts, double percent)
{
    const struct plan *plan = bursts->source.contexts->plan;
    map_free(&bursts->begun);
    bursts->since = clock_monotonic();
    bursts->until = INT64_MAX;
    set_rates(&bursts->source, true);
    bursts->paid_until = MAX(bursts->paid_until, bursts->since) + EARNING * plan->burst_ns;
    bursts->row = (struct burst_row){pipeline_unix_time(bursts->source.pipeline, bursts->since),
                                     .frequency = plan->burst_frequency};
    snprintf(bursts->row.cause, sizeof(bursts->row.cause), "%s, at %.0f%%", plan->burst_when.text,
             percent);
    store_row(bursts, bursts->since + plan->burst_ns);
}

static void end_burst(struct source *source)
{
    struct bursts *bursts = (struct bursts *)source;
    if (bursts->until != INT64_MAX)
        return;
    set_rates(source, false);
    store_row(bursts, bursts->until = clock_monotonic());
}

/* When the next may begin. */
static int64_t end_of_rest(const struct bursts *bursts)
{
    int64_t length = bursts->source.contexts->plan->burst_ns;
    return bursts->since ? MAX(bursts->until + REST * length,
                               bursts->paid_until - length * EARNING * (MOST_SAVED - 1))
                         : 0;
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    (void)until;
    struct bursts *bursts = (struct bursts *)source;
    struct plan *plan = source->contexts->plan;
    int64_t now = bursts->drained = clock_monotonic();
    if (bursts->until == INT64_MAX && now >= bursts->since + plan->burst_ns) {
        end_burst(source);
        bursts->next_look = end_of_rest(bursts) - look_interval;
        plan->burst_when.whole = 0; /* so that it judges the present, and not the rest */
    }
    if (is_last || !bursts->next_look || now < bursts->next_look || bursts->until == INT64_MAX)
        return;
    double percent;
    condition_read(&plan->burst_when, &percent, &(struct error){0});
    bursts->next_look = now + look_interval;
    if (percent > plan->burst_when.percent)
        begin_burst(bursts, percent);
}

static void begin(struct source *source, int64_t time)
{
    ((struct bursts *)source)->next_look = time + look_interval;
}

static int64_t next_pass(const struct source *source)
{
    const struct bursts *bursts = (const struct bursts *)source;
    return bursts->until != INT64_MAX ? bursts->next_look
                                      : MIN(bursts->drained + drain_interval,
                                            bursts->since + source->contexts->plan->burst_ns);
}

static void free_bursts(struct source *source)
{
    map_free(&((struct bursts *)source)->begun);
    free(source);
}

struct source *bursts_new(struct source base, struct source *perf_samples)
{
    /* A CPU that comes back has the usual rate, so the others return to it too. */
    static const struct source_ops ops = {.begin = begin,
                                          .drain = drain,
                                          .next_pass = next_pass,
                                          .stop = end_burst,
                                          .free = free_bursts,
                                          .note_cpu_reset = end_burst};
    struct source *source = source_new(sizeof(struct bursts), base, &ops);
    perf_samples_weigh_by(perf_samples, (struct sample_weigher){source, weigh});
    return source;
}
