#include "runtime/php/name.h"

#include "runtime/php/fingerprint.h"

/* Appends it up to any NUL, after which an anonymous class has where it was declared. */
static bool read_string(const struct memory *memory, const struct php_layout *layout,
                        uint64_t address, struct buffer *text)
{
    if (!address)
        return true;
    uint64_t length = memory_u64(memory, address + layout->string_length);
    if ((memory_u32(memory, address + layout->string_type) & layout->type_mask) !=
            layout->type_string ||
        !memory_append(memory, text, MIN(length, APP_LONGEST_NAME),
                       address + layout->string_content))
        return false;
    buffer_truncate(text, strlen(buffer_text(text)));
    return true;
}

static enum app_code_result check(struct memory *memory, const struct php_layout *layout,
                                  const struct app_frame *frame)
{
    if (fingerprint_is(php_fingerprint(memory, layout, frame), frame->fingerprint))
        return APP_CODE_NAMED;
    uint8_t byte;
    return memory_read(memory, &byte, 1, frame->code ?: frame->details[0]) ? APP_CODE_FREED
                                                                           : APP_CODE_UNREADABLE;
}

enum app_code_result php_name(struct memory *memory, const struct interpreter_place *place,
                              const struct app_frame *frame, struct app_code *code)
{
    const struct php_layout *layout = PHP_LAYOUT(place);
    enum app_code_result result = check(memory, layout, frame);
    if (result != APP_CODE_NAMED)
        return result;
    bool is_read = read_string(memory, layout, frame->code, &code->file) &&
                   read_string(memory, layout, frame->details[1], &code->function);
    buffer_add_text(&code->function, !frame->details[0] ? "{main}" : frame->details[1] ? "::" : "");
    is_read = is_read && read_string(memory, layout, frame->details[0], &code->function);
    /* The process has run on meanwhile. */
    return check(memory, layout, frame) ?: is_read ? APP_CODE_NAMED : APP_CODE_UNREADABLE;
}
