/*
 * A Ruby frame's `code` is the body of its instruction sequence, which stays put when the heap is
 * compacted. Its first detail is the class or module that owns its method, or 0.
 */
#pragma once

#include "runtime/memory.h"
#include "runtime/ruby/layout.h"

/* Of a string in bytes, or of an array in elements. */
struct ruby_content {
    uint64_t address, length;
};

SHARED_INLINE uint64_t ruby_bits(uint64_t flags, uint64_t mask)
{
    return (flags & mask) / ((mask & -mask) ?: 1);
}

/* Reads the object into the memory's own block, and returns its flags; or 0. */
SHARED_INLINE uint64_t ruby_read_object(struct memory *memory, uint64_t address)
{
    enum { SMALLEST_OBJECT = 40 };
    return address % 8 == 0 && block_read(memory, &memory->text, SMALLEST_OBJECT, address)
               ? block_u64(&memory->text, 0)
               : 0;
}

SHARED_INLINE bool ruby_find_string(struct memory *memory, const struct ruby_layout *layout,
                                    uint64_t address, struct ruby_content *string)
{
    uint64_t flags = ruby_read_object(memory, address);
    bool is_apart = flags & layout->string_is_apart;
    string->address = is_apart ? block_u64(&memory->text, layout->string_pointer)
                               : address + layout->string_content;
    string->length = !is_apart && layout->string_length_mask
                         ? ruby_bits(flags, layout->string_length_mask)
                         : block_u64(&memory->text, layout->string_length);
    return (flags & layout->type_mask) == layout->type_string;
}

SHARED_INLINE bool ruby_find_array(struct memory *memory, const struct ruby_layout *layout,
                                   uint64_t address, struct ruby_content *array)
{
    uint64_t flags = ruby_read_object(memory, address);
    bool is_embedded = flags & layout->array_is_embedded;
    array->address = is_embedded ? address + layout->array_content
                                 : block_u64(&memory->text, layout->array_pointer);
    array->length = is_embedded ? ruby_bits(flags, layout->array_length_mask)
                                : block_u64(&memory->text, layout->array_length);
    return (flags & layout->type_mask) == layout->type_array;
}

/* A body has its path, or an array of that and the real one. */
SHARED_INLINE uint64_t ruby_path(struct memory *memory, const struct ruby_layout *layout,
                                 const struct block *body)
{
    struct ruby_content both;
    uint64_t path = block_u64(body, layout->body_path);
    return ruby_find_array(memory, layout, path, &both) ? memory_u64(memory, both.address) : path;
}

SHARED_FUNCTION uint64_t ruby_hash_string(struct memory *memory, const struct ruby_layout *layout,
                                          uint64_t hash, uint64_t address)
{
    struct ruby_content string;
    return memory && layout && ruby_find_string(memory, layout, address, &string)
               ? memory_hash(memory, hash, string.address, string.length)
               : 0;
}

SHARED_INLINE bool ruby_read_body(struct memory *memory, const struct ruby_layout *layout,
                                  uint64_t address, struct block *body)
{
    return block_read(memory, body, layout->body_outermost + sizeof(uint64_t), address);
}

/* `body` is a copy of the frame's, unless that is of a native method. */
SHARED_INLINE struct fingerprint ruby_fingerprint(struct memory *memory,
                                                  const struct ruby_layout *layout,
                                                  const struct app_frame *frame,
                                                  const struct block *body)
{
    uint64_t owner = frame->details[0];
    uint64_t class_path = owner ? memory_u64(memory, owner + layout->class_path) : 0;
    uint64_t hash = hash_add(hash_add(hash_add(1, frame->code), owner), class_path), names = hash;
    if (frame->position != RUBY_NATIVE_METHOD) {
        uint64_t label = block_u64(body, layout->body_label);
        hash = hash_add(hash_add(hash, label), block_u64(body, layout->body_path));
        hash = hash_add(hash, block_u64(body, layout->body_lines));
        hash = hash_add(hash, (uint64_t)block_u32(body, layout->body_first_line) << 32 |
                                  block_u32(body, layout->body_length));
        names = ruby_hash_string(memory, layout, hash, label);
        names = ruby_hash_string(memory, layout, names, ruby_path(memory, layout, body));
    }
    return (struct fingerprint){
        class_path ? ruby_hash_string(memory, layout, names, class_path) : names, hash};
}
