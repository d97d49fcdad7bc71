#pragma once

#include <elf.h>
#include <stdint.h>

enum {
    ARCH_MACHINE = EM_AARCH64,
    ARCH_RESULT = 0, /* of a system call */
    ARCH_FP = 29,
    ARCH_SP = 31,
    ARCH_PC = 32,
    ARCH_RETURN = 30, /* the column that usually holds the return address */
    ARCH_REGISTERS = 33,
    /* The saved frame pointer and return address can be anywhere in the frame. */
    ARCH_FRAME_RECORD_GIVES_SP = 0,
};

/* x0-x30, sp, pc */
#define ARCH_PERF_REGISTERS ((UINT64_C(1) << 33) - 1)

static inline unsigned arch_register_of_perf(unsigned index)
{
    return index;
}

/* Pointer authentication keeps a signature above the 48 address bits. */
static inline uint64_t arch_code_address(uint64_t return_address)
{
    return return_address & ((UINT64_C(1) << 48) - 1);
}
