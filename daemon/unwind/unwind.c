#include "unwind/unwind.h"

/* A frame this far above the copy is on some other stack, and a larger copy would not help. */
enum { LARGEST_STACK = 64 << 20 };
enum { SAVED_REGISTERS = 48 }; /* bytes, below the return address */

struct walk {
    const struct user_state *state;
    uint64_t registers[ARCH_REGISTERS];
    bool sp_is_exact;
    struct user_state resumed; /* the state, once the walk has gone on in a goroutine */
};

static const struct rule no_rule = {.kind = RULE_NONE};
static const struct rule frame_pointer_rule = {.kind = RULE_FRAME_POINTER};

static const struct rule *find_rule(const struct rule_cache *cache, struct code_address at)
{
    if (!module_has_file(at.module))
        return module_frame_kind(at.module) == FRAME_GENERATED ? &frame_pointer_rule : &no_rule;
    const struct rule *rule = rule_cache_find(cache, at.module->serial, at.offset);
    return !rule && module_lacks_rules(at.module) ? &no_rule : rule;
}

static enum cut cut_for(const struct walk *walk, enum rule_outcome outcome)
{
    if (outcome == RULE_OK)
        return CUT_NONE;
    if (outcome == RULE_FAILED)
        return CUT_NO_RULES;
    bool same_stack = walk->registers[ARCH_SP] - walk->state->stack.base < LARGEST_STACK;
    return outcome == RULE_BEYOND_COPY && walk->state->copy_is_full && same_stack ? CUT_STACK_COPY
                                                                                  : CUT_UNREADABLE;
}

static enum cut step_by_frame_pointer(struct walk *walk)
{
    uint64_t *registers = walk->registers, record = registers[ARCH_FP];
    if (record < registers[ARCH_SP] || record - registers[ARCH_SP] > LARGEST_STACK || record % 8)
        return CUT_NO_RULES;
    const struct stack_copy *stack = &walk->state->stack;
    enum rule_outcome outcome = stack_copy_read(stack, record + 8, 8, &registers[ARCH_PC]);
    if (outcome == RULE_OK)
        outcome = stack_copy_read(stack, record, 8, &registers[ARCH_FP]);
    registers[ARCH_SP] = record + 16;
    walk->sp_is_exact = ARCH_FRAME_RECORD_GIVES_SP;
    return cut_for(walk, outcome);
}

/* The frame pointer points at its own saved copy, whose place in the frame the rule knows. */
static bool recover_sp(struct walk *walk, const struct rule *rule)
{
    if (rule->cfa.how != RULE_IS_REGISTER || rule->cfa.base != ARCH_SP)
        return true;
    for (unsigned i = 0; i < rule->step_count; i++) {
        const struct rule_step *step = &rule->steps[i];
        if (step->target == ARCH_FP && step->how == RULE_AT_CFA) {
            walk->registers[ARCH_SP] = walk->registers[ARCH_FP] - step->value - rule->cfa.value;
            return true;
        }
    }
    return false;
}

static bool restores_return_address(const struct rule *rule)
{
    for (unsigned i = 0; i < rule->step_count; i++)
        if (rule->steps[i].target == rule->return_register)
            return true;
    return false;
}

static enum cut step_by_rule(struct walk *walk, const struct rule *rule, bool interrupted)
{
    /* A link register still holds the return address only in a function that has made no call. */
    if ((!interrupted || rule->return_register == ARCH_PC) && !restores_return_address(rule))
        return CUT_NO_RULES;
    if (!walk->sp_is_exact && !recover_sp(walk, rule))
        return CUT_NO_RULES;
    walk->sp_is_exact = true;
    uint64_t sp = walk->registers[ARCH_SP], pc = walk->registers[ARCH_PC];
    enum cut cut = cut_for(walk, rule_apply(rule, &walk->state->stack, walk->registers));
    bool stuck =
        walk->registers[ARCH_SP] == sp && arch_code_address(walk->registers[ARCH_PC]) == pc;
    return !cut && stuck ? CUT_NO_RULES : cut;
}

static bool end_trace(struct trace *trace, size_t first, enum cut cut)
{
    /* The leaf was really there, whatever it is; an unknown caller may be garbage. */
    if (trace->count == first)
        trace->frames[trace->count++] = (struct code_address){module_unknown(), 0};
    trace->cut = cut;
    return true;
}

/* The copy has left the caches, and each frame would wait for the one before. Most are where they
 * were in the last sample. As a function of its own, gcc finds it has no effect and drops it. */
static inline __attribute__((always_inline)) void prefetch_frames(const struct stack_copy *stack,
                                                                  const struct trace *trace)
{
    for (size_t i = 0; i < TRACE_HINTS; i++) {
        uint64_t offset = trace->frame_ends[i] - sizeof(uint64_t) - stack->base;
        if (offset < stack->size) {
            __builtin_prefetch(stack->bytes + offset);
            __builtin_prefetch(stack->bytes + offset - MIN(offset, SAVED_REGISTERS));
        }
    }
}

