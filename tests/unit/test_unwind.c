#include "unit/support.h"

#include <dwarf.h>

#include "unwind/unwind.h"

/* Each block of the module is one function, with one rule. */
enum {
    LEAF,
    MIDDLE,
    START,
    TRAMPOLINE,
    BARE,
    OPAQUE,
    EPILOGUE,
    BY_FP,
    STUCK,
    UNFETCHED,
    FUNCTIONS
};
enum { CODE = 0x400000, STACK = 0x7000000, WORDS = 2 * STACK_MAX_FRAMES + 8 };

#define IN(function) ((function)*RULE_BLOCK + 16)
#define PC(function) (CODE + IN(function))
#define CFA(number, offset) \
    ((struct rule_step){.how = RULE_IS_REGISTER, .base = (number), .value = (offset)})
#define SAVED(number, offset) \
    ((struct rule_step){.target = (number), .how = RULE_AT_CFA, .value = (offset)})
#define OP(name, number)                          \
    {                                             \
        .atom = DW_OP_##name, .operand = (number) \
    }
#define PUSH(number) OP(constu, number)

struct flat_rule {
    uint8_t kind, return_register;
    uint16_t step_count;
    uint32_t op_count;
    struct rule_step cfa, steps[2];
};

static struct module module = {.references = 1, .serial = 9, .kind = MODULE_FILE};
static struct space space;
static struct rule_cache cache;
static struct trace trace;
static uint64_t words[WORDS];

static size_t size_of(const struct flat_rule *rule)
{
    return sizeof(struct rule) + rule->step_count * sizeof(struct rule_step);
}

static void add_row(struct buffer *reply, uint8_t start, struct flat_rule rule)
{
    buffer_add_value(reply, uint8_t, start);
    buffer_add_value(reply, uint16_t, size_of(&rule));
    buffer_add(reply, &rule, size_of(&rule));
}

static bool add_block(uint64_t serial, uint64_t offset, const void *bytes, size_t size)
{
    AUTO_FREE void *exact = mem_copy(bytes, size);
    struct cursor in = cursor_over(exact, size);
    rule_cache_add(&cache, serial, offset, &in);
    return !in.failed;
}

static int set_up(void **state)
{
    (void)state;
    const struct flat_rule rules[] = {
        [LEAF] = {RULE_STEPS, ARCH_RETURN, 1, 0, CFA(ARCH_SP, 8), {SAVED(ARCH_RETURN, -8)}},
        [MIDDLE] = {RULE_STEPS,
                    ARCH_RETURN,
                    2,
                    0,
                    CFA(ARCH_SP, 16),
                    {SAVED(ARCH_RETURN, -8), SAVED(ARCH_FP, -16)}},
        [START] = {RULE_OUTERMOST},
        [TRAMPOLINE] = {RULE_SIGNAL,
                        ARCH_PC,
                        2,
                        0,
                        CFA(ARCH_SP, 16),
                        {SAVED(ARCH_PC, -16), SAVED(ARCH_SP, -8)}},
        [BARE] = {RULE_FRAME_POINTER},
        [OPAQUE] = {RULE_NONE},
        [EPILOGUE] = {RULE_STEPS,
                      ARCH_RETURN,
                      2,
                      0,
                      CFA(ARCH_SP, 8),
                      {SAVED(ARCH_RETURN, -8), SAVED(ARCH_FP, -16)}},
        [BY_FP] = {RULE_STEPS,
                   ARCH_RETURN,
                   2,
                   0,
                   CFA(ARCH_FP, 16),
                   {SAVED(ARCH_RETURN, -8), SAVED(ARCH_FP, -16)}},
        [STUCK] = {RULE_STEPS, ARCH_PC, 0, 0, CFA(ARCH_SP, 0)},
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        AUTO_BUFFER reply = {0};
        buffer_add_value(&reply, uint16_t, 1);
        add_row(&reply, 0, rules[i]);
        require(add_block(module.serial, i * RULE_BLOCK, reply.at, reply.len));
    }
    module.unreadable = false;
    memset(words, 0, sizeof(words));
    space_map(&space,
              (struct mapping){CODE, CODE + FUNCTIONS * RULE_BLOCK, .since = 1, .module = &module});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    space_free(&space);
    rule_cache_clear(&cache);
    return 0;
}

#define SET_STACK(...) memcpy(words, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static bool unwind(uint64_t pc, uint64_t fp, size_t word_count, bool copy_is_full)
{
    AUTO_FREE uint8_t *exact = mem_copy(words, word_count * 8);
    struct user_state user = {.registers = {[ARCH_PC] = pc, [ARCH_SP] = STACK, [ARCH_FP] = fp},
                              .stack = {exact, STACK, word_count * 8},
                              .copy_is_full = copy_is_full};
    trace.count = 0;
    trace.cut = CUT_NONE;
    return unwind_stack(&user, &space, 1, &cache, NULL, &trace);
}

