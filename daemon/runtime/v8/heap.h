/* Reading V8's objects. An object is given as V8 holds it: its address + 1. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/mem.h"
#include "runtime/v8/fingerprint.h"

/* What is kept about a process. */
struct v8_state {
    uint64_t stream_map; /* the first word of every stream of instructions, once it is known */
    struct map scripts;  /* their lines */
    size_t script_bytes;
};

struct v8_heap {
    struct memory *memory;
    const struct v8_layout *layout;
    uint64_t root;
    struct v8_state *state;
};

struct v8_heap v8_heap_open(struct memory *memory, const struct interpreter_place *place);

static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return V8_IS_OBJECT(object) ? memory_u64(heap->memory, object - 1 + offset) : 0;
}

static inline int32_t v8_integer(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return (int32_t)(v8_field(heap, object, offset) >> 32);
}

static inline uint32_t v8_type(const struct v8_heap *heap, uint64_t object)
{
    return v8_type_in(heap->memory, heap->layout, v8_field(heap, object, 0));
}

/* One of an array's, which may hold it weakly. 0 beyond its end. */
uint64_t v8_element(const struct v8_heap *heap, uint64_t array, uint32_t index);
/* Appends the content of an array of bytes. */
bool v8_read_bytes(const struct v8_heap *heap, uint64_t array, struct buffer *bytes);
/* Appends the start of a string, as UTF-8. False if it is none. */
bool v8_read_string(const struct v8_heap *heap, uint64_t string, struct buffer *text);

/* The script of what a function's closures share, or 0 if it is built in. */
uint64_t v8_script_of(const struct v8_heap *heap, uint64_t shared);
/* The bytecode array in the data of a function or of baseline code, or 0. */
uint64_t v8_bytecode_in(const struct v8_heap *heap, uint64_t data);

struct v8_lines;
/* Where a script's lines begin. It lasts until the heap is next opened. NULL if it has no source.
 */
const struct v8_lines *v8_lines_of(const struct v8_heap *heap, uint64_t script);
/* Takes NULL, and then gives 0. */
uint32_t v8_line_at(const struct v8_lines *lines, int64_t position);

/* A row of a table of source positions. Zeroed before the first. */
struct v8_position {
    uint64_t offset; /* in the bytecode or the instructions */
    uint64_t bits;
};
bool v8_next_position(struct cursor *table, struct v8_position *row);

/* What those bits say: a character in the script, and an inlined call. Either may be -1. */
static inline int32_t v8_character_in(uint64_t bits)
{
    return bits & 1 ? -1 : (int32_t)(bits >> 1 & ((1 << 30) - 1)) - 1;
}

static inline int32_t v8_inlined_call_in(uint64_t bits)
{
    return (uint16_t)(bits >> 31) - 1;
}

/* Seven bits in each byte, the lowest first. */
uint64_t v8_read_number(struct cursor *in);

struct app_code;
/* In function.c. Gives the lines of a function's bytecode, from V8_NO_POSITION on. */
void v8_read_bytecode_lines(const struct v8_heap *heap, uint64_t shared,
                            const struct v8_lines *lines, struct app_code *code);
