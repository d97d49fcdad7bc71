#include "inspect/child/code_frame_x86_64.h"

#include <dwarf.h>

#include "base/mem.h"

enum { TALLEST_FRAME = 1 << 28, SAVED_RBP = 1, CALLER_SAVED = 0x0fc7 };

static const uint8_t preserved[FRAME_PRESERVED] = {X86_RBX, X86_RBP, 12, 13, 14, 15};

static int32_t lower(int32_t distance, int64_t by)
{
    return distance && distance + by >= FRAME_AT_ENTRY && distance + by < TALLEST_FRAME
               ? (int32_t)(distance + by)
               : 0;
}

/* How far below the CFA a register points. */
static int32_t distance_of(const struct code_frame *frame, unsigned number)
{
    if (number == X86_RSP)
        return frame->sp;
    if (number == X86_RBP && frame->fp)
        return frame->fp;
    const struct frame_copy *copy = &frame->in_register;
    return number == copy->number && !copy->is_relative ? copy->distance : 0;
}

static void set_sp(struct code_frame *frame, int32_t distance)
{
    for (size_t i = 0; distance && i < FRAME_PRESERVED; i++)
        if (frame->saved[i] > distance && (!frame->sp || frame->saved[i] <= frame->sp))
            frame->saved[i] = 0;
    if (frame->in_register.is_relative)
        frame->in_register = (struct frame_copy){0};
    frame->return_register = 0;
    frame->sp = distance;
}

static void move_sp(struct code_frame *frame, int64_t down)
{
    struct frame_copy *copy = &frame->in_memory;
    set_sp(frame, lower(frame->sp, down));
    if (copy->is_relative)
        copy->distance = lower(copy->distance, down);
    if (copy->number == X86_RSP && copy->offset + down >= 0 && copy->offset + down < TALLEST_FRAME)
        copy->offset += (int32_t)down;
    else if (copy->number == X86_RSP)
        *copy = (struct frame_copy){0};
}

static void overwrite(struct code_frame *frame, unsigned registers)
{
    frame->changed |= registers;
    if (registers & 1 << X86_RSP)
        set_sp(frame, 0);
    if (registers << 1 & 1U << frame->return_register)
        frame->return_register = 0;
    if (registers & 1 << X86_RBP)
        frame->fp = 0;
    if (registers & 1U << frame->in_register.number)
        frame->in_register = (struct frame_copy){0};
    if (registers & 1U << frame->in_memory.number)
        frame->in_memory = (struct frame_copy){0};
}

static bool holds_copy(const struct code_frame *frame, unsigned base, int64_t offset)
{
    const struct frame_copy *copy = &frame->in_memory;
    return copy->distance && copy->number == base && copy->offset == offset;
}

static void store(struct code_frame *frame, unsigned source, unsigned base, int32_t offset)
{
    int32_t slot = lower(distance_of(frame, base), -(int64_t)offset);
    for (size_t i = 0; i < FRAME_PRESERVED; i++)
        if (preserved[i] == source && !frame->saved[i] && !(frame->changed & 1U << source))
            frame->saved[i] = slot;
    if (holds_copy(frame, base, offset))
        frame->in_memory = (struct frame_copy){0};
    const struct frame_copy *copy = &frame->in_register;
    if (base == X86_RSP && offset >= 0 && !frame->sp && !frame->fp && !frame->in_memory.distance &&
        copy->distance && source == copy->number)
        frame->in_memory = (struct frame_copy){copy->distance, offset, X86_RSP, copy->is_relative};
}

static void assign(struct code_frame *frame, unsigned target, int32_t distance)
{
    struct code_frame before = *frame;
    overwrite(frame, 1U << target);
    if (target == X86_RSP) {
        frame->sp = before.sp;
        set_sp(frame, distance);
    } else if (distance && !frame->fp && (frame->sp || !frame_is_known(frame))) {
        frame->in_register = (struct frame_copy){distance, 0, target};
    }
}

static void load(struct code_frame *frame, unsigned target, unsigned base, int32_t offset)
{
    int32_t slot = lower(distance_of(frame, base), -(int64_t)offset);
    struct frame_copy copy =
        holds_copy(frame, base, offset) ? frame->in_memory : (struct frame_copy){0};
    assign(frame, target, copy.is_relative ? 0 : copy.distance);
    if (copy.is_relative && target != X86_RSP)
        frame->in_register = (struct frame_copy){copy.distance, 0, target, true};
    for (size_t i = 0; i < FRAME_PRESERVED; i++)
        if (preserved[i] == target && slot && frame->saved[i] == slot)
            frame->changed &= ~(1U << target);
}

/* The target becomes the source plus `offset`. */
static void copy_register(struct code_frame *frame, unsigned target, unsigned source,
                          int32_t offset)
{
    struct frame_copy kept = frame->in_memory;
    int32_t distance = lower(distance_of(frame, source), -(int64_t)offset);
    if (target == X86_RSP && source == X86_RSP) {
        move_sp(frame, -(int64_t)offset);
        return;
    }
    assign(frame, target, distance);
    if (target == X86_RBP && source == X86_RSP && !offset && distance == frame->saved[SAVED_RBP])
        frame->fp = distance;
    /* An aligned frame can have a frame pointer of its own. */
    bool swaps_base =
        (target == X86_RBP && source == X86_RSP) || (target == X86_RSP && source == X86_RBP);
    if (swaps_base && !offset && kept.distance && !kept.is_relative && kept.number == source)
        frame->in_memory = (struct frame_copy){kept.distance, kept.offset, target};
}

