#include "source/sources.h"

#include "source/bpf_samples.h"
#include "source/cpu_counts.h"
#include "source/off_cpu.h"
#include "source/task_counts.h"

source_list sources_open(struct contexts *contexts, struct pipeline *pipeline)
{
    const struct source base = {.contexts = contexts, .pipeline = pipeline};
    source_list sources = {0};
    switch (contexts->plan->method) {
    case METHOD_SAMPLE: {
        struct source *samples = perf_samples_new(base);
        vec_add(&sources, samples);
        if (contexts->plan->program)
            vec_add(&sources, bpf_samples_new(base, samples));
        if (contexts->plan->off_cpu)
            vec_add(&sources, off_cpu_new(base, samples));
        break;
    }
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
    return sources;
}
