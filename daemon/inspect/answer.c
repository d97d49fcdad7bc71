#include "inspect/answer.h"

#include "base/mem.h"
#include "base/name.h"
#include "base/scope.h"
#include "inspect/protocol.h"

_Static_assert((int)NAME_LONGEST <= (int)INSPECT_MAX_NAME, "the daemon refuses longer names");

static void add_bounded(struct buffer *reply, const char *text)
{
    AUTO_FREE char *bounded = text ? name_bound(text) : NULL;
    buffer_add_string(reply, bounded);
}

void answer_address(struct buffer *reply, uint64_t start, const char *owner, unsigned functions)
{
    buffer_add_value(reply, uint64_t, start);
    add_bounded(reply, owner);
    buffer_add_value(reply, uint8_t, functions);
}

void answer_function(struct buffer *reply, const char *name, const char *source, unsigned line,
                     unsigned start_line)
{
    add_bounded(reply, name);
    add_bounded(reply, source);
    buffer_add_value(reply, uint32_t, line);
    buffer_add_value(reply, uint32_t, start_line);
}
