#include "unwind/rule_cache.h"

#include "base/scope.h"

void rule_cache_add(struct rule_cache *cache, uint64_t serial, uint64_t offset,
                    struct cursor *reply)
{
    size_t count = cursor_u16(reply),
           size = sizeof(struct rule_block) + count * sizeof(struct rule_row);
    if (count < 1 || count > RULE_BLOCK) {
        reply->failed = true;
        return;
    }
    AUTO_FREE struct rule_block *block = mem_zeroed(1, size);
    for (block->count = 0; block->count < count; block->count++) {
        struct rule_row *row = &block->rows[block->count];
        row->start = cursor_u8(reply);
        size_t rule_size = cursor_u16(reply);
        const void *bytes = cursor_take(reply, rule_size);
        bool in_order = block->count ? row->start > row[-1].start : row->start == 0;
        if (!bytes || !in_order || !rule_is_valid(bytes, rule_size)) {
            reply->failed = true;
            return;
        }
        uint32_t number = intern_bytes(&cache->rules, bytes, rule_size);
        row->rule = (const struct rule *)intern_get(&cache->rules, number);
    }
    if (map_get(&cache->blocks, serial, offset))
        return;
    cache->block_bytes += size;
    map_put_pointer(&cache->blocks, serial, offset, TAKE(block));
}

void rule_cache_remove(struct rule_cache *cache, uint64_t serial, uint64_t offset)
{
    AUTO_FREE struct rule_block *block = map_get_pointer(&cache->blocks, serial, offset);
    if (!block)
        return;
    cache->block_bytes -= sizeof(*block) + block->count * sizeof(*block->rows);
    map_remove(&cache->blocks, serial, offset);
}

size_t rule_cache_bytes(const struct rule_cache *cache)
{
    return cache->block_bytes + cache->rules.bytes + cache->blocks.size * sizeof(struct map_slot);
}

void rule_cache_clear(struct rule_cache *cache)
{
    map_each(slot, &cache->blocks)
        free(slot->pointer);
    map_free(&cache->blocks);
    intern_free(&cache->rules);
    cache->block_bytes = 0;
}
