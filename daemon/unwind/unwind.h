/* From a sample's registers and stack copy to its frames. No system call, no allocation. */
#pragma once

#include "base/stack.h"
#include "model/space.h"
#include "unwind/rule_cache.h"

enum { TRACE_MAX_KERNEL = 256, TRACE_HINTS = 32 };

/* Leaf first. A caller's address is inside its call instruction, not the return address. */
struct trace {
    size_t count;
    enum cut cut;
    struct code_address frames[TRACE_MAX_KERNEL + STACK_MAX_FRAMES];
    /* Where each frame's part of the stack ends, if it was unwound from a copy and has a caller. */
    uint64_t tops[TRACE_MAX_KERNEL + STACK_MAX_FRAMES];
    uint64_t frame_ends[TRACE_HINTS]; /* some of those, kept from one sample to the next */
};

/* A frame that a helper is offered. It is the last in the trace, and the helper may replace it. */
struct unwind_frame {
    uint64_t *registers;
    const struct stack_copy *stack;
    struct trace *trace;
    size_t most_frames; /* that the trace may have */
    bool is_interrupted;
    bool is_first; /* that the helper takes */

    /* If there is no caller, the helper says why in one of these. */
    enum rule_outcome outcome;
    enum cut cut;
};

/* Unwinds code that has no CFI, from what is known of the runtime that has made it. */
struct unwind_helper {
    /* False if the frame is not its own. Else it has made the registers the caller's. */
    bool (*take)(struct unwind_helper *helper, struct unwind_frame *frame);
    const struct module *module; /* it is offered frames in this, and in generated code */
};

/*
 * Appends the user frames to `trace`, as the address space was at `time`. Returns false if it must
 * stop at the last frame appended because that frame's rules are not in the cache yet. `helper`
 * may be NULL.
 */
bool unwind_stack(const struct user_state *state, const struct space *space, int64_t time,
                  const struct rule_cache *cache, struct unwind_helper *helper,
                  struct trace *trace);

/* Appends a chain that the kernel found by frame pointers, as far as it leads through code. */
void unwind_chain(struct cursor chain, const struct space *space, int64_t time,
                  struct trace *trace);
