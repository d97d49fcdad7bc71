/* Finds the code at an address, and reads what its kind has. */
#include "runtime/follower.h"
#include "runtime/v8/optimised.h"
#include "runtime/v8/v8.h"

enum { PAGE = 4096, ALIGNMENT = 16, LARGEST_CODE = 1 << 20, LONGEST_ENTRY = 256 };
enum { HEAP_PAGE = 256 << 10 }; /* one that has any code of V8's has no other */
enum { STREAM_CODE = 8, KIND_MASK = 15, KIND_REGEXP = 3 };
enum { WRAPPED_SHARED = 8, BYTECODE_LENGTH = 8 };

static bool is_stream(const struct v8_heap *heap, uint64_t first_word)
{
    if (heap->state->stream_map)
        return first_word == heap->state->stream_map;
    return first_word >> 47 == 0 &&
           v8_type_in(heap->memory, heap->layout, first_word) == heap->layout->type_stream;
}

/* Nothing leads from an address to its object, so this looks back for an object's header. */
static uint64_t find_stream(const struct v8_heap *heap, uint64_t address)
{
    uint64_t words[PAGE / 8], header = address - heap->layout->stream_start;
    for (uint64_t page = header & -(uint64_t)PAGE;
         address - page < LARGEST_CODE && memory_read(heap->memory, words, PAGE, page);
         page -= PAGE)
        for (int64_t at = (int64_t)MIN(header - page, PAGE - 1) / ALIGNMENT * ALIGNMENT; at >= 0;
             at -= ALIGNMENT)
            if (is_stream(heap, words[at / 8]))
                return page + at + 1;
    return 0;
}

/* The frame pointer serves, but before it is set up and after `mov rsp, rbp; pop rbp`. */
static void read_rules(const struct v8_heap *heap, struct compiled_code *code)
{
    static const uint8_t enter[] = {0x55, 0x48, 0x89, 0xe5}, leave[] = {0x48, 0x8b, 0xe5, 0x5d};
    static const struct frame_rule inside = {FRAME_DISTANCE_UNKNOWN, true, true};
    AUTO_BUFFER bytes = {0};
    if (code->header.kind == V8_OPTIMISED || code->header.kind == V8_REGEXP)
        memory_append(heap->memory, &bytes, code->header.end - code->header.start,
                      code->header.start);
    struct follower follower = {cursor_over(bytes.at, bytes.len)};
    if (bytes.len && memmem(bytes.at, MIN(bytes.len, LONGEST_ENTRY), enter, sizeof(enter)))
        follower_run(&follower, 0, FRAME_AT_ENTRY_RULE, &inside);
    follower_run_from_each(&follower, leave, sizeof(leave), inside, NULL);
    follower_finish(&follower, inside, code);
}

/* The table has the length of each bytecode's instructions, after that of the prologue. */
static void read_baseline(const struct v8_heap *heap, const struct buffer *table,
                          struct compiled_code *code)
{
    enum { BYTECODES = 256, PREFIXES = 4 };
    const struct v8_layout *layout = heap->layout;
    uint64_t array = code->header.owner;
    AUTO_BUFFER bytecodes = {0}, sizes = {0};
    size_t row = MIN(layout->bytecode_count, BYTECODES);
    if (!row ||
        !memory_append(heap->memory, &sizes, V8_OPERAND_WIDTHS * BYTECODES,
                       heap->root + layout->bytecode_sizes) ||
        !memory_append(heap->memory, &bytecodes,
                       MIN((uint32_t)v8_integer(heap, array, BYTECODE_LENGTH), LARGEST_CODE),
                       array - 1 + layout->bytecode_start))
        return;
    struct cursor lengths = cursor_over(table->at, table->len),
                  in = cursor_over(bytecodes.at, bytecodes.len);
    for (uint64_t offset = v8_read_number(&lengths); in.left && lengths.left;) {
        compiled_add_row(code, offset, bytecodes.len - in.left + 1);
        offset += v8_read_number(&lengths);
        unsigned bytecode = cursor_u8(&in), width = bytecode < PREFIXES ? 1 + bytecode % 2 : 0;
        bytecode = width ? cursor_u8(&in) : bytecode;
        cursor_take(&in, (uint8_t)sizes.at[width * row + bytecode] - 1U);
    }
}

static uint64_t find_shared(const struct v8_heap *heap, uint64_t data)
{
    uint64_t shared = v8_element(heap, data, heap->layout->data_shared);
    return v8_type(heap, shared) == heap->layout->type_shared
               ? shared
               : v8_field(heap, shared, WRAPPED_SHARED);
}

/* For an address in no object. A page that was given back reads as zeros, as a dead process does.
 */
static bool is_gone(struct memory *memory, uint64_t address, uint64_t stream_before)
{
    return !memory_u64(memory, address) || stream_before / HEAP_PAGE == address / HEAP_PAGE;
}

enum app_code_result v8_read_code(struct memory *memory, const struct interpreter_place *place,
                                  const struct app_frame *frame, struct compiled_code *code)
{
    struct v8_heap heap = v8_heap_open(memory, place);
    const struct v8_layout *layout = heap.layout;
    uint64_t stream = find_stream(&heap, frame->code);
    uint64_t object = layout->major == 10 ? stream : v8_field(&heap, stream, STREAM_CODE);
    struct compiled_header *header = &code->header;
    header->start = stream - 1 + layout->stream_start;
    header->end = header->start + (uint32_t)v8_field(&heap, object, layout->code_size);
    if (!stream || frame->code >= header->end || header->end - header->start > LARGEST_CODE)
        return is_gone(memory, frame->code, stream) ? APP_CODE_FREED : APP_CODE_FOREIGN;
    heap.state->stream_map = heap.state->stream_map ?: v8_field(&heap, stream, 0);

    unsigned kind = v8_field(&heap, object, layout->code_flags) & KIND_MASK;
    uint64_t data = v8_field(&heap, object, layout->code_data), shared = 0;
    uint64_t positions = v8_field(&heap, object, layout->code_positions);
    header->kind = kind == KIND_REGEXP ? V8_REGEXP : V8_STUB;
    if (kind == layout->kind_baseline) {
        header->kind = V8_BASELINE;
        header->owner = v8_bytecode_in(&heap, data);
    } else if (kind > layout->kind_baseline) {
        header->kind = V8_OPTIMISED;
        header->owner = v8_fingerprint(memory, layout, shared = find_shared(&heap, data));
    }
    header->identity = hash_add(
        hash_add(hash_add(hash_add(1, header->start), header->end), header->owner), positions);
    if (header->identity == frame->fingerprint)
        return APP_CODE_UNCHANGED;

    AUTO_BUFFER table = {0};
    v8_read_bytes(&heap, positions, &table);
    if (header->kind == V8_BASELINE)
        read_baseline(&heap, &table, code);
    else if (header->kind == V8_OPTIMISED)
        v8_read_optimised(&heap,
                          (struct v8_optimised){data, shared, cursor_over(table.at, table.len),
                                                kind == layout->kind_baseline + 1},
                          code);
    read_rules(&heap, code);
    /* The collector may have moved its parts meanwhile. */
    heap.memory = &(struct memory){memory->fd};
    bool is_whole = v8_field(&heap, object, layout->code_data) == data &&
                    v8_field(&heap, object, layout->code_positions) == positions &&
                    (header->kind != V8_OPTIMISED || code->scopes.len);
    return is_whole ? APP_CODE_NAMED : APP_CODE_FREED;
}
