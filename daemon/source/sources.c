#include "source/sources.h"

#include "base/clock.h"
#include "source/bursts.h"
#include "source/cpu_counts.h"
#include "source/heap.h"
#include "source/long_waits.h"
#include "source/off_cpu.h"
#include "source/probes.h"
#include "source/stacks_now.h"
#include "source/system_calls.h"
#include "source/task_counts.h"
#include "source/traced_threads.h"

static void add_samplers(source_list *sources, struct source base)
{
    const struct plan *plan = base.contexts->plan;
    struct source *samples = perf_samples_new(base);
    struct source *bpf = plan->program ? bpf_samples_new(base, samples) : NULL;
    vec_add(sources, samples);
    if (bpf)
        vec_add(sources, bpf);
    if (plan_event(plan, EVENT_LONG_WAITS))
        vec_add(sources, long_waits_new(base, bpf));
    else if (plan->off_cpu)
        vec_add(sources, off_cpu_new(base, samples, bpf));
    if (plan_event(plan, EVENT_STACKS))
        vec_add(sources, stacks_now_new(base, samples));
    if (plan_event(plan, EVENT_SYSCALL))
        vec_add(sources, system_calls_new(base, bpf));
    if (plan_event(plan, EVENT_ALLOC))
        vec_add(sources, heap_new(base, bpf));
    if (plan->burst_frequency)
        vec_add(sources, bursts_new(base, samples));
    if (base.contexts->probes)
        vec_add(sources, probes_new(base, bpf));
}

source_list sources_open(struct contexts *contexts, struct pipeline *pipeline,
                         struct notifier notifier)
{
    const struct source base = {.contexts = contexts, .pipeline = pipeline, .notifier = notifier};
    source_list sources = {0};
    if (contexts->plan->tracer)
        vec_add(&sources, traced_threads_new(base));
    switch (contexts->plan->method) {
    case METHOD_SAMPLE:
        add_samplers(&sources, base);
        return sources;
    case METHOD_COUNT_CPUS:
        vec_add(&sources, cpu_counts_new(base));
        break;
    case METHOD_COUNT_SWITCHES:
        vec_add(&sources, cpu_counts_new_by_switch(base));
        break;
    case METHOD_COUNT_TASKS:
        vec_add(&sources, task_counts_new(base));
        break;
    case METHOD_COUNT_TASK_CPUS:
        vec_add(&sources, cpu_counts_new_of_tasks(base));
        vec_add(&sources, task_counts_new(base)); /* which here only lists the threads */
        break;
    }
    if (contexts->probes)
        vec_add(&sources, probes_new(base, NULL));
    return sources;
}

int64_t sources_next_pass(const source_list *sources)
{
    int64_t earliest = 0;
    vec_each(source, sources)
        if ((*source)->ops->next_pass)
            earliest = clock_earlier(earliest, (*source)->ops->next_pass(*source));
    return earliest;
}

bool sources_are_done(const source_list *sources)
{
    vec_each(source, sources)
        if ((*source)->ops->is_done && (*source)->ops->is_done(*source))
            return true;
    return false;
}
