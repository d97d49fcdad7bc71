/* Ruby's table of lines. Positions are in words of an instruction sequence. */
#pragma once

#include "runtime/app_code.h"
#include "runtime/memory.h"
#include "runtime/ruby/layout.h"

/* `body` is a copy of the sequence's. If it succeeds, it has added at least one line. */
bool ruby_lines_read(const struct memory *memory, const struct ruby_layout *layout,
                     const struct block *body, struct app_code *code);
