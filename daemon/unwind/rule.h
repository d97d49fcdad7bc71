/*
 * A rule says how to get from one frame's registers to its caller's. It is flat and holds no
 * pointers: the inspector builds it from CFI, and the daemon checks it once and then trusts it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/sample.h"

enum {
    RULE_BLOCK = 256, /* rules are fetched and cached for this many bytes of a file at a time */
    RULE_MAX_OPS = 256,
};

enum rule_kind {
    RULE_NONE,          /* nothing is known */
    RULE_STEPS,         /* follow `cfa` and `steps` */
    RULE_SIGNAL,        /* likewise, and the caller was interrupted rather than calling */
    RULE_OUTERMOST,     /* there is no caller */
    RULE_FRAME_POINTER, /* no CFI; the frame pointer may serve */
    RULE_CLONE,         /* after that system call: outermost where its result is 0, else steps */
    RULE_SWITCH, /* Go has come from a goroutine's stack; if that is not there, as RULE_NONE */
    RULE_SWITCH_OR_END, /* the same, and otherwise as RULE_OUTERMOST */
    RULE_KINDS,
};

enum rule_how {
    RULE_IS_REGISTER,   /* register `base` + `value` */
    RULE_IS_EXPRESSION, /* what `op_count` operations from index `value` compute */
    RULE_AT_EXPRESSION, /* in memory there */
    RULE_IS_CFA,        /* the CFA + `value` */
    RULE_AT_CFA,        /* in memory there */
    RULE_HOWS,
};

struct rule_step {
    uint8_t target; /* the register that this restores; all others keep their values */
    uint8_t how;
    uint8_t base;
    uint8_t op_count;
    int32_t value;
};

/* A DWARF operation. DW_OP_bregx stands for all register reads, and branches hold an index. */
struct rule_op {
    uint32_t atom;
    uint32_t base;
    uint64_t operand;
};

struct rule {
    uint8_t kind;
    uint8_t return_register;
    uint16_t step_count;
    uint32_t op_count;
    struct rule_step cfa;
    struct rule_step steps[]; /* followed by the operations */
};

static inline const struct rule_op *rule_ops(const struct rule *rule)
{
    return (const struct rule_op *)(rule->steps + rule->step_count);
}

/* Whether untrusted bytes, of any alignment, are a rule that is safe to follow. */
bool rule_is_valid(const void *bytes, size_t size);

enum rule_outcome {
    RULE_OK,
    RULE_BEYOND_COPY, /* it reads above the copy */
    RULE_BELOW_COPY,
    RULE_FAILED, /* an expression cannot be computed */
};

/* Turns a frame's registers into its caller's, for a rule with steps. */
enum rule_outcome rule_apply(const struct rule *rule, const struct stack_copy *stack,
                             uint64_t registers[ARCH_REGISTERS]);

static inline enum rule_outcome stack_copy_read(const struct stack_copy *stack, uint64_t address,
                                                unsigned size, uint64_t *value)
{
    if (address < stack->base)
        return RULE_BELOW_COPY;
    uint64_t offset = address - stack->base;
    if (stack->size < size || offset > stack->size - size) {
        if (stack->top_size < size || address - stack->top_base > stack->top_size - size)
            return RULE_BEYOND_COPY;
        offset = stack->size + (address - stack->top_base);
    }
    *value = 0;
    __builtin_memcpy(value, stack->bytes + offset, size);
    return RULE_OK;
}
