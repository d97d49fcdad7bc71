#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/scope.h"
#include "base/text.h"

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    AUTO_FREE char *clean = text_clean(line);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, clean);
}
