/* The part of an inspector that reads a process's memory. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Answers INSPECT_APP_CODE. */
int app_code_answer(int memory_fd, struct cursor question, struct buffer *reply);
