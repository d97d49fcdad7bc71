/* Reads the label, path and lines of what a Ruby frame runs. */
#pragma once

#include "runtime/runtime.h"

enum app_code_result ruby_name(struct memory *memory, const struct interpreter_place *place,
                               const struct app_frame *frame, struct app_code *code);
