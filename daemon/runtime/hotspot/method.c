/* Reads a method's name, file and lines. */
#include "base/scope.h"
#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/structures.h"

enum { HAS_LINES = 1, BODY_IS_HIDDEN = 1 << 12, METHOD_IS_HIDDEN = 1 << 3 };
enum { TAG_OF_TEXT = 1, LARGEST_LINE_TABLE = 1 << 18, LONG_ROW = 0xff };

struct reader {
    const struct memory *memory;
    const struct hotspot_layout *layout;
    const struct hotspot_structures *at;
    struct hotspot_copy body, pool;
};

static bool add_symbol(const struct reader *reader, uint64_t symbol, struct buffer *text)
{
    uint16_t length = memory_u32(reader->memory, symbol + reader->at->symbol_length);
    return length && memory_append(reader->memory, text, MIN(length, APP_LONGEST_NAME),
                                   symbol + reader->at->symbol_text);
}

static bool add_constant(const struct reader *reader, uint64_t index, struct buffer *text)
{
    const struct hotspot_structures *at = reader->at;
    uint64_t tags = hotspot_field(&reader->pool, at->pool_tags, 8) + at->tags_items;
    uint8_t tag;
    return index < hotspot_field(&reader->pool, at->pool_length, 4) &&
           memory_read(reader->memory, &tag, 1, tags + index) && tag == TAG_OF_TEXT &&
           add_symbol(reader,
                      memory_u64(reader->memory, reader->pool.address + at->pool_bytes + 8 * index),
                      text);
}

static int32_t read_signed(const struct reader *reader, struct cursor *in)
{
    uint32_t number = hotspot_read_number(reader->layout, in);
    return (int32_t)(number >> 1 ^ -(number & 1));
}

static int compare_lines(const void *a, const void *b)
{
    const struct app_line *first = a, *second = b;
    return COMPARE(first->position, second->position) ?: COMPARE(second->line, first->line);
}

/* The table follows the bytecodes. Its rows are differences, and need not be in order. */
static void read_lines(const struct reader *reader, struct app_code *code)
{
    const struct hotspot_structures *at = reader->at;
    uint64_t end = reader->body.address + 8 * hotspot_field(&reader->body, at->body_words, 4);
    AUTO_BUFFER table = {0};
    if (hotspot_field(&reader->body, at->body_flags ?: at->body_old_flags, 1) & HAS_LINES)
        memory_append(reader->memory, &table, MIN(end - code->end, LARGEST_LINE_TABLE), code->end);

    VEC(struct app_line) rows = {0};
    struct app_line row = {HOTSPOT_NO_POSITION + 1};
    struct cursor in = cursor_over(table.at, table.len);
    for (unsigned byte; (byte = cursor_u8(&in));) {
        row.position += byte == LONG_ROW ? (uint32_t)read_signed(reader, &in) : byte >> 3;
        row.line += byte == LONG_ROW ? (uint32_t)read_signed(reader, &in) : byte & 7;
        vec_add(&rows, row);
    }
    vec_sort(&rows, compare_lines);
    app_code_add_line(code, HOTSPOT_NO_POSITION, 0);
    vec_each(sorted, &rows)
        app_code_add_line(code, sorted->position, sorted->line);
    vec_free(&rows);
}

/* Java's own stack traces leave out the glue of lambdas, method handles and the like. */
static bool is_hidden(const struct reader *reader, uint64_t method)
{
    const struct hotspot_structures *at = reader->at;
    return at->body_flags
               ? hotspot_field(&reader->body, at->body_flags, 4) & BODY_IS_HIDDEN
               : memory_u32(reader->memory, method + at->method_flags) & METHOD_IS_HIDDEN;
}

static bool read_names(const struct reader *reader, struct app_code *code)
{
    const struct hotspot_structures *at = reader->at;
    uint64_t class = hotspot_field(&reader->pool, at->pool_class, 8);
    struct buffer *name = &code->function;
    if (!add_symbol(reader, memory_u64(reader->memory, class + at->class_name), name))
        return false;
    /* That of a hidden class ends in an address, which differs from run to run. */
    const char *address = strstr(name->at, "+0x");
    buffer_truncate(name, address ? (size_t)(address - name->at) : name->len);

    /* A class has only its file's last part, and its package gives the rest. */
    const char *slash = strrchr(name->at, '/');
    buffer_add(&code->file, name->at, slash ? slash + 1 - name->at : 0);
    if (!add_constant(reader, hotspot_field(&reader->pool, at->pool_file, 2), &code->file))
        buffer_truncate(&code->file, 0);

    for (char *at_slash = name->at; (at_slash = strchr(at_slash, '/'));)
        *at_slash = '.';
    buffer_add_text(name, ".");
    return add_constant(reader, hotspot_field(&reader->body, at->body_name, 2), name);
}

enum app_code_result hotspot_read_method(struct memory *memory,
                                         const struct interpreter_place *place,
                                         const struct app_frame *frame, struct app_code *code)
{
    const struct hotspot_structures *at = hotspot_structures(memory, place);
    struct reader reader = {memory, HOTSPOT_LAYOUT(place), at};
    if (!at ||
        !hotspot_copy(memory, &reader.body, at->body_bytes,
                      memory_u64(memory, frame->code + at->method_body)) ||
        !hotspot_copy(memory, &reader.pool, at->pool_bytes,
                      hotspot_field(&reader.body, at->body_pool, 8)) ||
        !read_names(&reader, code))
        return APP_CODE_UNREADABLE;
    code->start = reader.body.address + at->body_bytes;
    code->end = code->start + hotspot_field(&reader.body, at->body_code_size, 2);
    code->is_hidden = is_hidden(&reader, frame->code);
    read_lines(&reader, code);
    return APP_CODE_NAMED;
}
