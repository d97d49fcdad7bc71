/* Where the part of a thread's stack that is in use ends. For the kernel and for inspectors. */
#pragma once

#include "bpf/walk.bpf.h"

/* A stack pointer further below the start of the first thread's stack is on some other. */
enum { LARGEST_FIRST_STACK = 64 << 20 };

/* Go keeps the running goroutine in a register, and that begins with its stack's bounds. */
SHARED_INLINE uint64_t top_of_goroutine(const struct walk *walk)
{
    uint64_t bounds[2], goroutine = GOROUTINE(&walk->registers), sp = walk->registers.sp;
    if ((goroutine ^ sp) >> 36 || !memory_read(&walk->memory, bounds, sizeof(bounds), goroutine))
        return 0;
    uint64_t size = bounds[1] - bounds[0];
    bool is_stack = size >= 2048 && !(size & (size - 1)) && !(bounds[0] % 2048);
    return is_stack && sp - bounds[0] < size ? bounds[1] : 0;
}

/* 0 if it is unknown, as it is for a fiber. The first thread's stops short of the environment. */
SHARED_INLINE uint64_t stack_find_top(const struct walk *walk, uint64_t start_stack)
{
    uint64_t sp = walk->registers.sp;
    if (start_stack - sp < LARGEST_FIRST_STACK)
        return start_stack;
    uint64_t top = top_of_goroutine(walk);
    /* A C library puts a new thread's own data at the top of its stack. */
    if (!top && !walk->is_leader && walk->thread_pointer - sp <= CAPTURE_LARGEST_STACK)
        top = walk->thread_pointer;
    return top;
}

/* In a goroutine: where its stack ends, and where it was left. */
enum { GOROUTINE_TOP = 8, GOROUTINE_SP = 56, GOROUTINE_PC = 64 };

/*
 * Go runs C, and parts of its runtime, on the thread's own stack. The goroutine that it has left
 * for that is found by way of the thread's state, where its place differs between versions.
 */
SHARED_INLINE uint64_t find_left_goroutine(const struct walk *walk)
{
    enum { THREAD_IN_GOROUTINE = 48, FIRST_PLACE = 184, LAST_PLACE = 192 };
    uint64_t own = GOROUTINE_OF_THREAD(walk);
    uint64_t thread =
        own >> 16 && !(own >> 48) ? memory_u64(&walk->memory, own + THREAD_IN_GOROUTINE) : 0;
    if (!(thread >> 16) || thread >> 48 || memory_u64(&walk->memory, thread) != own)
        return 0;
    for (uint64_t place = FIRST_PLACE; place <= LAST_PLACE; place += 8) {
        uint64_t goroutine = memory_u64(&walk->memory, thread + place);
        if (goroutine && memory_u64(&walk->memory, goroutine + THREAD_IN_GOROUTINE) == thread)
            return goroutine;
    }
    return 0;
}