#define assert_trace(expected_cut, ...)                             \
    do {                                                            \
        const uint64_t offsets[] = {__VA_ARGS__};                   \
        assert_int_equal(trace.cut, expected_cut);                  \
        assert_int_equal(trace.count, LENGTH(offsets));             \
        for (size_t at = 0; at < LENGTH(offsets); at++)             \
            assert_int_equal(trace.frames[at].offset, offsets[at]); \
    } while (0)

TEST(a_whole_stack)
{
    SET_STACK(PC(MIDDLE), 0, PC(START));
    assert_true(unwind(PC(LEAF), 0, 3, true));
    assert_trace(CUT_NONE, IN(LEAF), IN(MIDDLE) - 1, IN(START) - 1);
}

TEST(a_call_can_end_its_function)
{
    SET_STACK(CODE + (MIDDLE + 1) * RULE_BLOCK, 0, PC(START));
    assert_true(unwind(PC(LEAF), 0, 3, false));
    assert_trace(CUT_NONE, IN(LEAF), (MIDDLE + 1) * RULE_BLOCK - 1, IN(START) - 1);
}

TEST(only_a_full_copy_is_blamed_for_a_cut)
{
    SET_STACK(PC(MIDDLE), 0, PC(START));
    assert_true(unwind(PC(LEAF), 0, 2, true));
    assert_trace(CUT_STACK_COPY, IN(LEAF), IN(MIDDLE) - 1);
    assert_true(unwind(PC(LEAF), 0, 0, false));
    assert_trace(CUT_UNREADABLE, IN(LEAF));
}

TEST(unknown_code_gives_no_caller)
{
    SET_STACK(0xdead, PC(START));
    assert_true(unwind(PC(LEAF), 0, 2, false));
    assert_trace(CUT_UNKNOWN_CODE, IN(LEAF));
    assert_true(unwind(0xdead, 0, 2, false));
    assert_trace(CUT_UNKNOWN_CODE, 0);
    assert_ptr_equal(trace.frames[0].module, module_unknown());
    assert_true(unwind(PC(OPAQUE), STACK, 2, false));
    assert_trace(CUT_NO_RULES, IN(OPAQUE));
    assert_true(unwind(PC(STUCK), STACK, 2, false));
    assert_trace(CUT_NO_RULES, IN(STUCK));
}

TEST(a_missing_block_is_awaited_unless_it_cannot_come)
{
    SET_STACK(PC(UNFETCHED));
    assert_false(unwind(PC(LEAF), 0, 1, false));
    assert_trace(CUT_NONE, IN(LEAF), IN(UNFETCHED) - 1);
    module.unreadable = true;
    assert_true(unwind(PC(LEAF), 0, 1, false));
    assert_trace(CUT_NO_RULES, IN(LEAF), IN(UNFETCHED) - 1);
}

TEST(a_signal_can_interrupt_a_first_instruction)
{
    SET_STACK(PC(TRAMPOLINE), CODE + MIDDLE * RULE_BLOCK, STACK + 32, 0xdead, 0, PC(START));
    assert_true(unwind(PC(LEAF), 0, 6, false));
    assert_trace(CUT_NONE, IN(LEAF), IN(TRAMPOLINE), MIDDLE * RULE_BLOCK, IN(START) - 1);
}

TEST(a_popped_register_keeps_its_value)
{
    SET_STACK(PC(BY_FP), 0xdead, 0, PC(START));
    assert_true(unwind(PC(EPILOGUE), STACK + 16, 4, false));
    assert_trace(CUT_NONE, IN(EPILOGUE), IN(BY_FP) - 1, IN(START) - 1);
}

TEST(the_frame_pointer_serves_if_it_is_plausible)
{
    SET_STACK(0xdead, STACK + 24, PC(MIDDLE), 0, PC(START));
    assert_true(unwind(PC(BARE), STACK + 8, 5, false));
    assert_trace(CUT_NONE, IN(BARE), IN(MIDDLE) - 1, IN(START) - 1);
    const uint64_t implausible[] = {0, STACK - 8, STACK + 4, UINT64_MAX - 7};
    for (size_t i = 0; i < LENGTH(implausible); i++) {
        assert_true(unwind(PC(BARE), implausible[i], 5, true));
        assert_trace(CUT_NO_RULES, IN(BARE));
    }
    SET_STACK(STACK, PC(BARE));
    assert_true(unwind(PC(BARE), STACK, 2, false));
    assert_trace(CUT_NO_RULES, IN(BARE), IN(BARE) - 1);
}

