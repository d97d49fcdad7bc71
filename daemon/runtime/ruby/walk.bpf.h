/* Finds the sampled thread among Ruby's, and copies the frames of the fiber that it runs. */
#pragma once

#include "bpf/walk.bpf.h"
#include "runtime/ruby/fingerprint.h"

enum { RUBY_BEGIN, RUBY_SEARCH, RUBY_FRAMES, RUBY_METHOD };

struct ruby_walk {
    uint64_t vm;
    union {
        struct {
            uint64_t ractor_link, thread_link, threads_seen;
        };
        struct {
            uint64_t frame, end;
            uint64_t environment; /* the next to look in for the frame's method */
        };
    };
    uint32_t flags;      /* of the frame */
    bool follows_native; /* the frame before it was of a native method */
    bool is_hidden;      /* by its rescue clause */
} __attribute__((may_alias));

#define RUBY_WALK(walk) ((struct ruby_walk *)(walk)->state)

/* Begins on the thread's frames, if it is ours. */
SHARED_FUNCTION int ruby_try_thread(struct walk *walk, uint64_t thread)
{
    if (!walk)
        return false;
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    const struct memory *memory = &walk->memory;
    struct ruby_walk *own = RUBY_WALK(walk);
    uint64_t native =
        layout->thread_native ? memory_u64(memory, thread + layout->thread_native) : thread;
    if (!native || !(walk_is_own_thread(walk, memory_u64(memory, native + layout->thread_id)) ||
                     (walk_may_be_main_thread(walk) &&
                      thread == memory_u64(memory, own->vm + layout->vm_main_thread))))
        return false;
    struct block *context = &walk->blocks[0];
    uint64_t address = memory_u64(memory, thread + layout->thread_context);
    if (!block_read(memory, context, layout->context_frame + sizeof(uint64_t), address))
        return false;
    own->frame = block_u64(context, layout->context_frame);
    own->end = block_u64(context, layout->context_stack) +
               8 * block_u64(context, layout->context_stack_words);
    walk->hint = thread;
    walk->phase = RUBY_FRAMES;

    /* Other threads may be in native code meanwhile. */
    if (layout->flag_collecting &&
        memory_u32(memory, memory_u64(memory, own->vm + layout->vm_heap) + layout->heap_flags) &
            layout->flag_collecting &&
        address == memory_u64(memory, memory_u64(memory, thread + layout->thread_ractor) +
                                          layout->ractor_running))
        walk_add(walk, (struct app_frame){.kind = APP_COLLECTING});
    return true;
}

SHARED_INLINE int ruby_begin(struct walk *walk)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    const struct memory *memory = &walk->memory;
    struct ruby_walk *own = RUBY_WALK(walk);
    if (!(own->vm = memory_u64(memory, walk->place.root)))
        return WALK_ENDED;
    /* A thread that has been freed may look the same, but is in no list. */
    uint64_t link = walk->hint + layout->thread_link;
    if (walk->hint && memory_u64(memory, memory_u64(memory, link + 8)) == link &&
        ruby_try_thread(walk, walk->hint))
        return WALK_GOES_ON;
    own->ractor_link = own->vm + layout->vm_ractors;
    walk->phase = RUBY_SEARCH;
    return WALK_GOES_ON;
}

SHARED_INLINE int ruby_search(struct walk *walk)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    struct ruby_walk *own = RUBY_WALK(walk);
    if (++own->threads_seen > WALK_MAX_THREADS)
        return WALK_FAILED;
    uint64_t threads = own->ractor_link - layout->ractor_link + layout->ractor_threads;
    if (own->thread_link)
        own->thread_link = memory_u64(&walk->memory, own->thread_link);
    if (own->thread_link && own->thread_link != threads) {
        ruby_try_thread(walk, own->thread_link - layout->thread_link);
        return WALK_GOES_ON;
    }
    own->ractor_link = memory_u64(&walk->memory, own->ractor_link);
    own->thread_link = own->ractor_link - layout->ractor_link + layout->ractor_threads;
    return !own->ractor_link || own->ractor_link == own->vm + layout->vm_ractors ? WALK_ENDED
                                                                                 : WALK_GOES_ON;
}

SHARED_INLINE bool ruby_read_environment(const struct walk *walk, uint64_t address,
                                         struct ruby_environment *environment)
{
    return memory_read(&walk->memory, environment, sizeof(*environment),
                       address - offsetof(struct ruby_environment, flags));
}

/* The method entry that is in that word of an environment, or 0. */
SHARED_INLINE uint64_t ruby_method_in(const struct walk *walk, uint64_t word)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    uint64_t kind = word ? memory_u64(&walk->memory, word) & layout->memo_mask : 0;
    if (kind == layout->memo_variables) {
        word = memory_u64(&walk->memory, word + layout->variables_method);
        kind = word ? memory_u64(&walk->memory, word) & layout->memo_mask : 0;
    }
    return kind == layout->memo_method ? word : 0;
}

