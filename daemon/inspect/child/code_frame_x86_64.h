/* What is known of a function's frame before one instruction, and how instructions change that. */
#pragma once

#include "inspect/child/decode_x86_64.h"
#include "inspect/child/rule_draft.h"

enum { FRAME_PRESERVED = 6, FRAME_AT_ENTRY = 8 };

/* A stack address that was set aside, so that the stack pointer can be aligned and restored. */
struct frame_copy {
    int32_t distance;
    int32_t offset;   /* if it is in memory, from the register */
    uint8_t number;   /* of the register */
    bool is_relative; /* it is not the address, but what to add to the stack pointer for it */
};

/* Distances are below the CFA, and 0 where unknown or not saved. */
struct code_frame {
    int32_t sp, fp;
    int32_t saved[FRAME_PRESERVED];
    struct frame_copy in_register, in_memory;
    uint16_t changed;        /* registers that no longer have the caller's value, a bit for each */
    uint8_t return_register; /* + 1, while the return address has been popped into it */
};

void frame_apply(struct code_frame *frame, const struct x86_instruction *in);
/* Whether all registers that a function must preserve have the caller's values. */
bool frame_is_restored(const struct code_frame *frame);
bool frame_is_known(const struct code_frame *frame);
/* Whether two paths to one instruction find the same CFA there. */
bool frame_agrees(const struct code_frame *a, const struct code_frame *b);
/* Leaves `draft` alone if the frame is not known. */
void frame_draft_rule(const struct code_frame *frame, struct rule_draft *draft);
