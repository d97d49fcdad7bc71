/* A profile's single samples, thread by thread, for the formats that have a track for each. */
#pragma once

#include "query/profile.h"

struct export_thread {
    const struct selected_task *task; /* its last */
    const struct selected_process *process;
    uint64_t weight;
    VEC(const struct entry *) entries; /* in the order of time */
};
typedef VEC(struct export_thread) export_thread_list;

/* The heaviest first. */
export_thread_list export_threads_of(const struct profile *profile);
void export_threads_release(export_thread_list *threads);

static inline bool export_weighs_time(const struct profile *profile)
{
    return strcmp(profile->summary.unit, "nanoseconds") == 0;
}

/* From the start of the selected time. A sample is taken at the end of the time that it weighs. */
static inline int64_t export_start_of(const struct profile *profile, const struct entry *entry)
{
    uint64_t end =
        (uint64_t)MAX(entry->time_ns, profile->summary.since_ns) - profile->summary.since_ns;
    return (int64_t)(end - (export_weighs_time(profile) ? MIN(entry->weight, end) : 0));
}
