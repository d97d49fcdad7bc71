/* A rule being put together, and its form on the wire. */
#pragma once

#include "base/buffer.h"
#include "unwind/rule.h"

struct rule_draft {
    enum rule_kind kind;
    unsigned return_register;
    struct rule_step cfa;
    struct rule_step steps[ARCH_REGISTERS];
    struct rule_op ops[RULE_MAX_OPS];
    size_t step_count, op_count;
};

/* Starts over, with a CFA of register `base` + `offset`. */
void rule_draft_begin(struct rule_draft *draft, enum rule_kind kind, unsigned base, int32_t offset);
/* The register was saved at the CFA + `offset`. */
void rule_draft_save(struct rule_draft *draft, unsigned target, int32_t offset);
void rule_draft_write(const struct rule_draft *draft, struct buffer *out);
