/* Finds the code at an address, and works out how its frames are unwound. */
#include "runtime/hotspot/blob.h"

#include "base/text.h"
#include "runtime/follower.h"

enum { MAX_HEAPS = 8, MAX_HOPS = 4096, FREE_SEGMENT = 0xff, LARGEST_BLOB = 4 << 20 };
/* As a frame_rule numbers them. The interpreter is given its caller's stack pointer in r13. */
enum { RDX = 1 + 1, R13 = 13 + 1 };

/* A byte for each segment of a heap says how far back to look for the start of its block. */
static uint64_t find_block(const struct blob *blob, uint64_t heap_address, uint64_t address)
{
    const struct hotspot_structures *at = blob->at;
    struct hotspot_copy heap;
    hotspot_copy(blob->memory, &heap, at->heap_shift + 4, heap_address);
    uint64_t start = hotspot_field(&heap, at->heap_memory + at->space_start, 8),
             end = hotspot_field(&heap, at->heap_memory + at->space_end, 8),
             map = hotspot_field(&heap, at->heap_map + at->space_start, 8),
             shift = hotspot_field(&heap, at->heap_shift, 4) % 32;
    uint64_t segment = (address - start) >> shift;
    uint8_t back;
    for (unsigned hops = 0; address >= start && address < end && hops < MAX_HOPS; hops++) {
        if (!memory_read(blob->memory, &back, 1, map + segment) || back == FREE_SEGMENT)
            return UINT64_MAX;
        if (!back)
            return start + (segment << shift);
        segment -= back;
    }
    return 0;
}

static enum app_code_result find_blob(struct blob *blob, uint64_t address)
{
    const struct hotspot_structures *at = blob->at;
    uint64_t list = memory_u64(blob->memory, at->heaps), heaps[MAX_HEAPS], block = 0;
    size_t count = MIN(memory_u32(blob->memory, list + at->array_length), MAX_HEAPS);
    if (!count || !memory_read(blob->memory, heaps, count * sizeof(*heaps),
                               memory_u64(blob->memory, list + at->array_items)))
        return APP_CODE_UNREADABLE;
    for (size_t i = 0; i < count && !block; i++)
        block = find_block(blob, heaps[i], address);
    if (!block)
        return APP_CODE_FOREIGN;
    if (!(uint8_t)memory_u32(blob->memory, block + at->block_is_used) ||
        !hotspot_copy(blob->memory, &blob->header, at->blob_bytes, block + at->block_bytes))
        return APP_CODE_FREED;

    struct compiled_header *header = &blob->code->header;
    header->start = at->blob_code_offset ? blob_part(blob, at->blob_code_offset)
                                         : blob_field(blob, at->blob_code_begin, 8);
    header->end = blob_part(blob, at->blob_data_offset);
    return address >= header->start && address < header->end &&
                   header->end - header->start <= LARGEST_BLOB
               ? APP_CODE_NAMED
               : APP_CODE_FREED;
}

/* Many routines can share a blob, and most begin with `push rbp; mov rbp, rsp`. */
static void follow_stubs(struct follower *follower, struct compiled_code *code)
{
    static const uint8_t enter[] = {0x55, 0x48, 0x8b, 0xec};
    /* Stubs without frames, with data between them. More are added later. */
    if (text_equal(code->name.at, "vtable chunks"))
        follower->code.left = 0;
    /* It is jumped to, with the place that has thrown in a register. */
    bool is_for_throws = text_equal(code->name.at, "ExceptionBlob");
    /* It also aligns a stack pointer that is aligned already, and relies on that. */
    static const uint8_t align[] = {0x48, 0x83, 0xe4, 0xf0};
    const uint8_t *aligning =
        is_for_throws ? memmem(follower->code.at, follower->code.left, align, sizeof(align)) : NULL;
    if (aligning)
        follower_run(follower, aligning - follower->code.at + sizeof(align),
                     (struct frame_rule){16, .saves_fp = true}, NULL);
    follower_run(follower, 0,
                 is_for_throws ? (struct frame_rule){.pc_register = RDX} : FRAME_AT_ENTRY_RULE,
                 NULL);
    follower_run_from_each(follower, enter, sizeof(enter), FRAME_AT_ENTRY_RULE, NULL);
    follower_run_rest(follower, 0, SIZE_MAX, FRAME_AT_ENTRY_RULE);
    follower_finish(follower, FRAME_AT_ENTRY_RULE, code);
}

/* It is a row of codelets, each with a name. All but a few begin inside an interpreted frame. */
static void follow_interpreter(const struct blob *blob, struct follower *follower, uint64_t queue)
{
    const struct hotspot_structures *at = blob->at;
    const struct frame_rule inside = {FRAME_DISTANCE_UNKNOWN, true, true, .sp_register = R13};
    uint64_t start = blob->code->header.start;
    uint64_t first = memory_u64(blob->memory, queue + at->queue_start),
             after = first + memory_u32(blob->memory, queue + at->queue_size);
    after = MIN(after, blob->code->header.end);
    for (uint64_t codelet = MAX(first, start), size = 1; size && codelet < after; codelet += size) {
        size = memory_u32(blob->memory, codelet + at->codelet_size);
        struct hotspot_text name =
            hotspot_read_text(blob->memory, memory_u64(blob->memory, codelet + at->codelet_name));
        struct frame_rule rule = inside;
        if (text_starts(name.text, "method entry point"))
            rule = (struct frame_rule){8, .sp_register = R13};
        else if (text_starts(name.text, "slow signature handler"))
            rule = FRAME_AT_ENTRY_RULE;
        follower_run_rest(follower, codelet - start + at->codelet_bytes, codelet - start + size,
                          rule);
    }
    follower_finish(follower, inside, blob->code);
}

