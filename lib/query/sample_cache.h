/*
 * The recent samples of running recordings, in memory that forked processes and threads share.
 * Dashboards ask for the same minutes over and over, and most of that work is getting the rows out
 * of SQLite. It holds only ids, so names are always the database's, and answers are the same as
 * without it. A process may be killed at any moment while it uses it.
 */
#pragma once

#include "query/selection.h"

/* The cache joins those of a second that differ only in time, under the time of the first. */
struct stored_sample {
    int64_t time_ns, stack_id, task_id;
    uint64_t weight; /* of each */
    int cpu;
    uint32_t count;
};

typedef int stored_sample_visitor(void *context, const struct stored_sample *sample);

/* It lasts as long as the process. Returns NULL, with errno, if there is no room for it. */
struct sample_cache *sample_cache_new(uint64_t bytes);
/* Narrows a span to what the caller's cache can serve. If nothing, both become `until_ns`. */
void sample_cache_narrow(const struct selection *selection, int64_t step_ns, int64_t *since_ns,
                         int64_t *until_ns);
/* Visits the samples of such a span in the order of time, and keeps those that it had to read. */
int sample_cache_read(const struct selection *selection, int64_t since_ns, int64_t until_ns,
                      stored_sample_visitor *visit, void *context);
