#include "unwind/rule.h"

#include <dwarf.h>

#include "base/cursor.h"

enum { MAX_DEPTH = 32, MAX_EXECUTED = 1024 };

static bool step_is_valid(struct rule_step step, uint32_t op_count)
{
    if (step.target >= ARCH_REGISTERS || step.base >= ARCH_REGISTERS || step.how >= RULE_HOWS)
        return false;
    bool has_ops = step.how == RULE_IS_EXPRESSION || step.how == RULE_AT_EXPRESSION;
    return !has_ops || (step.value >= 0 && (uint32_t)step.value + step.op_count <= op_count);
}

bool rule_is_valid(const void *bytes, size_t size)
{
    struct cursor in = cursor_over(bytes, size);
    struct rule rule;
    cursor_copy(&in, &rule, sizeof(rule));
    bool valid = rule.kind < RULE_KINDS && rule.return_register < ARCH_REGISTERS &&
                 rule.step_count <= ARCH_REGISTERS && rule.op_count <= RULE_MAX_OPS &&
                 step_is_valid(rule.cfa, rule.op_count);
    for (unsigned i = 0; valid && i < rule.step_count; i++) {
        struct rule_step step;
        cursor_copy(&in, &step, sizeof(step));
        valid = step_is_valid(step, rule.op_count);
    }
    for (unsigned i = 0; valid && i < rule.op_count; i++) {
        struct rule_op op;
        cursor_copy(&in, &op, sizeof(op));
        valid = op.base < ARCH_REGISTERS;
    }
    return valid && !in.failed && !in.left;
}

/* The state of one DWARF expression. Popping or pushing too far sets `outcome`. */
struct machine {
    const struct stack_copy *stack;
    const uint64_t *registers;
    uint64_t cfa;
    uint64_t values[MAX_DEPTH];
    unsigned depth;
    enum rule_outcome outcome;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth < MAX_DEPTH)
        machine->values[machine->depth++] = value;
    else
        machine->outcome = RULE_FAILED;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
    if (below_top < machine->depth)
        return machine->values[machine->depth - 1 - below_top];
    machine->outcome = RULE_FAILED;
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static bool compute(unsigned atom, uint64_t a, uint64_t b, uint64_t *result)
{
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    /* clang-format off */
    switch (atom) {
    case DW_OP_plus:  *result = a + b; return true;
    case DW_OP_minus: *result = a - b; return true;
    case DW_OP_mul:   *result = a * b; return true;
    case DW_OP_and:   *result = a & b; return true;
    case DW_OP_or:    *result = a | b; return true;
    case DW_OP_xor:   *result = a ^ b; return true;
    case DW_OP_shl:   *result = b < 64 ? a << b : 0; return true;
    case DW_OP_shr:   *result = b < 64 ? a >> b : 0; return true;
    case DW_OP_shra:  *result = signed_a >> (b < 64 ? b : 63); return true;
    case DW_OP_eq:    *result = a == b; return true;
    case DW_OP_ne:    *result = a != b; return true;
    case DW_OP_lt:    *result = signed_a < signed_b; return true;
    case DW_OP_le:    *result = signed_a <= signed_b; return true;
    case DW_OP_gt:    *result = signed_a > signed_b; return true;
    case DW_OP_ge:    *result = signed_a >= signed_b; return true;
    case DW_OP_mod:   *result = b ? a % b : 0; return b != 0;
    case DW_OP_div:
        *result = signed_b == -1 ? -a : b ? (uint64_t)(signed_a / signed_b) : 0;
        return b != 0;
    default: return false;
    }
    /* clang-format on */
}

static void dereference(struct machine *machine, uint64_t size)
{
    uint64_t address = pop(machine), value = 0;
    if (machine->outcome == RULE_OK)
        machine->outcome =
            size > 8 ? RULE_FAILED : stack_copy_read(machine->stack, address, size, &value);
    push(machine, value);
}

/* Sinks the top value below the `count` - 1 under it. */
static void rotate(struct machine *machine, unsigned count)
{
    peek(machine, count - 1);
    if (machine->outcome != RULE_OK)
        return;
    uint64_t *bottom = &machine->values[machine->depth - count], top = bottom[count - 1];
    memmove(bottom + 1, bottom, (count - 1) * sizeof(*bottom));
    *bottom = top;
}

