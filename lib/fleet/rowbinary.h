/* ClickHouse's RowBinary: little-endian numbers, and a LEB128 length before strings and arrays. It
 * has no escaping, so a name cannot be taken for anything else. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are");

static inline void rowbinary_add_length(struct buffer *out, uint64_t length)
{
    for (; length >= 0x80; length >>= 7)
        buffer_add_value(out, uint8_t, length | 0x80);
    buffer_add_value(out, uint8_t, length);
}

static inline void rowbinary_add_text(struct buffer *out, const char *text)
{
    size_t length = strlen(text);
    rowbinary_add_length(out, length);
    buffer_add(out, text, length);
}

static inline uint64_t rowbinary_length(struct cursor *in)
{
    uint64_t length = 0;
    for (unsigned shift = 0, byte = 0x80; (byte & 0x80) && shift < 64; shift += 7) {
        byte = cursor_u8(in);
        length |= (uint64_t)(byte & 0x7f) << shift;
    }
    return length;
}

/* An array of `size`-byte numbers, in place. */
static inline struct cursor rowbinary_array(struct cursor *in, size_t size)
{
    uint64_t count = rowbinary_length(in);
    const void *bytes = cursor_take_array(in, count, size);
    return cursor_over(bytes ?: "", bytes ? count * size : 0);
}

static inline struct cursor rowbinary_text(struct cursor *in)
{
    return rowbinary_array(in, 1);
}