/* Some assembly aligns its frame by subtracting a register, and adds the same when it is done. */
static void move_sp_by_register(struct code_frame *frame, unsigned number, bool is_down)
{
    struct code_frame before = *frame;
    overwrite(frame, 1 << X86_RSP);
    if (is_down && !frame_is_known(frame) && number != X86_RSP)
        frame->in_register = (struct frame_copy){before.sp, 0, number, true};
    if (!is_down && before.in_register.is_relative && before.in_register.number == number)
        set_sp(frame, before.in_register.distance);
}

static void push(struct code_frame *frame, unsigned source)
{
    if (frame->return_register == source + 1) {
        set_sp(frame, FRAME_AT_ENTRY);
        return;
    }
    move_sp(frame, 8);
    if (source != X86_RSP)
        store(frame, source, X86_RSP, 0);
}

static void pop(struct code_frame *frame, unsigned target)
{
    bool is_return_address = frame->sp == FRAME_AT_ENTRY;
    if (target != X86_NO_REGISTER)
        load(frame, target, X86_RSP, 0);
    if (target != X86_RSP)
        move_sp(frame, -8);
    /* vfork does this, since its child overwrites the stack. */
    if (is_return_address && target != X86_NO_REGISTER && target != X86_RSP)
        frame->return_register = target + 1;
}

void frame_apply(struct code_frame *frame, const struct x86_instruction *in)
{
    switch ((enum x86_action)in->action) {
    case X86_PUSH:
        push(frame, in->reg);
        break;
    case X86_POP:
        pop(frame, in->reg);
        break;
    case X86_LEAVE:
        copy_register(frame, X86_RSP, X86_RBP, 0);
        pop(frame, X86_RBP);
        break;
    case X86_COPY:
        copy_register(frame, in->reg, in->base, in->offset);
        break;
    case X86_LOAD:
        load(frame, in->reg, in->base, in->offset);
        break;
    case X86_STORE:
        store(frame, in->reg, in->base, in->offset);
        break;
    case X86_ADD_TO_SP:
    case X86_SUBTRACT_FROM_SP:
        move_sp_by_register(frame, in->reg, in->action == X86_SUBTRACT_FROM_SP);
        break;
    case X86_OTHER:
        overwrite(frame, in->flow == X86_CALLS ? CALLER_SAVED : in->written);
        break;
    }
}

bool frame_is_restored(const struct code_frame *frame)
{
    return !(frame->changed & ~(CALLER_SAVED | 1U << X86_RSP));
}

bool frame_is_known(const struct code_frame *frame)
{
    return frame->sp || frame->fp || frame->in_register.distance || frame->in_memory.distance ||
           frame->return_register;
}

static bool same_copy(const struct frame_copy *a, const struct frame_copy *b)
{
    return a->distance == b->distance && a->offset == b->offset && a->number == b->number &&
           a->is_relative == b->is_relative;
}

bool frame_agrees(const struct code_frame *a, const struct code_frame *b)
{
    if (a->fp && a->fp == b->fp)
        return true;
    if (a->sp || b->sp)
        return a->sp == b->sp;
    return a->fp == b->fp && a->return_register == b->return_register &&
           same_copy(&a->in_memory, &b->in_memory) &&
           (a->in_memory.distance || same_copy(&a->in_register, &b->in_register));
}

static struct rule_step draft_expression(struct rule_draft *draft, const struct rule_op *ops,
                                         size_t count)
{
    struct rule_step step = {
        .how = RULE_IS_EXPRESSION, .op_count = count, .value = (int32_t)draft->op_count};
    memcpy(draft->ops + draft->op_count, ops, count * sizeof(*ops));
    draft->op_count += count;
    return step;
}

static void draft_cfa(const struct code_frame *frame, struct rule_draft *draft)
{
    if (frame->fp || frame->sp || frame->return_register) {
        rule_draft_begin(draft, RULE_STEPS, frame->fp ? ARCH_FP : ARCH_SP, frame->fp ?: frame->sp);
        return;
    }
    const struct frame_copy *copy =
        frame->in_memory.distance ? &frame->in_memory : &frame->in_register;
    struct rule_op ops[5] = {{DW_OP_bregx, x86_dwarf_numbers[copy->number], copy->offset}};
    size_t count = 1;
    if (copy == &frame->in_memory)
        ops[count++].atom = DW_OP_deref;
    if (copy->is_relative) {
        ops[count++] = (struct rule_op){DW_OP_bregx, ARCH_SP};
        ops[count++].atom = DW_OP_plus;
    }
    ops[count++] = (struct rule_op){DW_OP_plus_uconst, 0, copy->distance};
    rule_draft_begin(draft, RULE_STEPS, 0, 0);
    draft->cfa = draft_expression(draft, ops, count);
}

void frame_draft_rule(const struct code_frame *frame, struct rule_draft *draft)
{
    if (!frame_is_known(frame))
        return;
    draft_cfa(frame, draft);
    if (frame->return_register)
        draft->steps[draft->step_count++] = (struct rule_step){
            ARCH_RETURN, RULE_IS_REGISTER, x86_dwarf_numbers[frame->return_register - 1]};
    else
        rule_draft_save(draft, ARCH_RETURN, -8);
    for (size_t i = 0; i < FRAME_PRESERVED; i++) {
        unsigned number = x86_dwarf_numbers[preserved[i]];
        /* What lies below the stack pointer is not in a sample. */
        if (frame->saved[i] && (!frame->sp || frame->fp || frame->saved[i] <= frame->sp)) {
            rule_draft_save(draft, number, -frame->saved[i]);
        } else if (frame->changed & 1U << preserved[i]) {
            /* A caller that needs the register then cuts the stack, rather than misleads. */
            struct rule_step zero = draft_expression(draft, &(struct rule_op){DW_OP_constu}, 1);
            zero.target = number;
            draft->steps[draft->step_count++] = zero;
        }
    }
}
