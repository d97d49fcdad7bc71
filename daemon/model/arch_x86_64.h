#pragma once

#include <elf.h>
#include <stdint.h>

enum {
    ARCH_MACHINE = EM_X86_64,
    ARCH_RESULT = 0, /* of a system call */
    ARCH_FP = 6,
    ARCH_SP = 7,
    ARCH_PC = 16,
    ARCH_RETURN = 16, /* the column that usually holds the return address */
    ARCH_REGISTERS = 17,
    /* The saved frame pointer and return address are the top of the frame. */
    ARCH_FRAME_RECORD_GIVES_SP = 1,
};

/* ax bx cx dx si di bp sp ip, r8-r15 */
#define ARCH_PERF_REGISTERS UINT64_C(0xff01ff)

static inline unsigned arch_register_of_perf(unsigned index)
{
    static const uint8_t numbers[ARCH_REGISTERS] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                    8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[index];
}

static inline uint64_t arch_code_address(uint64_t return_address)
{
    return return_address;
}
