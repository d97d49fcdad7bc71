/* Copies PHP's chain of frames. A build that is not thread-safe runs it on the first thread alone.
 */
#pragma once

#include "bpf/walk.bpf.h"
#include "runtime/php/fingerprint.h"

enum { PHP_BEGIN, PHP_FRAMES, PHP_GENERATORS };

struct php_walk {
    uint64_t frame; /* the next */
    /* While going through a `yield from`: the generator that is iterated, the one to look at, and
     * the last that was added. */
    uint64_t outermost, generator, added;
} __attribute__((may_alias));

#define PHP_WALK(walk) ((struct php_walk *)(walk)->state)

/* The interpreter keeps these two in registers, and saves the second only before it calls out. */
#ifdef REGISTERS_OF_X86_64
#define PHP_LIVE_FRAME(walk) ((walk)->registers.r14)
#define PHP_LIVE_INSTRUCTION(walk) ((walk)->registers.r15)
#else
#define PHP_LIVE_FRAME(walk) ((walk)->registers.x[27])
#define PHP_LIVE_INSTRUCTION(walk) ((walk)->registers.x[28])
#endif

/* `source` is a copy of the function from its file on. */
SHARED_INLINE uint32_t php_find_line(struct walk *walk, uint64_t address, uint64_t saved,
                                     const struct block *source)
{
    enum { LONGEST_FUNCTION = 1 << 20 };
    const struct php_layout *layout = PHP_LAYOUT(&walk->place);
    uint64_t live = PHP_LIVE_INSTRUCTION(walk);
    /* Generated code and native functions have other things there. */
    if (PHP_LIVE_FRAME(walk) == address && live - saved + LONGEST_FUNCTION < 2 * LONGEST_FUNCTION) {
        uint32_t line = memory_u32(&walk->memory, live + layout->instruction_line);
        if (line >= block_u32(source, layout->file_first_line) &&
            line <= block_u32(source, layout->file_last_line))
            return line;
    }
    return memory_u32(&walk->memory, saved + layout->instruction_line);
}

enum php_found { PHP_NONSENSE, PHP_INTERPRETED, PHP_INTERNAL, PHP_FIBER };

/* Adds the frame that is in the first block, and says what it was. */
SHARED_FUNCTION int php_add_frame(struct walk *walk, uint64_t address)
{
    if (!walk)
        return PHP_NONSENSE;
    const struct php_layout *layout = PHP_LAYOUT(&walk->place);
    struct block *frame = &walk->blocks[0], *function = &walk->blocks[1],
                 *source = &walk->blocks[2];
    uint64_t function_address = block_u64(frame, layout->frame_function);
    if (!block_read(&walk->memory, function, layout->function_class + sizeof(uint64_t),
                    function_address))
        return PHP_NONSENSE;
    uint8_t type = block_u8(function, layout->function_type);
    struct app_frame found = {.details = {block_u64(function, layout->function_name)}};
    bool is_internal = type == layout->type_internal;
    if (is_internal && !found.details[0])
        return PHP_FIBER;
    if (!is_internal) {
        if ((type != layout->type_user && type != layout->type_eval) ||
            !block_read(&walk->memory, source, layout->file_last_line + sizeof(uint32_t),
                        function_address + layout->function_file))
            return PHP_NONSENSE;
        found.code = block_u64(source, 0);
        found.position =
            php_find_line(walk, address, block_u64(frame, layout->frame_instruction), source);
    }
    uint64_t class = block_u64(function, layout->function_class);
    if (class && found.details[0])
        found.details[1] = memory_u64(&walk->memory, class + layout->class_name);

    uint64_t key = php_hash_addresses(&found);
    found.fingerprint = walk_recall(walk, key);
    if (!found.fingerprint)
        found.fingerprint = walk_remember(
            walk, key, fingerprint_best(php_fingerprint(&walk->memory, layout, &found)));
    walk_add(walk, found);
    return is_internal ? PHP_INTERNAL : PHP_INTERPRETED;
}

SHARED_INLINE bool php_read_frame(struct walk *walk, uint64_t address)
{
    return block_read(&walk->memory, &walk->blocks[0],
                      PHP_LAYOUT(&walk->place)->frame_previous + sizeof(uint64_t), address);
}

SHARED_INLINE int php_take_frame(struct walk *walk)
{
    const struct php_layout *layout = PHP_LAYOUT(&walk->place);
    struct php_walk *own = PHP_WALK(walk);
    const struct block *frame = &walk->blocks[0];
    uint64_t address = own->frame;
    if (!address)
        return WALK_ENDED;
    if (!php_read_frame(walk, address))
        return WALK_FAILED;
    own->frame = block_u64(frame, layout->frame_previous);
    uint32_t flags = block_u32(frame, layout->frame_flags);

    /* Such a frame stands in for the generators that yield from the one that runs. */
    if (!block_u64(frame, layout->frame_function)) {
        own->outermost = own->generator = block_u64(frame, layout->frame_object);
        own->added = 0;
        walk->phase = (uint8_t)flags == layout->type_object ? PHP_GENERATORS : PHP_FRAMES;
        return WALK_GOES_ON;
    }
    int found = php_add_frame(walk, address);
    if (found == PHP_FIBER)
        walk_add(walk, (struct app_frame){.kind = APP_END_OF_STACK});
    else if (found != PHP_NONSENSE && flags & layout->flag_top)
        walk_add(walk, (struct app_frame){.kind = found == PHP_INTERNAL ? APP_END_OF_CALL
                                                                        : APP_END_OF_RUN});
    return found == PHP_NONSENSE ? WALK_FAILED : WALK_GOES_ON;
}

/* They are linked from the outermost inwards, so each is found by going along them once more. */
SHARED_INLINE int php_take_generator(struct walk *walk)
{
    const struct php_layout *layout = PHP_LAYOUT(&walk->place);
    struct php_walk *own = PHP_WALK(walk);
    uint64_t inner = memory_u64(&walk->memory, own->generator + layout->generator_delegate);
    if (!inner) {
        walk->phase = PHP_FRAMES;
        return WALK_GOES_ON;
    }
    if (own->added ? inner != own->added
                   : memory_u64(&walk->memory, inner + layout->generator_delegate) != 0) {
        own->generator = inner;
        return WALK_GOES_ON;
    }
    uint64_t address = memory_u64(&walk->memory, own->generator + layout->generator_frame);
    if (!php_read_frame(walk, address) || php_add_frame(walk, address) != PHP_INTERPRETED)
        return WALK_FAILED;
    own->added = own->generator;
    own->generator = own->outermost;
    walk->phase = own->added == own->outermost ? PHP_FRAMES : PHP_GENERATORS;
    return WALK_GOES_ON;
}

SHARED_FUNCTION int php_step(struct walk *walk)
{
    if (!walk)
        return WALK_FAILED;
    if (walk->phase != PHP_BEGIN)
        return walk->phase == PHP_FRAMES ? php_take_frame(walk) : php_take_generator(walk);
    PHP_WALK(walk)->frame =
        memory_u64(&walk->memory, walk->place.root + PHP_LAYOUT(&walk->place)->globals_frame);
    walk->phase = PHP_FRAMES;
    return walk->is_leader ? WALK_GOES_ON : WALK_ENDED;
}