TEST(depth_is_limited)
{
    for (size_t i = 0; i < WORDS; i++)
        words[i] = PC(LEAF);
    words[STACK_MAX_FRAMES - 2] = PC(START);
    assert_true(unwind(PC(LEAF), 0, WORDS, true));
    assert_true(trace.count == STACK_MAX_FRAMES && trace.cut == CUT_NONE);
    words[STACK_MAX_FRAMES - 2] = PC(LEAF);
    assert_true(unwind(PC(LEAF), 0, WORDS, true));
    assert_true(trace.count == STACK_MAX_FRAMES && trace.cut == CUT_DEPTH);
}

TEST(a_chain_ends_where_code_does)
{
    SET_STACK(PC(LEAF), PC(MIDDLE), 0xdead, PC(START));
    trace.count = 0;
    unwind_chain(cursor_over(words, 32), &space, 1, &trace);
    assert_trace(CUT_UNKNOWN_CODE, IN(LEAF), IN(MIDDLE) - 1);
}

static enum rule_outcome evaluate(const struct rule_op *ops, size_t count, uint64_t *value)
{
    struct rule header = {
        RULE_STEPS, ARCH_RETURN, 0, count, {.how = RULE_IS_EXPRESSION, .op_count = count}};
    AUTO_BUFFER rule = {0};
    buffer_add(&rule, &header, sizeof(header));
    buffer_add(&rule, ops, count * sizeof(*ops));
    require(rule_is_valid(rule.at, rule.len));
    uint64_t registers[ARCH_REGISTERS] = {[ARCH_SP] = STACK}, word = 0x1122334455667788;
    struct stack_copy stack = {(const uint8_t *)&word, STACK, sizeof(word)};
    enum rule_outcome outcome = rule_apply((const struct rule *)rule.at, &stack, registers);
    *value = registers[ARCH_SP];
    return outcome;
}

/* A failure leaves the stack pointer as it was. */
#define assert_outcome(outcome, expected, ...)                         \
    do {                                                               \
        const struct rule_op ops[] = {__VA_ARGS__};                    \
        uint64_t value;                                                \
        assert_int_equal(evaluate(ops, LENGTH(ops), &value), outcome); \
        assert_int_equal(value, expected);                             \
    } while (0)
#define assert_computes(expected, ...) assert_outcome(RULE_OK, expected, __VA_ARGS__)
#define assert_fails(outcome, ...) assert_outcome(outcome, STACK, __VA_ARGS__)

TEST(expressions_compute)
{
    assert_computes(4, PUSH(7), PUSH(3), OP(minus, 0));
    assert_computes(-2, PUSH(-7), PUSH(3), OP(div, 0));
    assert_computes(INT64_MIN, PUSH(INT64_MIN), PUSH(-1), OP(div, 0));
    assert_computes(1, PUSH(7), PUSH(3), OP(mod, 0));
    assert_computes(0, PUSH(1), PUSH(64), OP(shl, 0));
    assert_computes(1, PUSH(-1), PUSH(63), OP(shr, 0));
    assert_computes(-1, PUSH(-8), PUSH(200), OP(shra, 0));
    assert_computes(1, PUSH(-1), PUSH(0), OP(lt, 0));
    assert_computes(7, PUSH(-5), OP(abs, 0), OP(plus_uconst, 2));
    assert_computes(-4, PUSH(7), PUSH(3), OP(swap, 0), OP(minus, 0));
    assert_computes(2, PUSH(1), PUSH(2), PUSH(3), OP(rot, 0));
    assert_computes(3, PUSH(1), PUSH(2), PUSH(3), OP(rot, 0), OP(pick, 2));
    assert_computes(0x1122334455667788, {DW_OP_bregx, ARCH_SP, 0}, OP(deref, 0));
    assert_computes(0x1122, {DW_OP_bregx, ARCH_SP, 6}, OP(deref_size, 2));
    assert_computes(0, PUSH(5), PUSH(1), OP(minus, 0), OP(dup, 0), OP(bra, 1));
    assert_computes(1, PUSH(1), OP(skip, 3), PUSH(2));
}

