#include "pipeline/trace.h"

static void add_kernel_frames(struct collector_shared *shared, bool kernel_is_hidden,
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

bool trace_build(struct collector_shared *shared, bool kernel_is_hidden,
                 const struct sample *sample, const struct space *space,
                 struct unwind_helper *helper, struct trace *trace)
{
    int64_t time = sample->time;
    uint64_t user_pc = sample->user.registers[ARCH_PC];
    trace->count = 0;
    trace->cut = CUT_NONE;
    add_kernel_frames(shared, kernel_is_hidden, sample, trace);

    /* The kernel's own workers within a process have registers, but all zero. */
    if (user_pc && sample->user_abi == USER_64 && !sample->in_guest) {
        bool is_done =
            unwind_stack(&sample->user, space, time, &shared->rules.cache, helper, trace);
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
