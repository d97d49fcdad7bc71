#include "inspect/child/answer.h"

#include <libiberty/demangle.h>

#include "base/mem.h"
#include "base/scope.h"
#include "inspect/protocol.h"

static void add_bounded(struct buffer *reply, const char *text)
{
    buffer_add(reply, text, text ? strnlen(text, INSPECT_MAX_NAME) : 0);
    buffer_add_value(reply, char, 0);
}

void answer_address(struct buffer *reply, uint64_t start, const char *owner, unsigned functions)
{
    buffer_add_value(reply, uint64_t, start);
    add_bounded(reply, owner);
    buffer_add_value(reply, uint8_t, functions);
}

void answer_function(struct buffer *reply, const char *name, const char *source, unsigned line)
{
    add_bounded(reply, name);
    add_bounded(reply, source);
    buffer_add_value(reply, uint32_t, line);
}

char *answer_demangle(const char *symbol)
{
    const char *version = strchr(symbol, '@');
    AUTO_FREE char *plain =
        mem_strndup(symbol, version > symbol ? (size_t)(version - symbol) : strlen(symbol));
    /* Parameters keep overloads apart. */
    return cplus_demangle(plain, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP)
               ?: TAKE(plain);
}
