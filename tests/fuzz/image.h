/* A process's memory, built object by object from a fuzzer's input. */
#pragma once

#include "base/file.h"
#include "fuzz/support.h"

enum { OBJECT_SIZE = 320 };

/* An address is an offset in `bytes`. */
struct image {
    struct cursor in;
    struct buffer bytes;
    unsigned version; /* of the runtime */
};

static inline uint64_t add_object(struct image *image)
{
    memset(buffer_extend(&image->bytes, OBJECT_SIZE), 0, OBJECT_SIZE);
    return image->bytes.len - OBJECT_SIZE;
}

static inline void set(struct image *image, uint64_t address, uint64_t value, size_t size)
{
    memcpy(image->bytes.at + address, &value, size);
}

static inline void set_word(struct image *image, uint64_t address, uint64_t value)
{
    set(image, address, choose_rarely(&image->in) ? choose_number(&image->in, 256) : value, 8);
}

/* Returns how many bytes of the input it has put there. */
static inline size_t fill(struct image *image, uint64_t address, unsigned most)
{
    size_t size = choose(&image->in, most);
    cursor_copy(&image->in, image->bytes.at + address, size);
    return size;
}

static inline void store(int fd, const struct buffer *bytes)
{
    require(ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
            file_write_all(fd, bytes->at, bytes->len) == 0);
}
