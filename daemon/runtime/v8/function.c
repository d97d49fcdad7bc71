/* Reads a function's name, script and lines. */
#include "base/text.h"
#include "runtime/v8/heap.h"
#include "runtime/v8/v8.h"

enum { SCRIPT_NAME = 16, FUNCTION_TYPES = 17 };
enum { SCOPE_FLAGS = 8, SCOPE_LOCAL_COUNT = 24, SCOPE_START = 32, MOST_NAMES_IN_PLACE = 74 };
enum { HAS_CLASS_VARIABLE = 1 << 10, HAS_NAME = 3 << 12, HAS_INFERRED_NAME = 1 << 14 };

/* Returns where it begins in its script, or -1. A scope has only the parts that its flags say. */
static int32_t read_name(const struct v8_heap *heap, uint64_t shared, struct buffer *name)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t scope = v8_field(heap, shared, layout->shared_name);
    if (v8_type(heap, scope) != layout->type_scope) {
        v8_read_string(heap, scope, name);
        return -1;
    }
    uint32_t flags = v8_field(heap, scope, SCOPE_FLAGS) >> (layout->major < 13 ? 32 : 0);
    uint64_t locals = (uint32_t)v8_integer(heap, scope, SCOPE_LOCAL_COUNT);
    uint64_t next =
        layout->scope_locals +
        8 * (locals + (locals > MOST_NAMES_IN_PLACE ? 1 : locals) + !!(flags & HAS_CLASS_VARIABLE));
    if (flags & HAS_NAME) {
        v8_read_string(heap, v8_field(heap, scope, next), name);
        next += 16;
    }
    if (flags & HAS_INFERRED_NAME) {
        if (!name->len)
            v8_read_string(heap, v8_field(heap, scope, next), name);
        next += 8;
    }
    return v8_integer(heap, scope, layout->major < 13 ? next : SCOPE_START);
}

static void read_file(const struct v8_heap *heap, uint64_t script, struct buffer *file)
{
    AUTO_BUFFER name = {0};
    if (!v8_read_string(heap, v8_field(heap, script, SCRIPT_NAME), &name) || !*name.at)
        buffer_add_text(file, "[eval]");
    else
        buffer_add_text(file, name.at + (text_starts(name.at, "file:///") ? strlen("file://") : 0));
}

static uint64_t bytecode_of(const struct v8_heap *heap, uint64_t shared)
{
    return v8_bytecode_in(heap, v8_field(heap, shared, V8_SHARED_DATA));
}

/* V8 makes the table only when it needs it. Until then, all is on the function's first line. */
void v8_read_bytecode_lines(const struct v8_heap *heap, uint64_t shared,
                            const struct v8_lines *lines, struct app_code *code)
{
    AUTO_BUFFER table = {0}, name = {0};
    v8_read_bytes(heap, v8_field(heap, bytecode_of(heap, shared), heap->layout->bytecode_positions),
                  &table);
    app_code_add_line(code, V8_NO_POSITION, 0);
    if (!table.len)
        app_code_add_line(code, V8_NO_POSITION + 1,
                          v8_line_at(lines, read_name(heap, shared, &name)));
    struct cursor in = cursor_over(table.at, table.len);
    /* Its offsets count from the entry, which comes just before the first bytecode. */
    struct v8_position row = {0};
    while (
        v8_next_position(&in, &row) &&
        app_code_add_line(code, MAX(row.offset, 1), v8_line_at(lines, v8_character_in(row.bits)))) {
    }
}

static uint64_t shared_of_closure(const struct v8_heap *heap, uint64_t closure)
{
    return v8_type(heap, closure) - heap->layout->type_function < FUNCTION_TYPES
               ? v8_field(heap, closure, heap->layout->function_shared)
               : 0;
}

enum app_code_result v8_read_function(struct memory *memory, const struct interpreter_place *place,
                                      const struct app_frame *frame, struct app_code *code)
{
    struct v8_heap heap = v8_heap_open(memory, place);
    uint64_t shared = frame->code ?: shared_of_closure(&heap, frame->details[1]);
    uint64_t fingerprint = v8_fingerprint(memory, heap.layout, shared);
    if (!fingerprint || (frame->code && (fingerprint ^ frame->details[0]) != frame->fingerprint))
        return APP_CODE_FREED;
    uint64_t script = v8_script_of(&heap, shared);
    if (!frame->code && script && frame->details[0] &&
        bytecode_of(&heap, shared) != frame->details[0])
        return APP_CODE_FREED;

    code->start = code->end = fingerprint;
    int32_t start = read_name(&heap, shared, &code->function);
    if (script) {
        const struct v8_lines *lines =
            frame->details[0] || !code->function.len ? v8_lines_of(&heap, script) : NULL;
        read_file(&heap, script, &code->file);
        /* With its line, or all the callbacks in a file would be one function. */
        if (!code->function.len)
            buffer_printf(&code->function, "<anonymous:%u>", v8_line_at(lines, start));
        if (frame->details[0])
            v8_read_bytecode_lines(&heap, shared, lines, code);
    } else if (!code->function.len) {
        buffer_add_text(&code->function, "builtin");
        code->is_hidden = true;
    }
    /* The process has run on meanwhile. */
    struct memory now = {memory->fd};
    return v8_fingerprint(&now, heap.layout, shared) == fingerprint ? APP_CODE_NAMED
                                                                    : APP_CODE_FREED;
}