/* Returns whether the operation branches. */
static bool execute(struct machine *machine, const struct rule_op *op)
{
    uint64_t value = 0;
    /* clang-format off */
    switch (op->atom) {
    case DW_OP_skip:           return true;
    case DW_OP_bra:            return pop(machine) != 0;
    case DW_OP_nop:            break;
    case DW_OP_constu:         push(machine, op->operand); break;
    case DW_OP_bregx:          push(machine, machine->registers[op->base] + op->operand); break;
    case DW_OP_call_frame_cfa: push(machine, machine->cfa); break;
    case DW_OP_plus_uconst:    push(machine, pop(machine) + op->operand); break;
    case DW_OP_neg:            push(machine, -pop(machine)); break;
    case DW_OP_not:            push(machine, ~pop(machine)); break;
    case DW_OP_dup:            push(machine, peek(machine, 0)); break;
    case DW_OP_over:           push(machine, peek(machine, 1)); break;
    case DW_OP_pick:           push(machine, peek(machine, op->operand)); break;
    case DW_OP_drop:           pop(machine); break;
    case DW_OP_swap:           rotate(machine, 2); break;
    case DW_OP_rot:            rotate(machine, 3); break;
    case DW_OP_deref:          dereference(machine, 8); break;
    case DW_OP_deref_size:     dereference(machine, op->operand); break;
    /* clang-format on */
    case DW_OP_abs:
        value = pop(machine);
        push(machine, (int64_t)value < 0 ? -value : value);
        break;
    default:
        value = pop(machine);
        if (!compute(op->atom, pop(machine), value, &value))
            machine->outcome = RULE_FAILED;
        push(machine, value);
    }
    return false;
}

static enum rule_outcome evaluate(const struct rule_op *ops, unsigned count,
                                  const struct stack_copy *stack, const uint64_t *registers,
                                  uint64_t cfa, uint64_t *result)
{
    struct machine machine = {.stack = stack, .registers = registers, .cfa = cfa};
    uint64_t next = 0;
    for (unsigned executed = 0; next < count && machine.outcome == RULE_OK; executed++) {
        if (executed == MAX_EXECUTED)
            return RULE_FAILED;
        next = execute(&machine, &ops[next]) ? ops[next].operand : next + 1;
    }
    if (machine.outcome == RULE_OK)
        *result = pop(&machine);
    return machine.outcome;
}

static inline enum rule_outcome follow(const struct rule *rule, const struct rule_step *step,
                                       const struct stack_copy *stack, const uint64_t *registers,
                                       uint64_t cfa, uint64_t *value)
{
    switch (step->how) {
    case RULE_AT_CFA:
        return stack_copy_read(stack, cfa + step->value, 8, value);
    case RULE_IS_REGISTER:
        *value = registers[step->base] + step->value;
        return RULE_OK;
    case RULE_IS_CFA:
        *value = cfa + step->value;
        return RULE_OK;
    default: {
        uint64_t result = 0;
        enum rule_outcome outcome =
            evaluate(rule_ops(rule) + step->value, step->op_count, stack, registers, cfa, &result);
        if (outcome == RULE_OK && step->how == RULE_AT_EXPRESSION)
            return stack_copy_read(stack, result, 8, value);
        if (outcome == RULE_OK)
            *value = result;
        return outcome;
    }
    }
}

/*
 * In a frame that it has realigned, gcc finds the saved registers through the frame pointer, and
 * its CFI goes on saying so after they and the frame pointer have been popped.
 */
static bool is_through_popped_fp(const struct rule *rule, const struct rule_step *step,
                                 const uint64_t *registers, uint64_t cfa)
{
    if (step->how != RULE_AT_EXPRESSION || rule->kind != RULE_STEPS || registers[ARCH_FP] < cfa ||
        rule->cfa.how != RULE_IS_REGISTER || step->target == rule->return_register)
        return false;
    /* libdw begins each expression with the CFA. */
    const struct rule_op *ops = rule_ops(rule) + step->value;
    return step->op_count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
           ops[1].atom == DW_OP_bregx && ops[1].base == ARCH_FP;
}

enum rule_outcome rule_apply(const struct rule *rule, const struct stack_copy *stack,
                             uint64_t registers[ARCH_REGISTERS])
{
    uint64_t cfa = 0, values[ARCH_REGISTERS];
    enum rule_outcome outcome = follow(rule, &rule->cfa, stack, registers, 0, &cfa);
    if (outcome != RULE_OK)
        return outcome;

    for (unsigned i = 0; i < rule->step_count; i++) {
        const struct rule_step *step = &rule->steps[i];
        values[i] = registers[step->target];
        if (is_through_popped_fp(rule, step, registers, cfa))
            continue;
        outcome = follow(rule, step, stack, registers, cfa, &values[i]);
        if (outcome == RULE_OK)
            continue;
        /*
         * In an epilogue, CFI still points at slots that have been popped. They lie below the copy,
         * and the register has its value back. Any other loss matters only if the register is used.
         */
        bool popped = outcome == RULE_BELOW_COPY && step->target != ARCH_PC;
        if (!popped && (step->target == rule->return_register || step->target == ARCH_SP))
            return outcome;
        if (!popped)
            values[i] = 0;
    }

    registers[ARCH_SP] = cfa;
    for (unsigned i = 0; i < rule->step_count; i++)
        registers[rule->steps[i].target] = values[i];
    registers[ARCH_PC] = registers[rule->return_register];
    return RULE_OK;
}
