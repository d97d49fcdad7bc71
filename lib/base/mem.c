#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>

void (*mem_on_exhaustion)(void);

void *mem_checked(void *allocation)
{
    if (allocation)
        return allocation;
    if (mem_on_exhaustion)
        mem_on_exhaustion();
    fputs("out of memory\n", stderr);
    abort();
}

void *mem_alloc(size_t size)
{
    return mem_checked(malloc(size ? size : 1));
}

void *mem_zeroed(size_t count, size_t size)
{
    return mem_checked(calloc(count ? count : 1, size ? size : 1));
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
    return text ? mem_checked(strdup(text)) : NULL;
}

char *mem_strndup(const char *text, size_t length)
{
    return mem_checked(strndup(length ? text : "", length));
}

char *mem_printf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return mem_checked(length < 0 ? NULL : text);
}

void *mem_grow(void *array, size_t *capacity, size_t wanted, size_t size)
{
    *capacity = MAX(MAX(wanted, 4), *capacity + *capacity / 2);
    return mem_checked(reallocarray(array, *capacity, size));
}
