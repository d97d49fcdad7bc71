/* What tells a code object from another that is later made at its address. */
#pragma once

#include "runtime/memory.h"
#include "runtime/python/layout.h"

struct python_string {
    uint64_t content, length, width; /* an address; in characters; bytes in each */
};

/* False unless it has the form that a function's name or file has. */
SHARED_INLINE bool python_find_string(struct memory *memory, const struct python_layout *layout,
                                      uint64_t address, struct python_string *string)
{
    const struct block *header = &memory->text;
    if (!block_read(memory, &memory->text, layout->string_ascii_content, address))
        return false;
    uint32_t mask = layout->string_width_mask;
    bool is_ascii = block_u32(header, layout->string_ascii_offset) & layout->string_ascii_mask;
    string->content = address + (is_ascii ? layout->string_ascii_content : layout->string_content);
    string->length = block_u64(header, layout->string_length);
    string->width = (block_u32(header, layout->string_width_offset) & mask) / ((mask & -mask) ?: 1);
    return block_u32(header, layout->string_compact_offset) & layout->string_compact_mask;
}

SHARED_FUNCTION uint64_t python_hash_string(struct memory *memory,
                                            const struct python_layout *layout, uint64_t hash,
                                            uint64_t address)
{
    struct python_string string;
    return memory && layout && python_find_string(memory, layout, address, &string)
               ? memory_hash(memory, hash, string.content, string.length * string.width)
               : 0;
}

/*
 * A module's body is freed as soon as it has run, but its name and its file mostly live on. So a
 * frame has those as its details, and this half of its fingerprint is of their text alone.
 */
#define PYTHON_OF_STRINGS UINT64_C(0xffffffff00000000)

SHARED_INLINE uint64_t python_hash_details(struct memory *memory,
                                           const struct python_layout *layout, uint64_t name,
                                           uint64_t file)
{
    return python_hash_string(memory, layout, python_hash_string(memory, layout, 1, name), file);
}

/* `code` is a copy of the object at `address`. */
SHARED_INLINE struct fingerprint python_fingerprint(struct memory *memory,
                                                    const struct python_layout *layout,
                                                    const struct block *code, uint64_t address)
{
    uint64_t name = block_u64(code, layout->code_name), file = block_u64(code, layout->code_file),
             lines = block_u64(code, layout->code_lines);
    uint64_t hash = hash_add(hash_add(1, address), block_u32(code, layout->code_first_line));
    hash = hash_add(hash_add(hash_add(hash, name), file), lines);

    uint64_t strings = python_hash_details(memory, layout, name, file);
    uint64_t rest = memory_hash(memory, hash ^ strings << 1, lines + layout->bytes_content,
                                memory_u64(memory, lines + layout->bytes_length));
    return (struct fingerprint){
        strings && rest ? (strings & PYTHON_OF_STRINGS) | (rest & ~PYTHON_OF_STRINGS) : 0, hash};
}
