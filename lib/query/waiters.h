/* Every wait ends in the scheduler and a mark, so a flat view puts it on the code that was waiting.
 */
#pragma once

#include "query/profile.h"

enum waiter {
    WAITER_INNERMOST, /* the innermost function in user space */
    WAITER_CALLER,    /* the one that called the standard library, which all waits have in common */
};

struct wait_cause {
    uint32_t function; /* a text: what the waiter called, or else the mark */
    bool is_preempted; /* or runnable or throttled, which is the machine's doing */
};

/* Whether a wait that ends in this mark was one for a CPU. */
bool waiters_is_for_cpu(const char *mark);
/* Whether a flat view does so. For off-CPU time it must be asked to, since scripts know the marks.
 */
bool waiters_apply(const struct selection *selection, bool is_asked);
/* Whether it is one of the helpers through which glibc, from 2.41 on, makes all calls that may
 * block. They belong with the kernel's side, since their caller is what tells calls apart. */
bool waiters_is_call_helper(const struct profile *profile, const struct location *location);
/* Of native code. */
bool waiters_is_standard_library(const char *function, const char *module);
/* Moves each entry to its waiter's node. Returns a new array with the cause of each. */
struct wait_cause *waiters_blame(struct profile *profile, enum waiter waiter);
