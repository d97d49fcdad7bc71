/* Every wait ends in the scheduler and a mark, so a flat view puts it on the code that was waiting.
 */
#pragma once

#include "query/profile.h"

enum waiter {
    WAITER_INNERMOST, /* the innermost function in user space */
    WAITER_CALLER,    /* the one that called the C library, since that has all waits in common */
};

struct wait_cause {
    uint32_t function; /* a text: what the waiter called, or else the mark */
    bool is_preempted;
};

/* Of native code. */
bool waiters_is_standard_library(const char *function, const char *module);
/* Moves each entry to its waiter's node. Returns a new array with the cause of each. */
struct wait_cause *waiters_blame(struct profile *profile, enum waiter waiter);
