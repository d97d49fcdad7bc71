/*
 * Unwind rules by module and block, shared by all processes and recordings. It belongs to the
 * collector thread.
 */
#pragma once

#include "base/cursor.h"
#include "base/intern.h"
#include "unwind/rule.h"

struct rule_block {
    size_t count;
    struct rule_row {
        uint8_t start; /* within the block; the first row starts at 0 */
        const struct rule *rule;
    } rows[];
};

/* Empty when zeroed. */
struct rule_cache {
    struct map blocks; /* (module serial, offset of the block) -> struct rule_block */
    struct intern rules;
    size_t block_bytes;
};

static inline uint64_t rule_block_of(uint64_t offset)
{
    return offset & ~(uint64_t)(RULE_BLOCK - 1);
}

/* NULL until the block has been added. */
static inline const struct rule *rule_cache_find(const struct rule_cache *cache, uint64_t serial,
                                                 uint64_t offset)
{
    const struct rule_block *block = map_get_pointer(&cache->blocks, serial, rule_block_of(offset));
    if (!block)
        return NULL;
    size_t row = block->count - 1;
    while (block->rows[row].start > offset % RULE_BLOCK)
        row--;
    return block->rows[row].rule;
}

/* Reads one block from an inspector's reply. If that is malformed, it fails the cursor. */
void rule_cache_add(struct rule_cache *cache, uint64_t serial, uint64_t offset,
                    struct cursor *reply);
void rule_cache_remove(struct rule_cache *cache, uint64_t serial, uint64_t offset);
size_t rule_cache_bytes(const struct rule_cache *cache);
void rule_cache_clear(struct rule_cache *cache);