/* Adds the frame that is in the first block. `method` may be 0, unless it is a native one. */
SHARED_FUNCTION int ruby_add_frame(struct walk *walk, uint64_t method)
{
    if (!walk)
        return false;
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    struct memory *memory = &walk->memory;
    struct ruby_walk *own = RUBY_WALK(walk);
    struct block *frame = &walk->blocks[0], *body = &walk->blocks[1];
    struct app_frame found = {.position = RUBY_NATIVE_METHOD};
    if (method && layout->class_path)
        found.details[0] = memory_u64(memory, method + layout->method_owner);
    bool is_native = (own->flags & layout->frame_kind_mask) == layout->frame_kind_native;
    if (is_native) {
        uint64_t definition = memory_u64(memory, method + layout->method_definition);
        if (!method || !(found.code = memory_u64(memory, definition + layout->definition_name)))
            return false;
    } else {
        uint64_t iseq = block_u64(frame, layout->frame_iseq);
        if ((ruby_read_object(memory, iseq) & layout->memo_mask) != layout->memo_iseq)
            return false;
        found.code = block_u64(&memory->text, layout->iseq_body);
        if (!ruby_read_body(memory, layout, found.code, body))
            return false;
        /* The pc is past the instruction that runs. */
        uint64_t past =
            (block_u64(frame, layout->frame_pc) - block_u64(body, layout->body_code)) / 8;
        found.position = past && past <= block_u32(body, layout->body_length) ? past - 1 : 0;
    }
    uint64_t key = hash_add(found.code, found.details[0]);
    found.fingerprint = walk_recall(walk, key);
    if (!found.fingerprint)
        found.fingerprint = walk_remember(
            walk, key, fingerprint_best(ruby_fingerprint(memory, layout, &found, body)));
    walk_add(walk, found);
    return true;
}

SHARED_INLINE int ruby_finish_frame(struct walk *walk, uint64_t method)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    struct ruby_walk *own = RUBY_WALK(walk);
    if (!own->is_hidden && !ruby_add_frame(walk, method))
        return WALK_FAILED;
    uint32_t kind = own->flags & layout->frame_kind_mask;
    own->follows_native = kind == layout->frame_kind_native;
    /* From 3.4 a backtrace has a rescue or ensure clause in place of the frame around it. */
    own->is_hidden = layout->minor >= 4 && kind == layout->frame_kind_rescue;
    if (!own->follows_native && own->flags & layout->flag_finish)
        walk_end_run(walk, 0);
    own->frame += layout->frame_size;
    walk->phase = RUBY_FRAMES;
    return WALK_GOES_ON;
}

/* A block's method is in the environment of the code around it. */
SHARED_INLINE int ruby_find_method(struct walk *walk, const struct ruby_environment *environment)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    uint64_t method = ruby_method_in(walk, environment->method);
    if (method || environment->flags & layout->flag_local)
        return ruby_finish_frame(walk, method);
    RUBY_WALK(walk)->environment = environment->outer & ~UINT64_C(3);
    walk->phase = RUBY_METHOD;
    return WALK_GOES_ON;
}

SHARED_INLINE int ruby_take_frame(struct walk *walk)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(&walk->place);
    struct ruby_walk *own = RUBY_WALK(walk);
    struct block *frame = &walk->blocks[0];
    struct ruby_environment environment;
    if (!own->frame || own->frame + layout->frame_size > own->end)
        return WALK_ENDED;
    if (!block_read(&walk->memory, frame, layout->frame_size, own->frame) ||
        !ruby_read_environment(walk, block_u64(frame, layout->frame_environment), &environment))
        return WALK_FAILED;
    own->flags = environment.flags;
    uint32_t kind = own->flags & layout->frame_kind_mask;
    bool is_native = kind == layout->frame_kind_native;
    if (!is_native && (kind == layout->frame_kind_dummy || !block_u64(frame, layout->frame_pc))) {
        own->frame += layout->frame_size;
        return WALK_GOES_ON;
    }
    if (is_native && own->follows_native) {
        own->follows_native = false;
        walk_add(walk, (struct app_frame){.kind = APP_END_OF_CALL});
        return WALK_GOES_ON;
    }
    /* Without the names of classes, an interpreted frame's method adds nothing. */
    return is_native || layout->class_path ? ruby_find_method(walk, &environment)
                                           : ruby_finish_frame(walk, 0);
}

SHARED_FUNCTION int ruby_step(struct walk *walk)
{
    struct ruby_environment environment;
    if (!walk)
        return WALK_FAILED;
    if (walk->phase == RUBY_METHOD)
        return ruby_read_environment(walk, RUBY_WALK(walk)->environment, &environment)
                   ? ruby_find_method(walk, &environment)
                   : WALK_FAILED;
    return walk->phase == RUBY_BEGIN    ? ruby_begin(walk)
           : walk->phase == RUBY_SEARCH ? ruby_search(walk)
                                        : ruby_take_frame(walk);
}
