#include "inspect/child/decode_x86_64.h"

#include <Zydis/Zydis.h>

const uint8_t x86_dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

struct decoded {
    ZydisDecodedInstruction code;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Of a whole 64-bit general register. */
static unsigned number_of(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? reg - ZYDIS_REGISTER_RAX
                                                                  : X86_NO_REGISTER;
}

static unsigned register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
                                                        : X86_NO_REGISTER;
}

/* Of an address that is one register and a constant. */
static unsigned base_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE
               ? number_of(operand->mem.base)
               : X86_NO_REGISTER;
}

/* Many bytes decode as these, so meeting one means that the bytes are data. */
static bool is_foreign_to_programs(const ZydisDecodedInstruction *code)
{
    return ((code->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) &&
            code->mnemonic != ZYDIS_MNEMONIC_HLT) ||
           code->meta.category == ZYDIS_CATEGORY_IO || code->mnemonic == ZYDIS_MNEMONIC_ENTER ||
           code->mnemonic == ZYDIS_MNEMONIC_INT1 || code->mnemonic == ZYDIS_MNEMONIC_CLI ||
           code->mnemonic == ZYDIS_MNEMONIC_STI ||
           (code->meta.category == ZYDIS_CATEGORY_RET &&
            code->meta.branch_type != ZYDIS_BRANCH_TYPE_NEAR);
}

static enum x86_flow flow_of(const ZydisDecodedInstruction *code)
{
    bool is_relative = code->raw.imm[0].is_relative;
    if (code->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return X86_STOPS;
    switch (code->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_relative ? X86_JUMPS : X86_JUMPS_INDIRECTLY;
    case ZYDIS_MNEMONIC_CALL:
        return X86_CALLS;
    case ZYDIS_MNEMONIC_RET:
        return X86_RETURNS;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return X86_STOPS;
    default:
        return is_relative ? X86_BRANCHES : X86_GOES_ON;
    }
}

static enum x86_condition condition_of(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_JZ                                    ? X86_IF_ZERO
           : mnemonic == ZYDIS_MNEMONIC_JNZ                                 ? X86_IF_NOT_ZERO
           : mnemonic == ZYDIS_MNEMONIC_JS || mnemonic == ZYDIS_MNEMONIC_JL ? X86_IF_NEGATIVE
                                                                            : X86_IF_OTHER;
}

static unsigned written_by(const struct decoded *decoded)
{
    /* The kernel puts its result there, which the instruction itself does not say. */
    ZydisMnemonic mnemonic = decoded->code.mnemonic;
    unsigned written =
        mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_INT ? 1U << X86_RAX : 0;
    for (unsigned i = 0; i < decoded->code.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            written |= 1U << number_of(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                                        operand->reg.value));
    }
    return written & ~(1U << X86_NO_REGISTER);
}

static void set_action(struct x86_instruction *in, enum x86_action action, unsigned reg,
                       unsigned base, int64_t offset)
{
    if (reg == X86_NO_REGISTER || base == X86_NO_REGISTER || offset != (int32_t)offset)
        return;
    in->action = action;
    in->reg = reg;
    in->base = base;
    in->offset = (int32_t)offset;
}

static void describe_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                          struct x86_instruction *in)
{
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        set_action(in, X86_STORE, register_of(from), base_of(to), to->mem.disp.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
        set_action(in, X86_LOAD, register_of(to), base_of(from), from->mem.disp.value);
    else
        set_action(in, X86_COPY, register_of(to), register_of(from), 0);
}

static void describe_sp_arithmetic(bool adds, const ZydisDecodedOperand *amount,
                                   struct x86_instruction *in)
{
    if (amount->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        set_action(in, X86_COPY, X86_RSP, X86_RSP,
                   adds ? amount->imm.value.s : -amount->imm.value.s);
    else
        set_action(in, adds ? X86_ADD_TO_SP : X86_SUBTRACT_FROM_SP, register_of(amount), X86_RSP,
                   0);
}

static void describe_action(const struct decoded *decoded, struct x86_instruction *in)
{
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->code.mnemonic;
    if (decoded->code.operand_width != 64)
        return;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP:
        in->action = mnemonic == ZYDIS_MNEMONIC_PUSH ? X86_PUSH : X86_POP;
        in->reg = register_of(first);
        break;
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_POPFQ:
        in->action = mnemonic == ZYDIS_MNEMONIC_PUSHFQ ? X86_PUSH : X86_POP;
        in->reg = X86_NO_REGISTER;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        in->action = X86_LEAVE;
        break;
    case ZYDIS_MNEMONIC_LEA:
        set_action(in, X86_COPY, register_of(first), base_of(second), second->mem.disp.value);
        break;
    case ZYDIS_MNEMONIC_MOV:
        describe_move(first, second, in);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (register_of(first) == X86_RSP)
            describe_sp_arithmetic(mnemonic == ZYDIS_MNEMONIC_ADD, second, in);
        break;
    default:
        break;
    }
}

bool x86_decode(struct cursor *code, struct x86_instruction *instruction)
{
    ZydisDecoder decoder;
    struct decoded decoded;
    const ZydisDecodedInstruction *found = &decoded.code;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->at, code->left, &decoded.code,
                                             decoded.operands)) ||
        is_foreign_to_programs(found))
        return false;
    cursor_take(code, found->length);
    enum x86_flow flow = flow_of(found);
    bool is_relative = found->raw.imm[0].is_relative;
    *instruction = (struct x86_instruction){
        .distance = is_relative ? (int32_t)found->raw.imm[0].value.s : 0,
        .written = flow > X86_BRANCHES ? 0 : written_by(&decoded),
        .length = found->length,
        .flow = flow,
        .condition = condition_of(found->mnemonic),
        .is_indirect = !is_relative,
        .is_nop = found->mnemonic == ZYDIS_MNEMONIC_NOP || found->mnemonic == ZYDIS_MNEMONIC_PAUSE,
        .is_syscall = found->mnemonic == ZYDIS_MNEMONIC_SYSCALL,
        .is_zeros = found->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && found->opcode == 0};
    describe_action(&decoded, instruction);
    return true;
}
