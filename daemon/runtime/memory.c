#include "runtime/memory.h"

#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

static bool read_now(const struct memory *memory, void *to, uint64_t size, uint64_t address)
{
    return address <= INT64_MAX && pread(memory->fd, to, size, (off_t)address) == (ssize_t)size;
}

static bool read_cached(const struct memory *memory, void *to, uint64_t size, uint64_t address)
{
    uint64_t offset = address % MEMORY_LINE, start = address - offset;
    size_t index = (hash_add(1, start) >> 32) % MEMORY_LINES;
    struct memory_cache *cache = memory->cache;
    if (!cache || size > MEMORY_LINE - offset)
        return read_now(memory, to, size, address);
    if (cache->tags[index] != start + 1)
        cache->tags[index] =
            read_now(memory, cache->lines[index], MEMORY_LINE, start) ? start + 1 : 0;
    memcpy(to, cache->lines[index] + offset, size);
    return cache->tags[index];
}

bool memory_read(const struct memory *memory, void *to, uint64_t size, uint64_t address)
{
    if (read_cached(memory, to, size, address))
        return true;
    memset(to, 0, size);
    return false;
}

bool memory_append(const struct memory *memory, struct buffer *to, uint64_t size, uint64_t address)
{
    size_t before = to->len;
    if (memory_read(memory, buffer_extend(to, size), size, address))
        return true;
    buffer_truncate(to, before);
    return false;
}
