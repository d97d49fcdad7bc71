/* A sample as any source hands it to the pipeline, before anything is known of its code. */
#pragma once

#include "base/cursor.h"
#include "base/stack.h"
#include "model/arch.h"
#include "model/module.h"

enum { MAX_CHANNELS = 32 }; /* events in one recording */

/* The copy of a stack: `size` bytes from address `base` up. */
struct stack_copy {
    const uint8_t *bytes;
    uint64_t base;
    uint64_t size;
    /* A second part, whose bytes follow: the top of a stack that is too long to copy whole. */
    uint64_t top_base, top_size;
};

struct user_state {
    uint64_t registers[ARCH_REGISTERS];
    struct stack_copy stack;
    bool copy_is_full; /* so the stack may go on above it */
    /* If not 0, the thread has left a goroutine here, and the second part is that one's stack. */
    uint64_t resume_pc;
    bool resume_is_full;
};

/* The chains and the stack point into the source's memory, and last only while it is handed over.
 */
struct sample {
    uint32_t pid, tid;
    int64_t time; /* monotonic */
    int cpu;
    unsigned channel; /* the index of its event in the recording's plan */
    uint64_t weight;
    uint64_t cgroup_id; /* or 0 */

    uint64_t ip;
    bool in_kernel, in_guest;
    bool is_precise; /* `ip` is the event's, and all else is from an interrupt that came later */
    struct cursor kernel_chain, user_chain; /* 8-byte addresses, leaf first */
    bool chain_is_full;                     /* at the kernel's limit */
    enum { USER_NONE, USER_32, USER_64 } user_abi;
    struct user_state user;
    enum cut shortage;   /* why that copy is full, if not for the limit that was asked for */
    bool top_is_guessed; /* so a larger copy can be had next time */
    bool has_holes;      /* pages that could not be read are in the copy as zeros */

    uint64_t interpreter_root; /* see model/interpreter.h; 0 if no frames were looked for */
    struct cursor app_frames;  /* each a struct app_frame */
    enum cut app_cut;

    bool is_in_own_code;          /* the frames in its leaf's module are pmcd's, and are left out */
    struct code_address marks[2]; /* its last frames, leaf first, as far as they have a module */
};

/* Of all that it points to. */
size_t sample_borrowed_bytes(const struct sample *sample);
/* Copies that into `bytes`, and makes the sample point there. */
void sample_move_borrowed(struct sample *sample, uint8_t *bytes);
