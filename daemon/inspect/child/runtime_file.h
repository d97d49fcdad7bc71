/* Lets the runtimes look at a binary, through runtime/file.h. */
#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Answers INSPECT_RUNTIME. */
void runtime_file_answer(struct binary *binary, struct buffer *reply);
