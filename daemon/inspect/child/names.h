#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Answers INSPECT_NAMES for an ELF file. */
void names_answer(struct binary *binary, const uint64_t *offsets, size_t count,
                  struct buffer *reply);
