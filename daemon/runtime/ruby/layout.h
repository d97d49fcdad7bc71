/* Where a build of Ruby keeps things: offsets, each named for its structure, and some constants. 0
 * if it has none. */
#pragma once

#include "model/interpreter.h"

struct ruby_layout {
    uint32_t minor;

    /* Lists are rings of links, each of which has the next and then the previous. */
    uint32_t vm_ractors, vm_main_thread, ractor_link, ractor_threads, ractor_running;
    uint32_t thread_link, thread_ractor, thread_context;
    uint32_t thread_native, thread_id; /* from 3.2 the id is in the native thread */
    uint32_t context_stack, context_stack_words, context_frame; /* one for each fiber */

    uint32_t frame_size, frame_pc, frame_iseq, frame_environment;
    uint32_t frame_kind_mask, frame_kind_native, frame_kind_dummy, frame_kind_rescue;
    uint32_t flag_finish, flag_local;

    /* The internal objects, by the flags that they begin with. */
    uint32_t memo_mask, memo_method, memo_variables, memo_iseq;
    uint32_t variables_method, method_definition, method_owner, definition_name;

    uint32_t iseq_body, iseq_type_method;
    uint32_t body_type, body_length, body_code, body_path, body_base_label, body_label;
    uint32_t body_first_line, body_lines, body_line_count, body_line_index, body_outermost;
    uint32_t line_size, line_number;

    uint32_t type_mask, type_string, type_array, type_class, type_module;
    uint32_t string_is_apart, string_pointer, string_content, string_length;
    uint32_t string_length_mask; /* 3.1 has a short string's length among its flags */
    uint32_t array_is_embedded, array_length_mask, array_length, array_pointer, array_content;
    uint32_t class_path, class_attached, class_is_singleton;
    uint32_t symbols_names, first_last_symbol, last_operator, symbol_shift;

    /* No header has these. They are found in the binary. */
    int32_t root_to_symbols;
    uint32_t vm_heap, heap_flags, flag_collecting;
} __attribute__((may_alias));

_Static_assert(sizeof(struct ruby_layout) <= sizeof(struct runtime_layout), "it must fit");

#define RUBY_LAYOUT(place) ((const struct ruby_layout *)&(place)->layout)

/* The words of a frame's environment that end where it points. */
struct ruby_environment {
    uint64_t method, outer, flags;
};

/* In place of a position: `code` is no body, but the symbol of a method that is written in C. */
enum { RUBY_NATIVE_METHOD = INT32_MAX };
