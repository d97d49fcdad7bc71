#include "runtime/python/name.h"

#include <unistr.h>

#include "runtime/python/fingerprint.h"
#include "runtime/python/lines.h"

enum { LARGEST_LINE_TABLE = 4 << 20 };

static bool has_type(const struct memory *memory, const struct python_layout *layout,
                     uint64_t object, const char *name)
{
    char found[8];
    size_t size = strlen(name) + 1;
    uint64_t type = memory_u64(memory, object + layout->object_type);
    return memory_read(memory, found, size, memory_u64(memory, type + layout->type_name)) &&
           memcmp(found, name, size) == 0;
}

static void add_character(struct buffer *text, uint32_t character)
{
    /* This is how Python holds a byte of a file's name that was not UTF-8. */
    uint8_t bytes[6] = {character};
    int size =
        character >= 0xdc80 && character <= 0xdcff ? 1 : u8_uctomb(bytes, character, sizeof(bytes));
    buffer_add(text, size > 0 ? (const void *)bytes : "?", MAX(size, 1));
}

static bool read_string(struct memory *memory, const struct python_layout *layout, uint64_t address,
                        struct buffer *text)
{
    struct python_string string;
    AUTO_BUFFER raw = {0};
    if (!has_type(memory, layout, address, "str") ||
        !python_find_string(memory, layout, address, &string) ||
        (string.width != 1 && string.width != 2 && string.width != 4) ||
        !memory_append(memory, &raw, MIN(string.length, APP_LONGEST_NAME) * string.width,
                       string.content))
        return false;
    for (struct cursor in = cursor_over(raw.at, raw.len); in.left;) {
        uint32_t character = 0;
        cursor_copy(&in, &character, string.width);
        add_character(text, character);
    }
    return true;
}

static bool read_lines(struct memory *memory, const struct python_layout *layout,
                       const struct block *object, struct app_code *code)
{
    uint64_t table = block_u64(object, layout->code_lines);
    uint64_t size = memory_u64(memory, table + layout->bytes_length);
    AUTO_BUFFER raw = {0};
    if (!has_type(memory, layout, table, "bytes") || size > LARGEST_LINE_TABLE ||
        !memory_append(memory, &raw, size, table + layout->bytes_content))
        return false;
    python_lines_parse(layout->minor, cursor_over(raw.at, raw.len),
                       (int32_t)block_u32(object, layout->code_first_line), code);
    return true;
}

static enum app_code_result check(struct memory *memory, const struct python_layout *layout,
                                  const struct app_frame *frame, struct block *object)
{
    if (!block_read(memory, object, layout->code_basic_size, frame->code))
        return APP_CODE_UNREADABLE;
    return fingerprint_is(python_fingerprint(memory, layout, object, frame->code),
                          frame->fingerprint)
               ? APP_CODE_NAMED
               : APP_CODE_FREED;
}

static bool read_details(struct memory *memory, const struct python_layout *layout,
                         const struct app_frame *frame, struct app_code *code)
{
    return read_string(memory, layout, frame->details[0], &code->function) &&
           read_string(memory, layout, frame->details[1], &code->file);
}

static bool has_same_details(struct memory *memory, const struct python_layout *layout,
                             const struct app_frame *frame)
{
    uint64_t hash = python_hash_details(memory, layout, frame->details[0], frame->details[1]);
    return hash && !((hash ^ frame->fingerprint) & PYTHON_OF_STRINGS);
}

/* The process runs on meanwhile, so each is checked before and after it is read. */
enum app_code_result python_name(struct memory *memory, const struct interpreter_place *place,
                                 const struct app_frame *frame, struct app_code *code)
{
    const struct python_layout *layout = PYTHON_LAYOUT(place);
    struct block object = {0};
    bool is_read = check(memory, layout, frame, &object) == APP_CODE_NAMED &&
                   has_type(memory, layout, frame->code, "code") &&
                   read_details(memory, layout, frame, code) &&
                   read_lines(memory, layout, &object, code);
    enum app_code_result result = check(memory, layout, frame, &object);
    if (result == APP_CODE_NAMED)
        return is_read ? APP_CODE_NAMED : APP_CODE_UNREADABLE;

    app_code_release(code);
    app_code_add_line(code, 0, 0);
    return has_same_details(memory, layout, frame) && read_details(memory, layout, frame, code) &&
                   has_same_details(memory, layout, frame)
               ? APP_CODE_NAMED
               : result;
}
