/*
 * A PHP frame holds the addresses of three strings, any of which may be 0: `code` is the file, and
 * the details are the function and its class. Those outlive a closure, and the fingerprint of their
 * text outlives a request, after which the same function may be compiled anew somewhere else.
 */
#pragma once

#include "runtime/memory.h"
#include "runtime/php/layout.h"

SHARED_FUNCTION uint64_t php_hash_string(struct memory *memory, const struct php_layout *layout,
                                         uint64_t hash, uint64_t address)
{
    if (!memory || !layout || !hash)
        return 0;
    if (!address)
        return hash_add(hash, 0);
    const struct block *header = &memory->text;
    if (!block_read(memory, &memory->text, layout->string_content, address) ||
        (block_u32(header, layout->string_type) & layout->type_mask) != layout->type_string)
        return 0;
    return memory_hash(memory, hash, address + layout->string_content,
                       block_u64(header, layout->string_length));
}

SHARED_INLINE uint64_t php_hash_addresses(const struct app_frame *frame)
{
    return hash_add(hash_add(hash_add(1, frame->code), frame->details[0]), frame->details[1]);
}

SHARED_INLINE struct fingerprint php_fingerprint(struct memory *memory,
                                                 const struct php_layout *layout,
                                                 const struct app_frame *frame)
{
    uint64_t names = php_hash_string(memory, layout, 1, frame->code);
    names = php_hash_string(memory, layout, names, frame->details[0]);
    return (struct fingerprint){php_hash_string(memory, layout, names, frame->details[1]),
                                php_hash_addresses(frame)};
}
