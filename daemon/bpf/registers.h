/* The registers as perf has them, which is part of the kernel's stable interface. */
#pragma once

#include <stdint.h>

#if defined(TARGET_X86_64) || (!defined(__bpf__) && defined(__x86_64__))
#define REGISTERS_OF_X86_64
struct registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    uint64_t pc, cs, flags, sp, ss;
};
#define REGISTERS_ARE_USERS(registers) ((registers)->cs & 3)
#define FRAME_POINTER(registers) ((registers)->bp)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define SECOND_ARGUMENT(registers) ((registers)->si)
#define THIRD_ARGUMENT(registers) ((registers)->dx)
#define RESULT(registers) ((registers)->ax)
#define REGISTERS_ARE_64_BIT(registers) ((uint16_t)(registers)->cs != 0x23)
/* Their places in that, in the order of their numbers in DWARF. */
#define REGISTER_PLACE(number) \
    ((const uint8_t[]){10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16}[number])
#define GOROUTINE(registers) ((registers)->r14)
/* The same as the thread has it, also while C uses that register. */
#define GOROUTINE_OF_THREAD(walk) \
    ((walk)->thread_pointer ? memory_u64(&(walk)->memory, (walk)->thread_pointer - 8) : 0)
enum { RED_ZONE = 128 }; /* below the stack pointer, which a function may use without moving it */
#else
struct registers {
    uint64_t x[31], sp, pc, pstate;
};
#define REGISTERS_ARE_USERS(registers) (!((registers)->pstate & 0xf))
#define FRAME_POINTER(registers) ((registers)->x[29])
#define FIRST_ARGUMENT(registers) ((registers)->x[0])
#define SECOND_ARGUMENT(registers) ((registers)->x[1])
#define THIRD_ARGUMENT(registers) ((registers)->x[2])
#define RESULT(registers) ((registers)->x[0])
#define REGISTER_PLACE(number) (number)
#define REGISTERS_ARE_64_BIT(registers) (!((registers)->pstate & 0x10))
#define GOROUTINE(registers) ((registers)->x[28])
#define GOROUTINE_OF_THREAD(walk)                                                      \
    ((walk)->thread_pointer ? memory_u64(&(walk)->memory, (walk)->thread_pointer + 16) \
                            : GOROUTINE(&(walk)->registers))
enum { RED_ZONE = 0 };
#endif
