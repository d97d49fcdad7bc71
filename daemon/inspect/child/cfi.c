#include "inspect/child/cfi.h"

#include <dwarf.h>

#include "base/scope.h"
#include "inspect/child/no_cfi.h"
#include "inspect/child/rule_draft.h"

static bool fits(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

/* Branches count bytes; we count operations. One past the last ends the expression. */
static uint64_t branch_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *branch)
{
    uint64_t offset = branch->offset + 3 + (int16_t)branch->number;
    size_t index = 0;
    /* libdw puts the CFA first, with no offset of its own. */
    while (index < count &&
           (ops[index].offset != offset || ops[index].atom == DW_OP_call_frame_cfa))
        index++;
    return index;
}

static bool translate_op(const Dwarf_Op *ops, size_t count, const Dwarf_Op *op, struct rule_op *out)
{
    unsigned atom = op->atom;
    uint64_t base = 0, operand = op->number;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        operand = atom - DW_OP_lit0;
        atom = DW_OP_constu;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        atom = DW_OP_constu;
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        base = atom - DW_OP_breg0;
        atom = DW_OP_bregx;
    } else if (atom >= DW_OP_reg0 && atom <= DW_OP_reg31) {
        base = atom - DW_OP_reg0;
        operand = 0;
        atom = DW_OP_bregx;
    } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        base = op->number;
        operand = atom == DW_OP_bregx ? op->number2 : 0;
        atom = DW_OP_bregx;
    } else if (atom == DW_OP_skip || atom == DW_OP_bra) {
        operand = branch_target(ops, count, op);
    }
    *out = (struct rule_op){.atom = atom, .base = base, .operand = operand};
    return base < ARCH_REGISTERS;
}

/* `is_value` says whether the operations compute the value itself or where it is. */
static bool translate(struct rule_draft *draft, const Dwarf_Op *ops, size_t count, bool is_value,
                      struct rule_step *step)
{
    bool from_cfa = ops[0].atom == DW_OP_call_frame_cfa;
    if (from_cfa && (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        uint64_t offset = count == 2 ? ops[1].number : 0;
        step->how = is_value ? RULE_IS_CFA : RULE_AT_CFA;
        step->value = (int32_t)offset;
        return fits(offset);
    }
    if (count > UINT8_MAX || draft->op_count + count > RULE_MAX_OPS)
        return false;
    struct rule_op *out = draft->ops + draft->op_count;
    for (size_t i = 0; i < count; i++)
        if (!translate_op(ops, count, &ops[i], &out[i]))
            return false;
    if (is_value && count == 1 && out->atom == DW_OP_bregx && fits(out->operand)) {
        step->how = RULE_IS_REGISTER;
        step->base = out->base;
        step->value = (int32_t)out->operand;
        return true;
    }
    step->how = is_value ? RULE_IS_EXPRESSION : RULE_AT_EXPRESSION;
    step->op_count = count;
    step->value = (int32_t)draft->op_count;
    draft->op_count += count;
    return true;
}

static bool add_register(struct rule_draft *draft, Dwarf_Frame *frame, unsigned number)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, room, &ops, &count) != 0)
        return false;
    if (!count) {
        /* "Undefined" also stands for "not mentioned", so it means something only here. */
        if (ops && number == draft->return_register)
            draft->kind = RULE_OUTERMOST;
        return true;
    }
    bool is_value = count > 1 && ops[count - 1].atom == DW_OP_stack_value;
    count -= is_value;
    /* A register is a place, and what is in it is the value. */
    unsigned last = ops[count - 1].atom;
    is_value |= last == DW_OP_regx || (last >= DW_OP_reg0 && last <= DW_OP_reg31);

    struct rule_step step = {.target = number};
    if (!translate(draft, ops, count, is_value, &step))
        return false;
    if (number != ARCH_SP || step.how != RULE_IS_CFA || step.value)
        draft->steps[draft->step_count++] = step;
    return true;
}

