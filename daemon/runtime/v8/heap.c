#include "runtime/v8/heap.h"

#include <unistr.h>

#include "runtime/app_code.h"
#include "runtime/process_state.h"

enum { ARRAY_LENGTH = 8, ARRAY_ITEMS = 16, LARGEST_ARRAY = 4 << 20, IS_WEAK = 2 };
enum { DEBUG_INFO_SCRIPT = 24, SCRIPT_SOURCE = 8 };
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };
/* The bits of a string's type. */
enum { SEQUENTIAL, JOINED, EXTERNAL, SLICED, THIN = 5, SHAPE = 7 };
enum { IS_ONE_BYTE = 8, IS_UNCACHED = 16, FIRST_OTHER_TYPE = 128 };
enum { MAX_PARTS = 256, LARGEST_SOURCE = 64 << 20, SOURCE_CHUNK = 1 << 15, SOURCE_TRIES = 3 };
enum { MAX_SCRIPT_BYTES = 4 << 20, BYTES_OF_SCRIPT = 128 };

struct v8_lines {
    int32_t first;
    VEC(uint32_t) ends;
};

static void forget_scripts(void *argument)
{
    struct v8_state *state = argument;
    map_each(slot, &state->scripts) {
        vec_free(&((struct v8_lines *)slot->pointer)->ends);
        free(slot->pointer);
    }
    map_free(&state->scripts);
    state->script_bytes = 0;
}

struct v8_heap v8_heap_open(struct memory *memory, const struct interpreter_place *place)
{
    struct v8_state *state = process_state_get(memory, sizeof(*state), forget_scripts);
    if (state->script_bytes > MAX_SCRIPT_BYTES && state->scripts.count > 1)
        forget_scripts(state);
    return (struct v8_heap){memory, V8_LAYOUT(place), place->root, state};
}

uint64_t v8_element(const struct v8_heap *heap, uint64_t array, uint32_t index)
{
    return index < (uint32_t)v8_integer(heap, array, ARRAY_LENGTH)
               ? v8_field(heap, array, ARRAY_ITEMS + 8 * (uint64_t)index) & ~(uint64_t)IS_WEAK
               : 0;
}

bool v8_read_bytes(const struct v8_heap *heap, uint64_t array, struct buffer *bytes)
{
    uint64_t length = v8_field(heap, array, ARRAY_LENGTH);
    return length && V8_IS_INTEGER(length) && length >> 32 <= LARGEST_ARRAY &&
           memory_append(heap->memory, bytes, length >> 32, array - 1 + ARRAY_ITEMS);
}

/* In the midst of a collection, a young object that has been copied begins with its new address. */
static uint64_t follow(const struct v8_heap *heap, uint64_t object)
{
    uint64_t first = v8_field(heap, object, 0);
    return first && !(first % 8) ? first + 1 : object;
}

static uint32_t length_of(const struct v8_heap *heap, uint64_t string)
{
    string = follow(heap, string);
    return v8_type(heap, string) < FIRST_OTHER_TYPE
               ? memory_u32(heap->memory, string - 1 + STRING_LENGTH)
               : 0;
}

static bool read_flat(const struct v8_heap *heap, uint64_t address, bool is_one_byte,
                      uint32_t start, uint32_t count, uint16_t *units)
{
    if (!is_one_byte)
        return memory_read(heap->memory, units, 2 * (uint64_t)count, address + 2 * (uint64_t)start);
    uint8_t *bytes = (uint8_t *)units + count;
    bool is_read = memory_read(heap->memory, bytes, count, address + start);
    for (uint32_t i = 0; i < count; i++)
        units[i] = bytes[i];
    return is_read;
}

/* Copies so many of its UTF-16 units. A string can be made of others, and `parts` bounds those. */
static bool read_units(const struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
                       uint16_t *units, unsigned *parts)
{
    uint32_t type = v8_type(heap, string = follow(heap, string));
    if (!count || type >= FIRST_OTHER_TYPE || ++*parts > MAX_PARTS)
        return !count;
    if ((type & SHAPE) == SEQUENTIAL)
        return read_flat(heap, string - 1 + STRING_FIRST, type & IS_ONE_BYTE, start, count, units);
    uint64_t first = v8_field(heap, string, STRING_FIRST);
    if ((type & SHAPE) == THIN)
        return read_units(heap, first, start, count, units, parts);
    uint64_t second = v8_field(heap, string, STRING_SECOND);
    if ((type & SHAPE) == EXTERNAL)
        return !(type & IS_UNCACHED) &&
               read_flat(heap, second, type & IS_ONE_BYTE, start, count, units);
    if ((type & SHAPE) == SLICED)
        return read_units(heap, first, start + (uint32_t)(second >> 32), count, units, parts);
    uint32_t length = length_of(heap, first), in_first = MIN(count, length - MIN(start, length));
    return (type & SHAPE) == JOINED && read_units(heap, first, start, in_first, units, parts) &&
           read_units(heap, second, start - MIN(start, length), count - in_first, units + in_first,
                      parts);
}

