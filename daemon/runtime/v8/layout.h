/* Where a build of V8 keeps things: offsets, each named for its object, and some constants. */
#pragma once

#include "model/interpreter.h"

struct v8_layout {
    uint32_t major;
    uint32_t map_type;
    uint32_t function_shared;
    uint32_t shared_name, shared_script, shared_number;
    uint32_t scope_locals;                       /* where their names begin */
    uint32_t bytecode_positions, bytecode_start; /* of a bytecode array */
    /* A table with a row for each width of operands: its distance from the root, and a row's length
     * or 0. */
    int32_t bytecode_sizes;
    uint32_t bytecode_count;

    /* A stream has the instructions. From version 11 on, all else is in a code object. */
    uint32_t stream_start;
    uint32_t code_data, code_positions, code_size, code_flags;
    uint32_t data_shared, data_literals, data_inlined; /* indexes in the data of optimised code */
    uint32_t kind_baseline;

    uint32_t type_function, type_shared, type_script, type_scope, type_debug_info;
    uint32_t type_bytecode, type_interpreter_data, type_code, type_stream;
    uint32_t frame_exit, frame_interpreted, frame_builtin_exit;
} __attribute__((may_alias));

_Static_assert(sizeof(struct v8_layout) <= sizeof(struct runtime_layout), "it must fit");

#define V8_LAYOUT(place) ((const struct v8_layout *)&(place)->layout)

/* These are the same in all versions. First, what a frame has around its frame pointer. */
enum { V8_MARKER = -8, V8_FUNCTION = -16, V8_BYTECODE = -32, V8_OFFSET = -40 };
enum { V8_CALLED_BUILTIN = 24 }; /* in the frame of one that is written in C++ */
enum { V8_SHARED_DATA = 8, V8_SCRIPT_FIRST_LINE = 24, V8_SCRIPT_NUMBER = 64 };

enum { V8_OPERAND_WIDTHS = 3 };

enum v8_code_kind { V8_STUB, V8_REGEXP, V8_BASELINE, V8_OPTIMISED };

/* A function's line table has its lines by bytecode offset, from 1. This is no place in it. */
enum { V8_NO_POSITION };

/* A value is an object's address + 1, or an integer in its upper half. */
#define V8_IS_OBJECT(value) (((value)&7) == 1)
#define V8_IS_INTEGER(value) (!(uint32_t)(value))
