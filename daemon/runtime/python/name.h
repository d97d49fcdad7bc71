/* Reads a code object's name, file and lines. */
#pragma once

#include "runtime/runtime.h"

enum app_code_result python_name(struct memory *memory, const struct interpreter_place *place,
                                 const struct app_frame *frame, struct app_code *code);
