/* Translates libdw's view of CFI into our rules. */
#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Appends the rules for the block at a file offset, as INSPECT_RULES describes them. */
void cfi_add_block(struct binary *binary, uint64_t block, struct buffer *reply);
