/*
 * The recent samples of running recordings, in memory that forked processes and threads share.
 * Dashboards ask for the same minutes over and over, and most of that work is getting the rows out
 * of SQLite. It holds only ids, so names are always the database's, and answers are the same as
 * without it. A process may be killed at any moment while it uses it.
 */
#pragma once

#include "format/sample_cursor.h"
#include "query/selection.h"

/* It lasts as long as the process. Returns NULL, with errno, if there is no room for it. */
struct sample_cache *sample_cache_new(uint64_t bytes);
/* Narrows a span to what the caller's cache can serve. If nothing, both become `until_ns`. */
void sample_cache_narrow(const struct selection *selection, int64_t step_ns, int64_t *since_ns,
                         int64_t *until_ns);
/*
 * Visits the samples of such a span in the order of time, and keeps those that it had to read.
 * Those of one second that differ only in time are joined, under the time of the first.
 */
int sample_cache_read(const struct selection *selection, int64_t since_ns, int64_t until_ns,
                      stored_sample_visitor *visit, void *context);
