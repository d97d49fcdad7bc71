/* Finds the sampled thread's own state among CPython's, and copies its chain of frames. */
#pragma once

#include "bpf/walk.bpf.h"
#include "runtime/python/fingerprint.h"

enum { PYTHON_BEGIN, PYTHON_SEARCH, PYTHON_FRAMES };

struct python_walk {
    uint64_t interpreter, thread; /* the next to look at */
    uint64_t threads_seen;
    uint64_t call, frame;
} __attribute__((may_alias));

#define PYTHON_WALK(walk) ((struct python_walk *)(walk)->state)

SHARED_INLINE bool python_is_collecting(struct walk *walk, uint64_t thread,
                                        const struct block *state)
{
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    const struct memory *memory = &walk->memory;
    uint64_t interpreter = block_u64(state, layout->thread_interpreter);
    if (memory_u32(memory, interpreter + layout->interpreter_collecting) != 1 ||
        (layout->interpreter_young &&
         memory_u64(memory, interpreter + layout->interpreter_young_pointer) !=
             interpreter + layout->interpreter_young))
        return false;
    /* Other threads may be in native code meanwhile. */
    if (layout->runtime_active_thread)
        return memory_u64(memory, walk->place.root + layout->runtime_active_thread) == thread;
    return block_u32(state, layout->thread_active_offset) & layout->thread_active_mask;
}

/* Reads a thread's state into the first block. Returns whether it is ours, and runs some code. */
SHARED_FUNCTION int python_try_thread(struct walk *walk, uint64_t thread)
{
    if (!walk)
        return false;
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    struct python_walk *own = PYTHON_WALK(walk);
    struct block *state = &walk->blocks[0];
    if (!block_read(&walk->memory, state, layout->thread_id + sizeof(uint64_t), thread))
        return false;
    uint64_t id = block_u64(state, layout->thread_id);
    if (!walk_is_own_thread(walk, id) &&
        !(walk_may_be_main_thread(walk) &&
          id == memory_u64(&walk->memory, walk->place.root + layout->runtime_main_thread)))
        return false;
    own->frame = own->call = block_u64(state, layout->thread_frame);
    if (layout->call_previous)
        own->frame = memory_u64(&walk->memory, own->call + layout->call_frame);
    return own->frame != 0;
}

SHARED_INLINE int python_take_thread(struct walk *walk, uint64_t thread)
{
    walk->hint = thread;
    walk->phase = PYTHON_FRAMES;
    if (python_is_collecting(walk, thread, &walk->blocks[0]))
        walk_add(walk, (struct app_frame){.kind = APP_COLLECTING});
    return WALK_GOES_ON;
}

SHARED_INLINE int python_begin(struct walk *walk)
{
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    const struct block *state = &walk->blocks[0];
    if (python_try_thread(walk, walk->hint)) {
        /* A state that has been freed may look the same, but is in no list. */
        uint64_t previous = block_u64(state, layout->thread_previous);
        uint64_t link =
            previous ? previous + layout->thread_next
                     : block_u64(state, layout->thread_interpreter) + layout->interpreter_threads;
        if (memory_u64(&walk->memory, link) == walk->hint)
            return python_take_thread(walk, walk->hint);
    }
    PYTHON_WALK(walk)->interpreter =
        memory_u64(&walk->memory, walk->place.root + layout->runtime_interpreters);
    walk->phase = PYTHON_SEARCH;
    return WALK_GOES_ON;
}

SHARED_INLINE int python_search(struct walk *walk)
{
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    struct python_walk *own = PYTHON_WALK(walk);
    if (++own->threads_seen > WALK_MAX_THREADS)
        return WALK_FAILED;
    if (own->thread) {
        if (python_try_thread(walk, own->thread))
            return python_take_thread(walk, own->thread);
        own->thread = block_u64(&walk->blocks[0], layout->thread_next);
        return WALK_GOES_ON;
    }
    if (!own->interpreter)
        return WALK_ENDED;
    own->thread = memory_u64(&walk->memory, own->interpreter + layout->interpreter_threads);
    own->interpreter = memory_u64(&walk->memory, own->interpreter + layout->interpreter_next);
    return WALK_GOES_ON;
}

