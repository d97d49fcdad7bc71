#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, int code, const char *format, ...)
{
    /* Formatted aside, so that a message can wrap the one it replaces. */
    char text[sizeof(error->text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(error->text, text, strlen(text) + 1);
    error->code = code;
}