/* Returns the address at which the row ends. */
static uint64_t read_row(Dwarf_Frame *frame, struct rule_draft *draft)
{
    Dwarf_Addr end = 0;
    bool is_signal = false;
    int return_register = dwarf_frame_info(frame, NULL, &end, &is_signal);
    rule_draft_begin(draft, is_signal ? RULE_SIGNAL : RULE_STEPS, 0, 0);
    draft->return_register = return_register;

    Dwarf_Op *ops;
    size_t count;
    bool usable = return_register >= 0 && return_register < ARCH_REGISTERS &&
                  add_register(draft, frame, return_register);
    if (usable && draft->kind == RULE_OUTERMOST) {
        rule_draft_begin(draft, RULE_OUTERMOST, 0, 0);
        return end;
    }
    usable = usable && dwarf_frame_cfa(frame, &ops, &count) == 0 && count &&
             translate(draft, ops, count, true, &draft->cfa);
    for (int number = 0; usable && number < ARCH_REGISTERS; number++)
        usable = number == return_register || add_register(draft, frame, number);
    if (!usable)
        rule_draft_begin(draft, RULE_NONE, 0, 0);
    return end;
}

/* Only the end of a row is to be trusted: libdw reports some starts too early. */
static uint64_t read_rule(struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    AUTO_FREE Dwarf_Frame *frame = binary_frame(binary, address);
    if (frame)
        return read_row(frame, draft);
    /* A function can run on through padding into the next, as glibc's __memmove_chk does. */
    uint64_t next = no_cfi_end_of_nops(binary, address);
    if (!next)
        return no_cfi_rule(binary, address, draft);
    read_rule(binary, next, draft);
    return next;
}

/* Returns for how many bytes from `offset` the rule holds: at least one. */
static uint64_t find_rule(struct binary *binary, uint64_t offset, struct rule_draft *draft)
{
    uint64_t address;
    rule_draft_begin(draft, RULE_NONE, 0, 0);
    if (binary->file->header.e_machine != ARCH_MACHINE)
        return RULE_BLOCK;
    if (!elf_file_address_of(binary->file, offset, &address))
        return 1;
    uint64_t end = go_rule(&binary->go, address, draft) ?: read_rule(binary, address, draft);
    return end > address ? MIN(end - address, RULE_BLOCK) : 1;
}

/* As offsets in the file; zeroed if there is none near the block. */
static struct code_clone find_clone(const struct binary *binary, uint64_t block)
{
    enum { MARGIN = 128 };
    size_t size = 0;
    const char *bytes = elf_rawfile(binary->file->elf, &size);
    struct cursor code = cursor_over(bytes, size);
    uint64_t start = block - MIN(block, MARGIN);
    cursor_take(&code, start);
    code.left = MIN(code.left, RULE_BLOCK + 2 * MARGIN);
    struct code_clone found;
    if (binary->file->header.e_machine != ARCH_MACHINE || !code_find_clone(code, &found))
        return (struct code_clone){0};
    return (struct code_clone){start + found.start, start + found.end, start + found.child_start,
                               start + found.child_end};
}

/*
 * No CFI can describe the code after a clone, which one thread runs with its callers and the other
 * with none. C libraries leave it out, or describe only the parent.
 */
static uint64_t find_rule_near_clone(struct binary *binary, const struct code_clone *clone,
                                     uint64_t offset, struct rule_draft *draft)
{
    bool is_shared = offset >= clone->start && offset < clone->end;
    find_rule(binary, is_shared ? clone->start - 1 : offset, draft);
    if (is_shared && draft->kind == RULE_STEPS)
        draft->kind = RULE_CLONE;
    if (offset >= clone->child_start && offset < clone->child_end)
        rule_draft_begin(draft, RULE_OUTERMOST, 0, 0);
    return 1;
}

void cfi_add_block(struct binary *binary, uint64_t block, struct buffer *reply)
{
    AUTO_BUFFER rule = {0};
    size_t count_at = reply->len, previous_size = 0;
    uint16_t count = 0;
    buffer_extend(reply, sizeof(count));
    struct code_clone clone = find_clone(binary, block);

    for (uint64_t at = 0, length; at < RULE_BLOCK; at += length) {
        struct rule_draft draft;
        length = clone.end ? find_rule_near_clone(binary, &clone, block + at, &draft)
                           : find_rule(binary, block + at, &draft);
        buffer_truncate(&rule, 0);
        rule_draft_write(&draft, &rule);
        if (rule.len == previous_size &&
            !memcmp(rule.at, reply->at + reply->len - rule.len, rule.len))
            continue;
        buffer_add_value(reply, uint8_t, at);
        buffer_add_value(reply, uint16_t, rule.len);
        buffer_add(reply, rule.at, rule.len);
        previous_size = rule.len;
        count++;
    }
    memcpy(reply->at + count_at, &count, sizeof(count));
}
