/* DWARF's ways to write numbers, for the few tables that we read without libdw. */
#pragma once

#include "base/cursor.h"

static inline uint64_t dwarf_bytes_leb128(struct cursor *in, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 70; shift += 7) {
        uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    cursor_take(in, UINT64_MAX);
    return 0;
}

static inline uint64_t dwarf_bytes_uleb(struct cursor *in)
{
    return dwarf_bytes_leb128(in, false);
}

/* An address or an offset, of 4 or 8 bytes. */
static inline uint64_t dwarf_bytes_word(struct cursor *in, size_t size)
{
    return size == 8 ? cursor_u64(in) : cursor_u32(in);
}

/* What follows `offset` in a section. */
static inline struct cursor dwarf_bytes_from(struct cursor section, uint64_t offset)
{
    cursor_take(&section, offset);
    return section;
}

/* Steps over the next `size` bytes, and returns a cursor on just those. */
static inline struct cursor dwarf_bytes_part(struct cursor *in, uint64_t size)
{
    const void *bytes = cursor_take(in, size);
    return bytes ? cursor_over(bytes, size) : (struct cursor){.failed = true};
}

/*
 * A linker keeps the DWARF of code that it discards, and gives it the address 0, 1, -1 or -2. What
 * is counted from there can reach the addresses of real code.
 */
static inline bool dwarf_bytes_is_discarded(uint64_t address, size_t size)
{
    return address <= 1 || address >= (size == 8 ? UINT64_MAX : UINT32_MAX) - 1;
}
