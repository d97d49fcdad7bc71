/* Where an x86-64 instruction leads and what it does to the stack, from Zydis's decoding of it. */
#pragma once

#include "base/cursor.h"

/* The general registers as instructions number them. */
enum {
    X86_RAX,
    X86_RCX,
    X86_RDX,
    X86_RBX,
    X86_RSP,
    X86_RBP,
    X86_R12 = 12,
    X86_R13,
    X86_NO_REGISTER = 16
};
extern const uint8_t x86_dwarf_numbers[X86_NO_REGISTER];

enum x86_flow {
    X86_GOES_ON,
    X86_BRANCHES, /* by `distance`, or goes on; those below need not go on */
    X86_JUMPS,    /* by `distance` */
    X86_JUMPS_INDIRECTLY,
    X86_CALLS, /* by `distance`, unless it `is_indirect` */
    X86_RETURNS,
    X86_STOPS,
};

/* All of these move 64 bits. */
enum x86_action {
    X86_OTHER, /* it changes the registers in `written` */
    X86_PUSH,  /* `reg`, which may be none */
    X86_POP,   /* likewise */
    X86_LEAVE,
    X86_COPY,  /* reg = base + offset */
    X86_LOAD,  /* reg = [base + offset] */
    X86_STORE, /* [base + offset] = reg */
    X86_ADD_TO_SP,
    X86_SUBTRACT_FROM_SP, /* in both, `reg` */
};

/* What a branch asks of a result that was just tested. */
enum x86_condition { X86_IF_OTHER, X86_IF_ZERO, X86_IF_NOT_ZERO, X86_IF_NEGATIVE };

struct x86_instruction {
    int32_t distance; /* from its end */
    int32_t offset;
    uint16_t written; /* a bit for each general register; none for a call or a return */
    uint8_t length;
    uint8_t flow, action, condition; /* of the enums above */
    uint8_t reg, base;
    bool is_indirect, is_nop, is_syscall;
    bool is_zeros; /* it is an addition, but far more likely data or padding */
};

/* Steps over one instruction. False if it is none, or is one that programs do not have. */
bool x86_decode(struct cursor *code, struct x86_instruction *instruction);
