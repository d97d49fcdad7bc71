#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>

static void *checked(void *allocation)
{
    if (!allocation) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocation;
}

void *mem_alloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *mem_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_copy(const void *bytes, size_t size)
{
    void *copy = mem_alloc(size);
    if (size)
        memcpy(copy, bytes, size);
    return copy;
}

char *mem_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *mem_strndup(const char *text, size_t length)
{
    return checked(strndup(length ? text : "", length));
}

char *mem_printf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void *mem_grow(void *array, size_t *capacity, size_t wanted, size_t size)
{
    *capacity = MAX(MAX(wanted, 4), *capacity + *capacity / 2);
    return checked(reallocarray(array, *capacity, size));
}
