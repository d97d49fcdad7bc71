#include "runtime/ruby/name.h"

#include "base/text.h"
#include "runtime/ruby/fingerprint.h"
#include "runtime/ruby/lines.h"

static bool read_string(struct memory *memory, const struct ruby_layout *layout, uint64_t address,
                        struct buffer *text)
{
    struct ruby_content string;
    return ruby_find_string(memory, layout, address, &string) &&
           memory_append(memory, text, MIN(string.length, APP_LONGEST_NAME), string.address);
}

/* 0 if it has no such element. */
static uint64_t read_element(struct memory *memory, const struct ruby_layout *layout,
                             uint64_t address, uint64_t index)
{
    struct ruby_content array;
    return ruby_find_array(memory, layout, address, &array) && index < array.length
               ? memory_u64(memory, array.address + 8 * index)
               : 0;
}

/* The names are in an array of arrays of one length, in which each is followed by its Symbol. */
static bool read_symbol(struct memory *memory, const struct interpreter_place *place, uint64_t id,
                        struct buffer *text)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(place);
    uint64_t number = id > layout->last_operator ? id >> (layout->symbol_shift & 63) : id;
    uint64_t parts =
        memory_u64(memory, place->root + layout->root_to_symbols + layout->symbols_names);
    struct ruby_content first;
    if (!layout->root_to_symbols ||
        !ruby_find_array(memory, layout, read_element(memory, layout, parts, 0), &first) ||
        first.length < 2)
        return false;
    uint64_t part = read_element(memory, layout, parts, number / (first.length / 2));
    return read_string(memory, layout,
                       read_element(memory, layout, part, number % (first.length / 2) * 2), text);
}

/* Appends "Cart#" or "Cart.", if the owner has a lasting name. */
static void add_owner(struct memory *memory, const struct ruby_layout *layout, uint64_t owner,
                      struct buffer *text)
{
    uint64_t flags = ruby_read_object(memory, owner);
    bool is_singleton =
        (flags & layout->type_mask) == layout->type_class && flags & layout->class_is_singleton;
    if (is_singleton)
        flags =
            ruby_read_object(memory, owner = memory_u64(memory, owner + layout->class_attached));
    AUTO_BUFFER name = {0};
    if (((flags & layout->type_mask) == layout->type_class ||
         (flags & layout->type_mask) == layout->type_module) &&
        read_string(memory, layout, memory_u64(memory, owner + layout->class_path), &name) &&
        name.len && name.at[0] != '#')
        buffer_printf(text, "%s%c", name.at, is_singleton ? '.' : '#');
}

static bool is_in_method(struct memory *memory, const struct ruby_layout *layout,
                         const struct block *body)
{
    uint64_t outermost =
        memory_u64(memory, block_u64(body, layout->body_outermost) + layout->iseq_body);
    return memory_u32(memory, outermost + layout->body_type) == layout->iseq_type_method;
}

/* A label such as "block in price" ends in the base label, before which the owner goes. */
static bool read_label(struct memory *memory, const struct ruby_layout *layout,
                       const struct block *body, uint64_t owner, struct buffer *text)
{
    AUTO_BUFFER label = {0}, base = {0};
    if (!read_string(memory, layout, block_u64(body, layout->body_label), &label) ||
        !read_string(memory, layout, block_u64(body, layout->body_base_label), &base))
        return false;
    struct cursor shown = cursor_over(buffer_text(&label), strlen(buffer_text(&label)));
    while (layout->minor >= 4 &&
           (cursor_accept(&shown, "rescue in ") || cursor_accept(&shown, "ensure in "))) {
    }
    const char *name = buffer_text(&base);
    if (!owner || !text_ends((const char *)shown.at, name) || !is_in_method(memory, layout, body))
        name = "";
    buffer_add(text, shown.at, shown.left - strlen(name));
    if (*name)
        add_owner(memory, layout, owner, text);
    buffer_add_text(text, name);
    return true;
}

static enum app_code_result check(struct memory *memory, const struct ruby_layout *layout,
                                  const struct app_frame *frame, struct block *body)
{
    if (frame->position != RUBY_NATIVE_METHOD && !ruby_read_body(memory, layout, frame->code, body))
        return APP_CODE_UNREADABLE;
    if (fingerprint_is(ruby_fingerprint(memory, layout, frame, body), frame->fingerprint))
        return APP_CODE_NAMED;
    return frame->position == RUBY_NATIVE_METHOD ? APP_CODE_UNREADABLE : APP_CODE_FREED;
}

enum app_code_result ruby_name(struct memory *memory, const struct interpreter_place *place,
                               const struct app_frame *frame, struct app_code *code)
{
    const struct ruby_layout *layout = RUBY_LAYOUT(place);
    struct block body = {0};
    enum app_code_result result = check(memory, layout, frame, &body);
    if (result != APP_CODE_NAMED)
        return result;
    bool is_read;
    if (frame->position == RUBY_NATIVE_METHOD) {
        add_owner(memory, layout, frame->details[0], &code->function);
        is_read = read_symbol(memory, place, frame->code, &code->function);
    } else {
        is_read = read_label(memory, layout, &body, frame->details[0], &code->function) &&
                  read_string(memory, layout, ruby_path(memory, layout, &body), &code->file) &&
                  ruby_lines_read(memory, layout, &body, code);
    }
    /* The process has run on meanwhile. */
    return check(memory, layout, frame, &body) ?: is_read ? APP_CODE_NAMED : APP_CODE_UNREADABLE;
}