/* Adds the frame in the first block, unless Python's own backtrace would leave it out. */
SHARED_FUNCTION int python_add_frame(struct walk *walk)
{
    if (!walk)
        return false;
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    const struct block *frame = &walk->blocks[0];
    struct block *code = &walk->blocks[1];
    uint64_t address = block_u64(frame, layout->frame_code) & ~UINT64_C(3); /* 3.14 tags it */
    if (!block_read(&walk->memory, code, layout->code_basic_size, address))
        return false;

    /* In bytes. An instruction has two, by which only 3.9 does not count. */
    int64_t position = (int32_t)block_u32(frame, layout->frame_position);
    position *= layout->minor == 9 ? 1 : 2;
    if (layout->frame_owner) {
        uint64_t bytecode = address + layout->code_basic_size;
        uint64_t copy = layout->code_copies ? block_u32(frame, layout->frame_copy_index) : 0;
        if (copy)
            bytecode = memory_u64(&walk->memory, block_u64(code, layout->code_copies) +
                                                     layout->copies_entries + 8 * copy);
        position = (int64_t)(block_u64(frame, layout->frame_position) - bytecode);
        if (position < 2 * (int64_t)block_u32(code, layout->code_first_traceable) &&
            block_u8(frame, layout->frame_owner) != layout->owner_generator)
            return true;
    }
    walk_add(walk, (struct app_frame){.code = address,
                                      .details = {block_u64(code, layout->code_name),
                                                  block_u64(code, layout->code_file)},
                                      .fingerprint = walk_recall(walk, address),
                                      .position = position < 0 ? 0 : position});
    return true;
}

/* For the frame that has just been added, whose code is in the second block. */
SHARED_FUNCTION int python_add_fingerprint(struct walk *walk)
{
    if (!walk || !walk->added || walk->frames[0].fingerprint)
        return true;
    struct app_frame *frame = &walk->frames[0];
    frame->fingerprint = fingerprint_best(python_fingerprint(
        &walk->memory, PYTHON_LAYOUT(&walk->place), &walk->blocks[1], frame->code));
    walk_remember(walk, frame->code, frame->fingerprint);
    return true;
}

SHARED_INLINE int python_take_frame(struct walk *walk)
{
    const struct python_layout *layout = PYTHON_LAYOUT(&walk->place);
    struct python_walk *own = PYTHON_WALK(walk);
    struct block *frame = &walk->blocks[0];
    uint64_t address = own->frame;
    if (!block_read(&walk->memory, frame, layout->frame_size, address))
        return WALK_FAILED;
    own->frame = block_u64(frame, layout->frame_previous);

    if (layout->owner_native && block_u8(frame, layout->frame_owner) >= layout->owner_native) {
        walk_end_run(walk, address);
    } else if (!python_add_frame(walk) || !python_add_fingerprint(walk)) {
        return WALK_FAILED;
    } else if (!layout->frame_owner) {
        walk_end_run(walk, 0);
    } else if (layout->frame_is_entry && block_u8(frame, layout->frame_is_entry)) {
        walk_end_run(walk, own->call);
        own->call = memory_u64(&walk->memory, own->call + layout->call_previous);
        /* For a moment, a run that begins is linked to no caller. */
        if (own->frame != memory_u64(&walk->memory, own->call + layout->call_frame))
            return WALK_FAILED;
    }
    return own->frame ? WALK_GOES_ON : WALK_ENDED;
}

SHARED_FUNCTION int python_step(struct walk *walk)
{
    if (!walk)
        return WALK_FAILED;
    return walk->phase == PYTHON_BEGIN    ? python_begin(walk)
           : walk->phase == PYTHON_SEARCH ? python_search(walk)
                                          : python_take_frame(walk);
}