static void note_interpreter(const struct blob *blob)
{
    const struct hotspot_structures *at = blob->at;
    uint64_t queue = memory_u64(blob->memory, at->interpreter),
             start = memory_u64(blob->memory, queue + at->queue_start);
    blob->code->header.details[HOTSPOT_INTERPRETER_START] = start;
    blob->code->header.details[HOTSPOT_INTERPRETER_END] =
        start + memory_u32(blob->memory, queue + at->queue_size);
}

/* Its frame has one size, but at its entries and after `add rsp, SIZE; pop rbp`. */
static void follow_method(const struct blob *blob, struct follower *follower, int32_t size)
{
    const struct hotspot_structures *at = blob->at;
    const struct frame_rule inside = {size, .saves_fp = true};
    uint64_t start = blob->code->header.start;
    uint64_t entry = at->compiled_entry_offset ? blob_field(blob, at->compiled_entry_offset, 2)
                                               : blob_field(blob, at->compiled_entry, 8) - start;
    uint64_t loop_entry = blob_field(blob, at->compiled_loop_entry, 8) - start;
    follower_run(follower, entry, FRAME_AT_ENTRY_RULE, &inside);
    follower_run(follower, loop_entry, FRAME_AT_ENTRY_RULE, &inside);
    follower_run_rest(follower, 0, entry, FRAME_AT_ENTRY_RULE); /* which checks the receiver */

    uint32_t locals = size - 16;
    const uint8_t leave_short[] = {0x48, 0x83, 0xc4, locals, 0x5d},
                  leave_long[] = {0x48,        0x81,         0xc4,         locals,
                                  locals >> 8, locals >> 16, locals >> 24, 0x5d};
    if (locals <= INT8_MAX)
        follower_run_from_each(follower, leave_short, sizeof(leave_short), inside, NULL);
    else
        follower_run_from_each(follower, leave_long, sizeof(leave_long), inside, NULL);
    follower_finish(follower, inside, blob->code);
}

static void read_method(const struct blob *blob, struct follower *follower)
{
    const struct hotspot_structures *at = blob->at;
    struct compiled_header *header = &blob->code->header;
    header->kind = HOTSPOT_METHOD;
    if (!blob_read_scopes(blob)) {
        follow_stubs(follower, blob->code);
        return;
    }
    bool has_offsets = at->compiled_deopt_offset;
    header->details[HOTSPOT_DEOPTIMISER] = has_offsets ? blob_part(blob, at->compiled_deopt_offset)
                                                       : blob_field(blob, at->compiled_deopt, 8);
    header->details[HOTSPOT_HANDLE_DEOPTIMISER] =
        has_offsets ? blob_part(blob, at->compiled_handle_offset)
                    : blob_field(blob, at->compiled_handle_deopt, 8);
    header->details[HOTSPOT_ORIGINAL_PC] = blob_field(blob, at->compiled_original_pc, 4);
    header->details[HOTSPOT_STUBS] = blob_part(blob, at->compiled_stubs);
    follow_method(blob, follower, (int32_t)(blob_field(blob, at->blob_frame_words, 4) % 65536 * 8));
}

enum app_code_result hotspot_read_blob(struct memory *memory, const struct interpreter_place *place,
                                       const struct app_frame *frame, struct compiled_code *code)
{
    const struct hotspot_structures *at = hotspot_structures(memory, place);
    struct blob blob = {memory, HOTSPOT_LAYOUT(place), at, .code = code};
    enum app_code_result result = at ? find_blob(&blob, frame->code) : APP_CODE_UNREADABLE;
    if (result != APP_CODE_NAMED)
        return result;
    struct compiled_header *header = &code->header;
    uint64_t name_address = blob_field(&blob, at->blob_name, 8);
    struct hotspot_text name = hotspot_read_text(memory, name_address);
    bool is_method = text_equal(name.text, "nmethod") || text_equal(name.text, "native nmethod");
    if (is_method)
        hotspot_copy(memory, &blob.header, at->compiled_bytes, blob.header.address);
    if (!*name.text || (is_method && (int8_t)blob_field(&blob, at->compiled_state, 1) < 0))
        return APP_CODE_FREED; /* it is still in the making */
    header->identity = hash_add(hash_add(hash_add(1, header->start), name_address),
                                is_method ? blob_field(&blob, at->compiled_id, 4) : header->end);
    if (header->identity == frame->fingerprint)
        return APP_CODE_UNCHANGED;

    AUTO_BUFFER bytes = {0};
    if (!memory_append(memory, &bytes, header->end - header->start, header->start))
        return APP_CODE_UNREADABLE;
    struct follower follower = {cursor_over(bytes.at, bytes.len)};
    if (is_method) {
        read_method(&blob, &follower);
        return APP_CODE_NAMED;
    }
    buffer_add_text(&code->name, name.text);
    if (text_equal(name.text, "Interpreter")) {
        header->kind = HOTSPOT_INTERPRETER;
        follow_interpreter(&blob, &follower, memory_u64(memory, at->interpreter));
    } else {
        int32_t barrier = blob.layout->return_barrier;
        header->details[HOTSPOT_RETURN_BARRIER] =
            barrier ? memory_u64(memory, place->root + barrier) : 0;
        if (text_equal(name.text, "DeoptimizationBlob") ||
            text_equal(name.text, "UncommonTrapBlob"))
            note_interpreter(&blob);
        follow_stubs(&follower, code);
    }
    return APP_CODE_NAMED;
}
