#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"

void *buffer_extend(struct buffer *buffer, size_t size)
{
    vec_reserve(buffer, buffer->len + size + 1);
    buffer->len += size;
    buffer->at[buffer->len] = '\0';
    return buffer->at + buffer->len - size;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    void *room = buffer_extend(buffer, size);
    if (size)
        memcpy(room, bytes, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text ? text : "", text ? strlen(text) + 1 : 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    char small[128]; /* most fit, and so are formatted only once */
    int length = vsnprintf(small, sizeof(small), format, arguments);
    if (length >= (int)sizeof(small))
        vsnprintf(buffer_extend(buffer, length), (size_t)length + 1, format, again);
    else if (length >= 0)
        buffer_add(buffer, small, length);
    va_end(again);
    va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->len) {
        buffer->len = length;
        buffer->at[length] = '\0';
    }
}

void buffer_free(struct buffer *buffer)
{
    vec_free(buffer);
}
