/* The stacks of a recording of the event stacks, with the threads that have each. */
#pragma once

#include "query/query.h"

/*
 * Rows with one `stack` number go together, the commonest first: those with a `tid` are its
 * threads, and those that follow its frames, leaf first.
 */
int thread_stacks_serve(const struct query *query, const Pmcd__Filter *filter);
