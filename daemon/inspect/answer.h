/* Writes the parts of a reply to INSPECT_NAMES. */
#pragma once

#include "base/buffer.h"

/* Begins the answer for one offset, which `functions` calls of answer_function complete. */
void answer_address(struct buffer *reply, uint64_t start, const char *owner, unsigned functions);
/* Overlong strings are abridged. NULL is written as "". */
void answer_function(struct buffer *reply, const char *name, const char *source, unsigned line,
                     unsigned start_line);
