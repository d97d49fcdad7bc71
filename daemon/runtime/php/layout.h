/* Where a build of PHP keeps things: offsets, each named for its structure, and some constants. */
#pragma once

#include "model/interpreter.h"

struct php_layout {
    uint32_t minor;
    uint32_t globals_frame;

    uint32_t frame_instruction, frame_function, frame_object, frame_flags, frame_previous;
    uint32_t flag_top; /* native code has called it */
    uint32_t instruction_line;

    uint32_t function_type, function_name, function_class, function_file;
    uint32_t file_first_line, file_last_line; /* counted from function_file */
    uint32_t type_internal, type_user, type_eval;
    uint32_t class_name;

    uint32_t generator_frame, generator_delegate; /* the latter is what it yields from */

    uint32_t string_type, string_length, string_content;
    uint32_t type_mask, type_string, type_object;
} __attribute__((may_alias));

_Static_assert(sizeof(struct php_layout) <= sizeof(struct runtime_layout), "it must fit");

#define PHP_LAYOUT(place) ((const struct php_layout *)&(place)->layout)
