/*
 * Fetches the stacks of threads that are off their CPU, without stopping them. A listing gives a
 * thread's registers, an inspector copies its stack, and a second listing shows whether it has run
 * meanwhile. If it has, the copy is discarded.
 */
#pragma once

#include "source/source.h"

/* The caller sets the first field, and zeroes the rest. */
struct still_stacks {
    struct source *source;
    VEC(struct still_thread *) waiting, copied;
    size_t asking, copied_bytes;
    int64_t first_asked; /* of those that wait, until the interpreters are known */
    int64_t advanced, checked, stopped;
    bool is_ready;
};

/*
 * `listed` is from a listing with states, at `time`. The receiver gets NULL if there is no stack to
 * be had. It has the kernel's frames too, unless `chain_bytes` is 0.
 */
void still_stacks_ask(struct still_stacks *stacks, const struct listed_thread *listed, int64_t time,
                      struct stack_receiver receiver);
/* In each pass. After the last it goes on by itself, and the pipeline awaits it. */
void still_stacks_advance(struct still_stacks *stacks, bool is_last);
int64_t still_stacks_next_pass(const struct still_stacks *stacks);
void still_stacks_release(struct still_stacks *stacks);
