/* Copying the part of a thread's stack that is in use. */
#pragma once

#include "bpf/output.bpf.h"
#include "bpf/stack_bounds.h"

/* Copies all that fits in the piece or, once that has failed, one page. For bpf_loop. */
static long stack_copy_step(uint32_t index, void *argument)
{
    (void)index;
    const struct output *output = argument;
    struct scratch *scratch = output->scratch;
    struct capture_piece *piece = &scratch->piece;
    uint64_t from = scratch->from;
    uint8_t *to = from < scratch->top ? output_reserve(output, PAGE) : NULL;
    if (!to)
        return 1;
    bool is_by_page = piece->flags & (CAPTURE_HAS_HOLES | CAPTURE_TOP_IS_GUESSED);
    uint64_t size = is_by_page ? PAGE - from % PAGE : CAPTURE_PIECE_BYTES - piece->size;
    size = size < scratch->top - from ? size : scratch->top - from;
    KEEP_BOUNDS(size);
    if (size > CAPTURE_PIECE_BYTES)
        return 1;
    /* A large frame can have pages that were never touched. They are copied as zeros. */
    if (bpf_probe_read_user(to, size, (void *)from)) {
        if (piece->flags & CAPTURE_TOP_IS_GUESSED && from >= scratch->walk.registers.sp) {
            piece->stack_cut = CUT_NONE;
            return 1;
        }
        piece->flags |= CAPTURE_HAS_HOLES;
        if (!is_by_page)
            return 0;
    }
    piece->size += size;
    scratch->from += size;
    return 0;
}

static __always_inline void stack_copy(struct output *output, uint64_t size)
{
    struct scratch *scratch = output->scratch;
    scratch->piece.stack_base = scratch->from = scratch->walk.registers.sp - RED_ZONE;
    scratch->top = scratch->walk.registers.sp + size;
    bpf_loop(CAPTURE_LARGEST_STACK / PAGE + 4, stack_copy_step, output, 0);
}

/*
 * Ruby sets aside a megabyte near the top of each thread's stack, and touches little of it. The few
 * frames above that are within reach this way.
 */
static __always_inline void stack_copy_top(const struct output *output)
{
    struct scratch *scratch = output->scratch;
    const struct walk *walk = &scratch->walk;
    uint64_t base = walk->thread_pointer - CAPTURE_TOP_BYTES;
    if (walk->is_leader || base - scratch->from > LARGEST_FIRST_STACK)
        return;
    uint8_t *to = output_reserve(output, CAPTURE_TOP_BYTES);
    if (!to)
        return;
    /* The lower page may never have been touched. */
    uint64_t lower = PAGE - base % PAGE;
    KEEP_BOUNDS(lower);
    if (lower > PAGE)
        return;
    bpf_probe_read_user(to, lower, (void *)base);
    bpf_probe_read_user(to + lower, CAPTURE_TOP_BYTES - lower, (void *)(base + lower));
    scratch->piece.top_base = base;
    scratch->piece.top_size = CAPTURE_TOP_BYTES;
    scratch->piece.size += CAPTURE_TOP_BYTES;
}

/* Adds at most so many bytes of its stack. Returns how many, or 0 if there is no such goroutine. */
static __always_inline uint64_t stack_copy_left_goroutine(struct output *output, uint64_t most)
{
    struct scratch *scratch = output->scratch;
    struct capture_piece *piece = &scratch->piece;
    uint64_t goroutine = find_left_goroutine(&scratch->walk);
    if (!goroutine)
        return 0;
    uint64_t sp = memory_u64(NULL, goroutine + GOROUTINE_SP),
             top = memory_u64(NULL, goroutine + GOROUTINE_TOP);
    if (!sp || sp >= top)
        return 0;
    uint8_t flags = piece->flags;
    piece->flags = 0;
    scratch->from = piece->top_base = sp;
    scratch->top = top - sp < most ? top : sp + most;
    bpf_loop(CAPTURE_LARGEST_STACK / PAGE + 4, stack_copy_step, output, 0);
    piece->flags |= flags | (scratch->from < top ? CAPTURE_RESUME_IS_FULL : 0);
    piece->resume_pc = memory_u64(NULL, goroutine + GOROUTINE_PC);
    return piece->top_size = scratch->from - sp;
}