bool v8_read_string(const struct v8_heap *heap, uint64_t string, struct buffer *text)
{
    uint16_t units[APP_LONGEST_NAME];
    uint32_t count = MIN(length_of(heap, string), APP_LONGEST_NAME);
    if (!count || !read_units(heap, string, 0, count, units, &(unsigned){0}))
        return false;
    for (uint32_t at = 0; at < count;) {
        ucs4_t character;
        uint8_t bytes[6];
        at += u16_mbtouc(&character, units + at, count - at);
        buffer_add(text, bytes, MAX(u8_uctomb(bytes, character, sizeof(bytes)), 0));
    }
    return true;
}

uint64_t v8_script_of(const struct v8_heap *heap, uint64_t shared)
{
    uint64_t script = v8_field(heap, shared, heap->layout->shared_script);
    if (v8_type(heap, script) == heap->layout->type_debug_info)
        script = v8_field(heap, script, DEBUG_INFO_SCRIPT);
    return v8_type(heap, script) == heap->layout->type_script ? script : 0;
}

uint64_t v8_bytecode_in(const struct v8_heap *heap, uint64_t data)
{
    const struct v8_layout *layout = heap->layout;
    if (v8_type(heap, data) == layout->type_code)
        data = v8_field(heap, data, layout->code_data);
    if (v8_type(heap, data) == layout->type_interpreter_data)
        data = v8_field(heap, data, 8);
    return v8_type(heap, data) == layout->type_bytecode ? data : 0;
}

static bool find_line_ends(const struct v8_heap *heap, uint64_t source, struct v8_lines *lines)
{
    uint32_t length = MIN(length_of(heap, source), LARGEST_SOURCE);
    AUTO_BUFFER chunk = {0};
    uint16_t *units = buffer_extend(&chunk, MIN(length, SOURCE_CHUNK) * sizeof(*units));
    for (uint32_t start = 0; start < length; start += SOURCE_CHUNK) {
        uint32_t count = MIN(length - start, SOURCE_CHUNK);
        if (!read_units(heap, source, start, count, units, &(unsigned){0}) ||
            lines->ends.len * sizeof(*lines->ends.at) > MAX_SCRIPT_BYTES)
            return false;
        for (uint32_t i = 0; i < count; i++)
            if (units[i] == '\n')
                vec_add(&lines->ends, start + i);
    }
    return length;
}

/* A source that is still young may move while it is read. */
static bool read_line_ends(struct v8_heap heap, uint64_t script, struct v8_lines *lines)
{
    heap.memory = &(struct memory){heap.memory->fd};
    for (unsigned tries = 0; tries < SOURCE_TRIES; tries++) {
        uint64_t source = v8_field(&heap, script, SCRIPT_SOURCE);
        lines->ends.len = 0;
        bool is_read = find_line_ends(&heap, source, lines);
        if (v8_field(&heap, script, SCRIPT_SOURCE) == source)
            return is_read;
    }
    return false;
}

/* V8 itself counts them only when it prints a stack trace. */
const struct v8_lines *v8_lines_of(const struct v8_heap *heap, uint64_t script)
{
    struct v8_state *state = heap->state;
    uint64_t number = v8_field(heap, script, V8_SCRIPT_NUMBER);
    struct v8_lines *lines = map_get_pointer(&state->scripts, script, number);
    if (lines || !script)
        return lines && lines->first ? lines : NULL;
    map_put_pointer(&state->scripts, script, number, lines = NEW(struct v8_lines));
    if (read_line_ends(*heap, script, lines))
        lines->first = MIN(MAX(v8_integer(heap, script, V8_SCRIPT_FIRST_LINE), 0), 1 << 30) + 1;
    else
        vec_free(&lines->ends);
    state->script_bytes += BYTES_OF_SCRIPT + lines->ends.len * sizeof(*lines->ends.at);
    return lines->first ? lines : NULL;
}

uint32_t v8_line_at(const struct v8_lines *lines, int64_t position)
{
    return lines && position >= 0
               ? lines->first + vec_count_while(&lines->ends, end, *end < position)
               : 0;
}

uint64_t v8_read_number(struct cursor *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7) {
        byte = cursor_u8(in);
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    return number;
}

/* Both are differences, with their signs in the lowest bit. The offset's marks a statement. */
bool v8_next_position(struct cursor *table, struct v8_position *row)
{
    row->offset += v8_read_number(table) >> 1;
    uint64_t change = v8_read_number(table);
    row->bits += change >> 1 ^ -(change & 1);
    return !table->failed;
}
