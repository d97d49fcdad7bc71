/* The three forms of CPython's line table. Positions are in bytes of bytecode. */
#pragma once

#include "base/cursor.h"
#include "runtime/app_code.h"

/* It adds at least one line. What it cannot make sense of has none. */
void python_lines_parse(unsigned minor, struct cursor table, int32_t first_line,
                        struct app_code *code);
