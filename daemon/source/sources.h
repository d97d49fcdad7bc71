/* The sources of one recording. */
#pragma once

#include "source/source.h"

typedef VEC(struct source *) source_list;

/* Chooses them by the plan of the contexts. */
source_list sources_open(struct contexts *contexts, struct pipeline *pipeline,
                         struct notifier notifier);
/* The earliest that any wants, and whether any is done. */
int64_t sources_next_pass(const source_list *sources);
bool sources_are_done(const source_list *sources);

/* Calls an operation of each that has it, in order. */
#define sources_call(sources, operation, ...)                    \
    do {                                                         \
        vec_each(each_, sources)                                 \
            if ((*each_)->ops->operation)                        \
                (*each_)->ops->operation(*each_, ##__VA_ARGS__); \
    } while (0)
