/* An inspector's reply with rules, and then the unwinder, following whatever of it was accepted. */
#include <dwarf.h>
#include <fcntl.h>

#include "fuzz/support.h"
#include "unwind/unwind.h"

enum { CODE = 0x10000, GENERATED = 0x20000, STACK = 0x70000, BLOCKS = 2, KERNEL_FRAMES = 3 };

static struct rule_step choose_step(struct cursor *in, unsigned op_count)
{
    static const uint8_t registers[] = {ARCH_SP, ARCH_RETURN, ARCH_FP, ARCH_PC, 0};
    struct rule_step step = {0};
    step.target = registers[choose(in, LENGTH(registers))];
    step.base = registers[choose(in, LENGTH(registers))];
    step.how = choose(in, RULE_HOWS);
    if (step.how == RULE_IS_EXPRESSION || step.how == RULE_AT_EXPRESSION) {
        step.value = (int32_t)choose(in, op_count + 1);
        step.op_count = op_count - step.value;
    } else {
        step.value = (int32_t)((choose_number(in, 8) - 2) * 8);
    }
    return step;
}

static void add_rule(struct cursor *in, struct buffer *reply)
{
    struct rule rule = {.return_register = ARCH_RETURN};
    rule.kind = choose(in, RULE_KINDS);
    rule.step_count = choose_rarely(in) ? ARCH_REGISTERS : choose(in, 4);
    rule.op_count = choose_rarely(in) ? 40 : choose(in, 6);
    rule.cfa = choose_step(in, rule.op_count);
    buffer_add_value(reply, uint16_t,
                     sizeof(rule) + rule.step_count * sizeof(struct rule_step) +
                         rule.op_count * sizeof(struct rule_op));
    buffer_add(reply, &rule, sizeof(rule));
    for (unsigned i = 0; i < rule.step_count; i++) {
        struct rule_step step = choose_step(in, rule.op_count);
        buffer_add(reply, &step, sizeof(step));
    }
    for (unsigned i = 0; i < rule.op_count; i++) {
        /* Most operations need something to work on. */
        static const uint8_t pushes[] = {DW_OP_constu, DW_OP_bregx};
        struct rule_op op = {.atom = choose(in, 2) ? cursor_u8(in) : pushes[choose(in, 2)]};
        op.base = choose(in, ARCH_REGISTERS);
        op.operand = choose_number(in, 16);
        buffer_add(reply, &op, sizeof(op));
    }
}

static void add_block(struct cursor *in, struct rule_cache *cache, uint64_t serial, uint64_t block)
{
    AUTO_BUFFER reply = {0};
    unsigned rows = 1 + choose(in, 3);
    buffer_add_value(&reply, uint16_t, rows);
    for (unsigned row = 0; row < rows; row++) {
        buffer_add_value(&reply, uint8_t, row * 100);
        add_rule(in, &reply);
    }
    bool damaged = damage(in, &reply);
    AUTO_FREE void *bytes = exact_copy(&reply);
    struct cursor cursor = cursor_over(bytes, reply.len);
    rule_cache_add(cache, serial, block, &cursor);
    require(damaged || (!cursor.failed && !cursor.left));
    require(!rule_cache_find(cache, serial, block) == cursor.failed);
    require(!rule_cache_find(cache, serial, block + RULE_BLOCK - 1) == cursor.failed);
}

static uint64_t choose_word(struct cursor *in)
{
    static const uint64_t near[] = {CODE, CODE + RULE_BLOCK, STACK, GENERATED};
    uint64_t base = near[choose(in, LENGTH(near))];
    return base + choose_number(in, 256);
}

static void check_trace(const struct trace *trace, const struct module *file)
{
    require(trace->count >= KERNEL_FRAMES && trace->count <= KERNEL_FRAMES + STACK_MAX_FRAMES);
    for (size_t i = KERNEL_FRAMES; i < trace->count; i++) {
        const struct code_address *frame = &trace->frames[i];
        /* Only the leaf may be unknown: a caller like that may be garbage. */
        require(frame->module != module_unknown() || (i == KERNEL_FRAMES && trace->cut));
        require(frame->module != file || frame->offset <= BLOCKS * RULE_BLOCK);
    }
}

static void unwind(struct cursor *in, const struct space *space, const struct rule_cache *cache,
                   const struct module *file)
{
    struct user_state state = {.copy_is_full = choose(in, 2)};
    for (unsigned i = 0; i < ARCH_REGISTERS; i++)
        state.registers[i] = choose_word(in);
    state.registers[ARCH_SP] = choose_rarely(in) ? cursor_u64(in) : STACK;
    AUTO_BUFFER stack = {0};
    for (unsigned words = choose(in, 32); words; words--)
        buffer_add_value(&stack, uint64_t, choose_word(in));
    damage(in, &stack);
    AUTO_FREE uint8_t *bytes = exact_copy(&stack);
    state.stack = (struct stack_copy){bytes, state.registers[ARCH_SP], stack.len};

    static struct trace trace;
    trace.count = KERNEL_FRAMES;
    trace.cut = CUT_NONE;
    bool finished = unwind_stack(&state, space, 2, cache, NULL, &trace);
    require(trace.count > KERNEL_FRAMES);
    check_trace(&trace, file);
    /* Else the sample would wait for rules that are there already. */
    const struct code_address *last = &trace.frames[trace.count - 1];
    require(finished || !rule_cache_find(cache, last->module->serial, last->offset));
    require(trace.cut != CUT_STACK_COPY || state.copy_is_full);

    trace.count = KERNEL_FRAMES;
    trace.cut = CUT_NONE;
    unwind_chain(cursor_over(bytes, stack.len / 8 * 8), space, 2, &trace);
    check_trace(&trace, file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    /* Only a module with a descriptor has rules. */
    struct module *file = module_new(MODULE_FILE, "/app", open("/", O_PATH | O_CLOEXEC));
    struct module *generated = module_new(MODULE_GENERATED, "[anon]", -1);
    struct space space = {0};
    space_map(&space, (struct mapping){CODE, CODE + BLOCKS * RULE_BLOCK, 0, 1, .module = file});
    space_map(&space,
              (struct mapping){GENERATED, GENERATED + 256, GENERATED, 1, .module = generated});
    struct rule_cache cache = {0};
    for (unsigned block = 0; block < BLOCKS; block++)
        add_block(&in, &cache, file->serial, block * RULE_BLOCK);
    unwind(&in, &space, &cache, file);

    rule_cache_clear(&cache);
    require(rule_cache_bytes(&cache) == 0);
    space_free(&space);
    module_unref(file);
    module_unref(generated);
    return 0;
}