TEST(bad_expressions_fail)
{
    assert_fails(RULE_FAILED, OP(nop, 0));
    assert_fails(RULE_FAILED, PUSH(1), OP(plus, 0));
    assert_fails(RULE_FAILED, PUSH(1), PUSH(2), OP(rot, 0));
    assert_fails(RULE_FAILED, PUSH(1), OP(pick, UINT64_MAX));
    assert_fails(RULE_FAILED, PUSH(1), PUSH(0), OP(div, 0));
    assert_fails(RULE_FAILED, PUSH(1), PUSH(0), OP(mod, 0));
    assert_fails(RULE_FAILED, PUSH(1), PUSH(1), OP(call2, 0));
    assert_fails(RULE_FAILED, OP(skip, 0));
    assert_fails(RULE_FAILED, PUSH(1), OP(skip, 0));
    assert_fails(RULE_FAILED, PUSH(STACK), OP(deref_size, 9));
    assert_fails(RULE_BEYOND_COPY, PUSH(STACK + 1), OP(deref, 0));
    assert_fails(RULE_BEYOND_COPY, PUSH(UINT64_MAX), OP(deref, 0));
    assert_fails(RULE_BELOW_COPY, PUSH(STACK - 1), OP(deref, 0));
}

TEST(invalid_rules_are_told)
{
    const struct flat_rule good = {RULE_STEPS, ARCH_RETURN,     1,
                                   0,          CFA(ARCH_SP, 8), {SAVED(ARCH_RETURN, -8)}};
    for (size_t size = 0; size <= sizeof(good); size++)
        assert_int_equal(rule_is_valid(&good, size), size == size_of(&good));
    const struct flat_rule bad[] = {
        {RULE_KINDS},
        {RULE_STEPS, ARCH_REGISTERS},
        {RULE_STEPS, .op_count = 1},
        {RULE_STEPS, .cfa = CFA(ARCH_REGISTERS, 0)},
        {RULE_STEPS, .cfa = {.how = RULE_HOWS}},
        {RULE_STEPS, .cfa = {.how = RULE_IS_EXPRESSION, .op_count = 1}},
        {RULE_STEPS, .cfa = {.how = RULE_AT_EXPRESSION, .op_count = 1, .value = -1}},
        {RULE_STEPS, .step_count = 1, .steps = {SAVED(ARCH_REGISTERS, 0)}},
    };
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_false(rule_is_valid(&bad[i], size_of(&bad[i])));

    AUTO_BUFFER rule = {0};
    buffer_add(&rule, &(struct rule){.op_count = 1}, sizeof(struct rule));
    buffer_add(&rule, &(struct rule_op){DW_OP_bregx, ARCH_REGISTERS}, sizeof(struct rule_op));
    assert_false(rule_is_valid(rule.at, rule.len));
}

TEST(malformed_blocks_are_not_cached)
{
    static const struct {
        uint16_t count;
        uint8_t starts[2], second_kind;
    } cases[] = {{0, {0, 9}},
                 {RULE_BLOCK + 1, {0, 9}},
                 {3, {0, 9}},
                 {2, {1, 9}},
                 {2, {0, 0}},
                 {2, {0, 9}, RULE_KINDS},
                 {2, {0, 9}, RULE_FRAME_POINTER}};
    AUTO_BUFFER reply = {0};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        buffer_truncate(&reply, 0);
        buffer_add_value(&reply, uint16_t, cases[i].count);
        add_row(&reply, cases[i].starts[0], (struct flat_rule){RULE_OUTERMOST});
        add_row(&reply, cases[i].starts[1], (struct flat_rule){cases[i].second_kind});
        /* Only the last is right, and only when it is whole. */
        for (size_t size = 0; size < reply.len + (i + 1 < LENGTH(cases)); size++)
            assert_false(add_block(1, 0, reply.at, size));
        assert_null(rule_cache_find(&cache, 1, 0));
    }
    assert_true(add_block(1, 0, reply.at, reply.len));
    for (uint64_t offset = 0; offset < RULE_BLOCK; offset++) {
        const struct rule *rule = rule_cache_find(&cache, 1, offset);
        require(rule);
        assert_int_equal(rule->kind, offset < 9 ? RULE_OUTERMOST : RULE_FRAME_POINTER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_whole_stack, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_call_can_end_its_function, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_a_full_copy_is_blamed_for_a_cut, set_up, tear_down),
        cmocka_unit_test_setup_teardown(unknown_code_gives_no_caller, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_missing_block_is_awaited_unless_it_cannot_come, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_signal_can_interrupt_a_first_instruction, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_popped_register_keeps_its_value, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_frame_pointer_serves_if_it_is_plausible, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(depth_is_limited, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_chain_ends_where_code_does, set_up, tear_down),
        cmocka_unit_test_setup_teardown(expressions_compute, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_expressions_fail, set_up, tear_down),
        cmocka_unit_test_setup_teardown(invalid_rules_are_told, set_up, tear_down),
        cmocka_unit_test_setup_teardown(malformed_blocks_are_not_cached, set_up, tear_down),
    };
    return cmocka_run_group_tests_name("unwind", tests, NULL, NULL);
}
