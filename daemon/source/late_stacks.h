/* Stacks that parts of waits refer to by a key. Either can come first, and a stack can be lost. */
#pragma once

#include "source/wait_rows.h"

struct wait_part {
    struct capture_wait wait;
    int cpu;
    wait_frames frames; /* its own innermost ones, to which the stack's are added */
};

/* The caller sets the first two fields, and zeroes the rest. */
struct late_stacks {
    void (*store)(void *context, struct wait_part *part, enum cut cut);
    void *context;
    struct map stacks;
    int64_t swept;
    bool has_ended;
};

/* Takes over its frames. */
void late_stacks_add_part(struct late_stacks *stacks, uint64_t a, uint64_t b,
                          struct wait_part part);
/* False if that stack is known or on its way. Otherwise `receiver` must be given it, or NULL. */
bool late_stacks_expect(struct late_stacks *stacks, uint64_t a, uint64_t b, bool even_if_coming,
                        struct stack_receiver *receiver);
/* In each pass: forgets those unused for some seconds, and stores the parts that wait in vain. */
void late_stacks_sweep(struct late_stacks *stacks, int64_t now, bool is_last);
/* None may be on its way. */
void late_stacks_release(struct late_stacks *stacks);
