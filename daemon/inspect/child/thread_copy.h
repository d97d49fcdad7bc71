/* Copies what the BPF program would at a sample, for a thread that is not running. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Answers INSPECT_THREAD. */
int thread_copy_answer(int memory_fd, struct cursor question, struct buffer *reply);
