/*
 * The bounds-checked reader that all byte parsing goes through. Reading past the end yields zeros
 * and sets `failed`, so a parser reads a whole structure and checks once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

/* Returns the next `size` bytes in place, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left || !cursor->at) {
        cursor->failed = true;
        cursor->left = 0;
        return NULL;
    }
    const uint8_t *bytes = cursor->at;
    cursor->at += size;
    cursor->left -= size;
    return bytes;
}

static inline const void *cursor_take_array(struct cursor *cursor, uint64_t count, size_t size)
{
    return cursor_take(cursor, count > cursor->left / size ? UINT64_MAX : count * size);
}

static inline void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    const void *bytes = cursor_take(cursor, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

#define CURSOR_READER(bits)                                            \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
    {                                                                  \
        uint##bits##_t value;                                          \
        cursor_copy(cursor, &value, sizeof(value));                    \
        return value;                                                  \
    }
CURSOR_READER(8)
CURSOR_READER(16)
CURSOR_READER(32)
CURSOR_READER(64)

/* Returns a NUL-terminated string in place; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
    const char *text = cursor_take(cursor, end ? (uint64_t)(end - cursor->at) + 1 : UINT64_MAX);
    return text ? text : "";
}

/* Returns the bytes up to `separator` or the end, and steps over the separator. */
static inline struct cursor cursor_until(struct cursor *cursor, char separator)
{
    if (!cursor->left)
        return cursor_over("", 0);
    const uint8_t *end = memchr(cursor->at, separator, cursor->left);
    struct cursor part = cursor_over(cursor->at, end ? (size_t)(end - cursor->at) : cursor->left);
    cursor_take(cursor, part.left + (end != NULL));
    return part;
}

/* Steps over `text` if that comes next. */
static inline bool cursor_accept(struct cursor *cursor, const char *text)
{
    size_t length = strlen(text);
    return length <= cursor->left && memcmp(cursor->at, text, length) == 0 &&
           cursor_take(cursor, length);
}

static inline void cursor_skip_blanks(struct cursor *cursor)
{
    while (cursor->left && (*cursor->at == ' ' || *cursor->at == '\t'))
        cursor_take(cursor, 1);
}

/* Reads digits in base 10 or 16, after any blanks. No digit, or too many, is a failure. */
static inline uint64_t cursor_number(struct cursor *cursor, unsigned base)
{
    uint64_t value = 0;
    size_t digits = 0;
    cursor_skip_blanks(cursor);
    for (; digits < cursor->left; digits++) {
        /* A table, since digits and letters follow each other too randomly for a branch. */
        /* clang-format off */
        static const uint8_t one_more[256] = {['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
                                              ['A'] = 11, 12, 13, 14, 15, 16,
                                              ['a'] = 11, 12, 13, 14, 15, 16};
        /* clang-format on */
        unsigned digit = one_more[cursor->at[digits]] - 1U;
        if (digit >= base)
            break;
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            cursor->failed = true;
    }
    return cursor_take(cursor, digits ? digits : UINT64_MAX) ? value : 0;
}