static bool resume_goroutine(struct walk *walk)
{
    const struct user_state *state = walk->state;
    const struct stack_copy *stack = &state->stack;
    if (!state->resume_pc)
        return false;
    walk->resumed.stack =
        (struct stack_copy){stack->bytes + stack->size, stack->top_base, stack->top_size};
    walk->resumed.copy_is_full = state->resume_is_full;
    walk->resumed.resume_pc = 0;
    walk->registers[ARCH_PC] = state->resume_pc;
    walk->registers[ARCH_SP] = stack->top_base;
    walk->sp_is_exact = true;
    walk->state = &walk->resumed;
    return true;
}

/* False if it does not take the last frame of the trace. */
static bool step_by_helper(struct walk *walk, struct unwind_helper *helper,
                           struct unwind_frame *frame)
{
    const struct module *module = frame->trace->frames[frame->trace->count - 1].module;
    if ((module != helper->module && module->kind != MODULE_GENERATED) ||
        !helper->take(helper, frame))
        return false;
    frame->cut = cut_for(walk, frame->outcome) ?: frame->cut;
    frame->is_first = false;
    return true;
}

bool unwind_stack(const struct user_state *state, const struct space *space, int64_t time,
                  const struct rule_cache *cache, struct unwind_helper *helper, struct trace *trace)
{
    struct walk walk;
    walk.state = state;
    walk.sp_is_exact = true;
    memcpy(walk.registers, state->registers, sizeof(walk.registers));
    const struct mapping *mapping = NULL;
    bool interrupted = true, has_switched = false;
    prefetch_frames(&state->stack, trace);

    size_t first = trace->count;
    struct unwind_frame offered = {walk.registers, &state->stack, trace, first + STACK_MAX_FRAMES,
                                   .is_first = true};

    /* A helper's step may add any number of frames, or none. */
    for (size_t steps = 0; steps < STACK_MAX_FRAMES && trace->count < offered.most_frames;
         steps++) {
        /* A call can be a function's last instruction, so its return address is not inside it. */
        uint64_t address = walk.registers[ARCH_PC] - !interrupted;
        if (!mapping || address < mapping->start || address >= mapping->end)
            mapping = space_find(space, address, time);
        if (!mapping)
            return end_trace(trace, first, CUT_UNKNOWN_CODE);
        struct code_address *frame = &trace->frames[trace->count++];
        *frame = mapping_locate(mapping, address);

        offered.is_interrupted = interrupted;
        if (helper && step_by_helper(&walk, helper, &offered)) {
            if (offered.cut)
                return end_trace(trace, first, offered.cut);
            interrupted = false;
            continue;
        }
        const struct rule *rule = find_rule(cache, *frame);
        if (!rule)
            return false;
        if ((rule->kind == RULE_SWITCH || rule->kind == RULE_SWITCH_OR_END) &&
            resume_goroutine(&walk)) {
            interrupted = has_switched = true;
            continue;
        }
        if (rule->kind == RULE_OUTERMOST || rule->kind == RULE_SWITCH_OR_END)
            return end_trace(trace, first, CUT_NONE);
        if (rule->kind == RULE_NONE || rule->kind == RULE_SWITCH)
            return end_trace(trace, first, CUT_NO_RULES);
        if (rule->kind == RULE_CLONE && !walk.registers[ARCH_RESULT])
            return end_trace(trace, first, CUT_NONE);
        /* Nothing calls a signal trampoline: the kernel returns to its first byte. */
        if (rule->kind == RULE_SIGNAL)
            frame->offset += !interrupted;

        enum cut cut = rule->kind == RULE_FRAME_POINTER ? step_by_frame_pointer(&walk)
                                                        : step_by_rule(&walk, rule, interrupted);
        if (cut)
            return end_trace(trace, first, cut);
        walk.registers[ARCH_PC] = arch_code_address(walk.registers[ARCH_PC]);
        trace->tops[trace->count - 1] = trace->frame_ends[(trace->count - first) % TRACE_HINTS] =
            walk.registers[ARCH_SP];
        interrupted = rule->kind == RULE_SIGNAL;
        /* The goroutine's first frame is a dummy for the function that has switched. */
        trace->count -= has_switched;
        has_switched = false;
    }
    return end_trace(trace, first, CUT_DEPTH);
}

void unwind_chain(struct cursor chain, const struct space *space, int64_t time, struct trace *trace)
{
    for (size_t first = trace->count; chain.left;) {
        uint64_t address = cursor_u64(&chain) - (trace->count > first);
        const struct mapping *mapping = space_find(space, address, time);
        if (!mapping || trace->count - first == STACK_MAX_FRAMES) {
            end_trace(trace, first, mapping ? CUT_DEPTH : CUT_UNKNOWN_CODE);
            return;
        }
        trace->frames[trace->count++] = mapping_locate(mapping, address);
    }
}
