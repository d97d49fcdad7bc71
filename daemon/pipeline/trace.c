#include "pipeline/trace.h"

void trace_add_kernel_frames(struct collector_shared *shared, bool kernel_is_hidden,
                             const struct sample *sample, struct trace *trace)
{
    struct cursor chain = sample->kernel_chain;
    if (!chain.left && sample->in_kernel)
        chain = cursor_over(&sample->ip, sizeof(sample->ip));
    if (chain.left && kernel_is_hidden) {
        trace->frames[trace->count++] = (struct code_address){module_kernel(), 0};
        return;
    }
    /* Return addresses stay as they are: some are interrupted instructions, and we cannot tell. */
    while (chain.left && trace->count < TRACE_MAX_KERNEL)
        trace->frames[trace->count++] =
            kernel_code_locate(&shared->kernel, cursor_u64(&chain), sample->time);
}

struct tracer {
    struct collector_shared *shared;
    bool kernel_is_hidden;
    const struct space *space;
    struct unwind_helper *helper;
};

static bool build(const struct tracer *tracer, const struct sample *sample, struct trace *trace)
{
    const struct space *space = tracer->space;
    int64_t time = sample->time;
    uint64_t user_pc = sample->user.registers[ARCH_PC];
    trace->count = 0;
    trace->cut = CUT_NONE;
    trace_add_kernel_frames(tracer->shared, tracer->kernel_is_hidden, sample, trace);

    /* The kernel's own workers within a process have registers, but all zero. */
    if (user_pc && sample->user_abi == USER_64 && !sample->in_guest) {
        bool is_done = unwind_stack(&sample->user, space, time, &tracer->shared->rules.cache,
                                    tracer->helper, trace);
        if (trace->cut == CUT_STACK_COPY && sample->shortage)
            trace->cut = sample->shortage;
        else if (trace->cut == CUT_UNKNOWN_CODE && sample->has_holes)
            trace->cut = CUT_UNREADABLE;
        return is_done;
    }
    if (user_pc && !sample->in_guest) {
        unwind_chain(cursor_over(&user_pc, sizeof(user_pc)), space, time, trace);
        trace->cut = CUT_32_BIT;
    }
    unwind_chain(sample->user_chain, space, time, trace);
    if (sample->chain_is_full && !trace->cut)
        trace->cut = sample->shortage ?: CUT_DEPTH;
    if (!trace->count) {
        uint64_t ip = sample->in_guest ? 0 : sample->ip;
        unwind_chain(cursor_over(&ip, sizeof(ip)), space, time, trace);
    }
    return true;
}

/*
 * The processor notes a precise event's instruction, and interrupts a little later. The stack is
 * that of the interrupt, and the other registers may be of either moment. So callers are kept only
 * if the two instructions are near, and lead to the same ones.
 */
static bool build_precise(const struct tracer *tracer, const struct sample *sample,
                          uint64_t interrupted, struct trace *trace)
{
    enum { NEAR = 512 };
    build(tracer,
          &(struct sample){.time = sample->time, .ip = sample->ip, .in_kernel = sample->in_kernel},
          trace);
    struct code_address leaf = trace->frames[0];
    bool is_same_frame = interrupted - sample->ip + NEAR < 2 * NEAR;
    if (is_same_frame && !sample->kernel_chain.left && sample->user.registers[ARCH_PC]) {
        struct sample moved = *sample;
        moved.user.registers[ARCH_PC] = interrupted;
        if (!build(tracer, &moved, trace))
            return false;
        size_t count = trace->count;
        uint64_t top = trace->tops[0];
        moved.user.registers[ARCH_PC] = sample->ip;
        if (!build(tracer, &moved, trace))
            return false;
        is_same_frame = trace->count == count && (count == 1 || trace->tops[0] == top);
    } else if (is_same_frame && !build(tracer, sample, trace)) {
        return false;
    }
    if (!is_same_frame) {
        trace->count = 1;
        trace->cut = CUT_SKID;
    }
    if (!is_same_frame || sample->kernel_chain.left || !sample->user.registers[ARCH_PC])
        trace->frames[0] = leaf;
    return true;
}

bool trace_build(struct collector_shared *shared, bool kernel_is_hidden,
                 const struct sample *sample, const struct space *space,
                 struct unwind_helper *helper, struct trace *trace)
{
    struct tracer tracer = {shared, kernel_is_hidden, space, helper};
    struct cursor chain = sample->kernel_chain.left ? sample->kernel_chain : sample->user_chain;
    uint64_t interrupted =
        sample->is_precise && !sample->in_guest && chain.left ? cursor_u64(&chain) : sample->ip;
    return interrupted == sample->ip ? build(&tracer, sample, trace)
                                     : build_precise(&tracer, sample, interrupted, trace);
}

static void drop_leaf_module(struct trace *trace)
{
    size_t count = 1;
    while (count < trace->count && trace->frames[count].module == trace->frames[0].module)
        count++;
    if (count >= trace->count)
        return;
    trace->count -= count;
    memmove(trace->frames, trace->frames + count, trace->count * sizeof(*trace->frames));
}

void trace_finish(const struct sample *sample, struct trace *trace)
{
    if (sample->is_in_own_code)
        drop_leaf_module(trace);
    size_t count = 0;
    while (count < LENGTH(sample->marks) && sample->marks[count].module)
        count++;
    if (!count)
        return;
    if (trace->count + count > LENGTH(trace->frames)) {
        trace->count = LENGTH(trace->frames) - count;
        trace->cut = CUT_DEPTH;
    }
    memmove(trace->frames + count, trace->frames, trace->count * sizeof(*trace->frames));
    memcpy(trace->frames, sample->marks, count * sizeof(*trace->frames));
    trace->count += count;
}
