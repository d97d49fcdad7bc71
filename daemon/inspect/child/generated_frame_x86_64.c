/*
 * What an instruction does to a frame of generated code. Such code preserves no register but the
 * frame pointer, and moves return addresses about, which compiled programs (code_frame_x86_64.c)
 * do not.
 */
#include "inspect/child/decode_x86_64.h"
#include "runtime/follower.h"

enum { AT_ENTRY = 8, AFTER_SAVING_FP = 16, TALLEST_FRAME = 1 << 24, LONGEST_JUMP = 5 };

static const struct frame_rule unknown = {FRAME_DISTANCE_UNKNOWN};

static uint8_t number_of(unsigned reg)
{
    return reg < X86_NO_REGISTER ? x86_dwarf_numbers[reg] + 1 : UINT8_MAX;
}

static void move_sp(struct frame_rule *rule, int64_t down)
{
    int64_t distance = rule->distance + down;
    /* At 0 the return address has been popped, and what is pushed then is something else. */
    bool is_known = rule->distance > 0 && distance >= 0 && distance < TALLEST_FRAME;
    rule->distance = is_known ? (int32_t)distance : FRAME_DISTANCE_UNKNOWN;
}

static void overwrite(struct frame_rule *rule, unsigned registers)
{
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++) {
        if (!(registers & 1U << reg))
            continue;
        if (reg == X86_RSP)
            rule->distance = FRAME_DISTANCE_UNKNOWN;
        rule->has_fp &= reg != X86_RBP;
        if (rule->pc_register == number_of(reg))
            rule->pc_register = 0;
        if (rule->base_register == number_of(reg))
            rule->base_register = 0;
        if (rule->sp_register == number_of(reg) && !rule->has_fp)
            *rule = unknown;
    }
}

static void store(struct frame_rule *rule, unsigned reg, int32_t offset)
{
    if (rule->pc_register == number_of(reg) && !offset)
        *rule = (struct frame_rule){AT_ENTRY, .sp_register = rule->sp_register};
    rule->saves_fp |= reg == X86_RBP && rule->distance - (int64_t)offset == AFTER_SAVING_FP;
}

static void pop(struct frame_rule *rule, unsigned reg)
{
    bool is_return_address = rule->distance == AT_ENTRY && !rule->has_fp;
    if (reg == X86_RBP && (rule->distance == AFTER_SAVING_FP ||
                           (rule->has_fp && rule->distance == FRAME_DISTANCE_UNKNOWN))) {
        *rule = (struct frame_rule){AT_ENTRY, .sp_register = rule->sp_register};
        return;
    }
    move_sp(rule, -8);
    if (reg == X86_RBP || reg == X86_NO_REGISTER)
        return;
    overwrite(rule, 1U << reg);
    if (is_return_address)
        rule->pc_register = number_of(reg);
}

static void copy(struct frame_rule *rule, unsigned reg, unsigned base, int32_t offset)
{
    if (reg == X86_RSP && base == X86_RSP) {
        move_sp(rule, -(int64_t)offset);
    } else if (reg == X86_RSP && base == X86_RBP && rule->has_fp) {
        rule->distance = AFTER_SAVING_FP;
        move_sp(rule, -(int64_t)offset);
    } else if (reg == X86_RBP && base == X86_RSP && !offset) {
        *rule = (struct frame_rule){AFTER_SAVING_FP, true, true, .sp_register = rule->sp_register};
    } else if (reg == X86_R13 && base == X86_RSP && offset == rule->distance && !rule->has_fp) {
        rule->sp_register = number_of(reg); /* as HotSpot's interpreter wants it */
    } else if (reg == X86_RSP && rule->base_register == number_of(base) && !offset) {
        rule->distance = rule->base_distance;
    } else {
        overwrite(rule, 1U << reg);
        if (reg >= X86_R12 && base == X86_RSP && !offset && rule->distance >= AT_ENTRY &&
            rule->distance <= UINT16_MAX) {
            rule->base_register = number_of(reg);
            rule->base_distance = rule->distance;
        }
    }
}

static void load(struct frame_rule *rule, unsigned reg, unsigned base, int32_t offset)
{
    /* Code that saves all registers and restores them leaves these as they were. */
    if (base == X86_RSP && (reg == X86_RBP || rule->base_register == number_of(reg)))
        return;
    overwrite(rule, 1U << reg);
    if (base == X86_RSP && !offset && rule->distance == AT_ENTRY)
        rule->pc_register = number_of(reg);
    /* An interpreted frame keeps its caller's stack pointer there. */
    if (base == X86_RBP && offset == -8 && rule->has_fp && rule->sp_register)
        rule->sp_register = number_of(reg);
}

static void apply(struct frame_rule *rule, const struct x86_instruction *in)
{
    switch ((enum x86_action)in->action) {
    case X86_PUSH:
        move_sp(rule, 8);
        store(rule, in->reg, 0);
        break;
    case X86_POP:
        pop(rule, in->reg);
        break;
    case X86_LEAVE:
        rule->distance = AFTER_SAVING_FP;
        pop(rule, X86_RBP);
        break;
    case X86_COPY:
        copy(rule, in->reg, in->base, in->offset);
        break;
    case X86_LOAD:
        load(rule, in->reg, in->base, in->offset);
        break;
    case X86_STORE:
        if (in->base == X86_RSP)
            store(rule, in->reg, in->offset);
        break;
    default:
        overwrite(rule, in->written);
    }
    if (in->flow == X86_CALLS)
        rule->pc_register = 0;
}

bool follower_decode(struct cursor *code, struct frame_rule *rule, struct instruction_flow *flow)
{
    struct x86_instruction in;
    if (!x86_decode(code, &in) || in.is_zeros)
        return false;
    apply(rule, &in);
    /* HotSpot's interpreter calls over a jump, to have its own address on the stack. */
    bool stays_in_frame =
        in.flow == X86_CALLS && rule->has_fp && in.distance > 0 && in.distance <= LONGEST_JUMP;
    *flow = (struct instruction_flow){
        in.distance, in.flow == X86_BRANCHES || in.flow == X86_JUMPS || stays_in_frame,
        in.flow <= X86_BRANCHES || in.flow == X86_CALLS, in.is_nop || in.flow == X86_STOPS};
    return true;
}
