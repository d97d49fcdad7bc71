/* Just enough of x86-64's encoding to step over instructions and see what they do to the stack. */
#pragma once

#include "base/cursor.h"

/* The general registers as instructions number them. */
enum { X86_RAX, X86_RCX, X86_RDX, X86_RBX, X86_RSP, X86_RBP, X86_RSI, X86_RDI, X86_R11 = 11 };

struct x86_instruction {
    unsigned opcode;           /* with 0x100 for the 0F map, 0x200 for 0F 38 and 0x300 for 0F 3A */
    bool is_wide, is_vector;   /* REX.W; VEX or EVEX */
    bool has_modrm, is_direct; /* `rm` is a register, and not the base of an address */
    unsigned reg, rm; /* as the encoding numbers them; `rm` is also an opcode's own register */
    bool has_index, has_rex;
    unsigned extra; /* the third register of a VEX instruction */
    bool has_f3;    /* as a prefix, or its equivalent in VEX */
    int64_t displacement, immediate;
};

/* Steps over one instruction; false if it is not one that we know. */
bool x86_decode(struct cursor *code, struct x86_instruction *instruction);

enum x86_flow {
    X86_GOES_ON,
    X86_BRANCHES, /* by `immediate`, or goes on; those below need not go on */
    X86_JUMPS,    /* by `immediate` */
    X86_JUMPS_INDIRECTLY,
    X86_CALLS,
    X86_RETURNS,
    X86_STOPS,
};
enum x86_flow x86_flow(const struct x86_instruction *in);

/* A bit for each general register that it may write, but for the stack pointer's implicit moves. */
unsigned x86_written(const struct x86_instruction *in);
bool x86_is_nop(const struct x86_instruction *in);
