#include "fuzz/support.h"

uint64_t choose_number(struct cursor *in, unsigned limit)
{
    return choose_rarely(in) ? cursor_u64(in) : choose(in, limit);
}

void choose_string(struct cursor *in, unsigned longest, struct buffer *out)
{
    for (unsigned length = choose(in, longest + 1); length; length--)
        buffer_add_value(out, uint8_t, cursor_u8(in) ?: 'x');
    buffer_add_value(out, uint8_t, 0);
}

bool damage(struct cursor *in, struct buffer *message)
{
    bool damaged = false;
    for (; message->len && choose(in, 8) == 7; damaged = true) {
        size_t at = cursor_u16(in) % message->len;
        unsigned how = choose(in, 8);
        if (how == 7)
            buffer_truncate(message, at);
        else if (how == 6)
            buffer_add_value(message, uint8_t, cursor_u8(in));
        else
            message->at[at] = (char)cursor_u8(in);
    }
    return damaged;
}

void *exact_copy(const struct buffer *buffer)
{
    return mem_copy(buffer_text(buffer), buffer->len);
}

bool lies_within(const void *part, size_t size, struct cursor whole)
{
    uintptr_t offset = (uintptr_t)part - (uintptr_t)whole.at;
    return !size || (offset <= whole.left && size <= whole.left - offset);
}

const char *read_answer(struct cursor *reply, uint64_t address)
{
    require(cursor_u64(reply) == address);
    cursor_string(reply); /* owner */
    require(cursor_u8(reply) == 1);
    const char *name = cursor_string(reply);
    cursor_string(reply); /* source */
    cursor_u64(reply);    /* its line, and the function's first */
    return name;
}
