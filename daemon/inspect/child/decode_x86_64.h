/* Just enough of x86-64's encoding to step over instructions and see what they do to the stack. */
#pragma once

#include "base/cursor.h"

struct x86_instruction {
    unsigned opcode;           /* with 0x100 for the 0F map, 0x200 for 0F 38 and 0x300 for 0F 3A */
    bool is_wide, is_vector;   /* REX.W; VEX or EVEX */
    bool has_modrm, is_direct; /* `rm` is a register, and not the base of an address */
    unsigned reg, rm; /* as the encoding numbers them; `rm` is also an opcode's own register */
    bool has_index;
    int64_t displacement, immediate;
};

/* Steps over one instruction; false if it is not one that we know. */
bool x86_decode(struct cursor *code, struct x86_instruction *instruction);
