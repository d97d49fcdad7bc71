/* Growable bytes, empty when zeroed, with a NUL after the last so that text can be used as is. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct buffer {
    char *at;
    size_t len, cap;
};

/* Lengthens the buffer and returns the new, unset bytes. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
/* Adds the text and its NUL, as cursor_string reads it. NULL is written as "". */
void buffer_add_string(struct buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
void buffer_truncate(struct buffer *buffer, size_t length);
void buffer_free(struct buffer *buffer);

#define buffer_add_value(buffer, type, value) buffer_add(buffer, &(type){value}, sizeof(type))
#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->at ? buffer->at : "";
}
