/* Reads the strings that a PHP frame points to. */
#pragma once

#include "runtime/runtime.h"

enum app_code_result php_name(struct memory *memory, const struct interpreter_place *place,
                              const struct app_frame *frame, struct app_code *code);
