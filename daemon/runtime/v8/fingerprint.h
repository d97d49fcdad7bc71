/*
 * A frame has a closure, which the collector soon moves or frees. What it shares with the other
 * closures of its function lasts, and stands for that function here.
 */
#pragma once

#include "runtime/memory.h"
#include "runtime/v8/layout.h"

SHARED_INLINE uint32_t v8_type_in(const struct memory *memory, const struct v8_layout *layout,
                                  uint64_t map)
{
    return V8_IS_OBJECT(map) ? (uint16_t)memory_u32(memory, map - 1 + layout->map_type)
                             : UINT32_MAX;
}

/* A function's number in its script, and the script's, are never used again. 0 if it is none. */
SHARED_INLINE uint64_t v8_fingerprint(struct memory *memory, const struct v8_layout *layout,
                                      uint64_t shared)
{
    struct block *object = &memory->text;
    if (!V8_IS_OBJECT(shared) ||
        !block_read(memory, object, layout->shared_number + 4, shared - 1) ||
        v8_type_in(memory, layout, block_u64(object, 0)) != layout->type_shared)
        return 0;
    uint64_t script = block_u64(object, layout->shared_script);
    uint64_t hash = hash_add(hash_add(1, shared), block_u32(object, layout->shared_number));
    return hash_add(hash, memory_u64(memory, script - 1 + V8_SCRIPT_NUMBER));
}
