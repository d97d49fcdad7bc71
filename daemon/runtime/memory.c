#include "runtime/memory.h"

#include <string.h>
#include <unistd.h>

#include "base/buffer.h"

bool memory_read(const struct memory *memory, void *to, uint64_t size, uint64_t address)
{
    if (address <= INT64_MAX && pread(memory->fd, to, size, (off_t)address) == (ssize_t)size)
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
