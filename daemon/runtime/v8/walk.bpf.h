/*
 * Follows the frame pointers, and gives each closure that it meets: `details[1]` is its address,
 * `code` what it shares, and `position` changes when its bytecode gets a table of positions.
 * `details[0]` marks one that is in no frame. The daemon finds the frames themselves in the copy of
 * the stack, so a false one here does no harm.
 */
#pragma once

#include "bpf/walk.bpf.h"
#include "runtime/v8/fingerprint.h"

enum { V8_LARGEST_FRAME = 1 << 20, V8_FRAME_BELOW = -V8_BYTECODE, V8_FRAME_BYTES = 64 };

SHARED_INLINE uint64_t v8_slot(const struct block *frame, int offset)
{
    return block_u64(frame, V8_FRAME_BELOW + offset);
}

SHARED_INLINE void v8_add_closure(struct walk *walk, uint64_t closure, uint64_t bytecode,
                                  bool is_guess)
{
    const struct v8_layout *layout = V8_LAYOUT(&walk->place);
    uint64_t shared = memory_u64(&walk->memory, closure - 1 + layout->function_shared);
    uint64_t fingerprint =
        walk_recall(walk, shared)
            ?: walk_remember(walk, shared, v8_fingerprint(&walk->memory, layout, shared));
    if (!fingerprint)
        return;
    uint32_t positions = V8_IS_OBJECT(bytecode)
                             ? memory_u32(&walk->memory, bytecode - 1 + layout->bytecode_positions)
                             : 0;
    walk_add(walk,
             (struct app_frame){shared, {is_guess, closure}, fingerprint, positions, APP_CLOSURE});
}

enum { V8_BELOW, V8_FP, V8_LINKS, V8_SEARCHED }; /* in the walk's state */
enum { V8_GUESSES = 3, V8_SURE_LINKS = 12, V8_MOST_SEARCHED = 4096 };

/* Native code may use the frame pointer for something else. It has then saved it on the stack. */
SHARED_INLINE int v8_search(struct walk *walk)
{
    uint64_t *state = walk->state;
    bool is_at_start = state[V8_LINKS] > 2 && !state[V8_FP]; /* of a thread */
    if (is_at_start || state[V8_LINKS] >= V8_SURE_LINKS || state[V8_SEARCHED] >= V8_MOST_SEARCHED)
        return WALK_ENDED;
    state[V8_LINKS] = 0;
    state[V8_BELOW] = walk->registers.sp + state[V8_SEARCHED];
    state[V8_FP] = memory_u64(&walk->memory, state[V8_BELOW]);
    state[V8_SEARCHED] += 8;
    return WALK_GOES_ON;
}

/* A function is given its closure in a register, and leaves it just below the stack. */
SHARED_INLINE uint64_t v8_guess_closure(struct walk *walk, uint32_t guess)
{
    return guess ? memory_u64(&walk->memory, walk->registers.sp + V8_FUNCTION - 8 * (guess - 1))
                 : FIRST_ARGUMENT(&walk->registers);
}

SHARED_FUNCTION int v8_step(struct walk *walk)
{
    if (!walk)
        return WALK_FAILED;
    uint64_t *state = walk->state, closure, bytecode = 0;
    bool is_guess = walk->phase < V8_GUESSES;
    if (is_guess) {
        closure = v8_guess_closure(walk, walk->phase++);
        state[V8_BELOW] = walk->registers.sp - 8;
        state[V8_FP] = FRAME_POINTER(&walk->registers);
    } else {
        uint64_t fp = state[V8_FP];
        struct block *frame = &walk->blocks[0];
        if (fp <= state[V8_BELOW] || fp - state[V8_BELOW] > V8_LARGEST_FRAME ||
            !block_read(&walk->memory, frame, V8_FRAME_BYTES, fp - V8_FRAME_BELOW))
            return v8_search(walk);
        state[V8_BELOW] = fp;
        state[V8_FP] = v8_slot(frame, 0);
        state[V8_LINKS]++;

        uint64_t marker = v8_slot(frame, V8_MARKER);
        bool is_builtin = marker == 2 * V8_LAYOUT(&walk->place)->frame_builtin_exit;
        closure = is_builtin             ? v8_slot(frame, V8_CALLED_BUILTIN)
                  : V8_IS_OBJECT(marker) ? v8_slot(frame, V8_FUNCTION)
                                         : 0;
        bytecode = is_builtin ? 0 : v8_slot(frame, V8_BYTECODE);
    }
    if (V8_IS_OBJECT(closure))
        v8_add_closure(walk, closure, bytecode, is_guess);
    return WALK_GOES_ON;
}
