#include "inspect/child/rule_draft.h"

void rule_draft_begin(struct rule_draft *draft, enum rule_kind kind, unsigned base, int32_t offset)
{
    draft->kind = kind;
    draft->return_register = ARCH_RETURN;
    draft->cfa = (struct rule_step){.how = RULE_IS_REGISTER, .base = base, .value = offset};
    draft->step_count = draft->op_count = 0;
}

void rule_draft_save(struct rule_draft *draft, unsigned target, int32_t offset)
{
    draft->steps[draft->step_count++] =
        (struct rule_step){.target = target, .how = RULE_AT_CFA, .value = offset};
}

void rule_draft_write(const struct rule_draft *draft, struct buffer *out)
{
    struct rule rule = {.kind = draft->kind,
                        .return_register = draft->return_register,
                        .step_count = draft->step_count,
                        .op_count = draft->op_count,
                        .cfa = draft->cfa};
    buffer_add(out, &rule, sizeof(rule));
    buffer_add(out, draft->steps, draft->step_count * sizeof(*draft->steps));
    buffer_add(out, draft->ops, draft->op_count * sizeof(*draft->ops));
}
