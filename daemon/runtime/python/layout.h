/* Where a build of CPython keeps things: offsets, each named for its structure. 0 if it has none.
 */
#pragma once

#include "model/interpreter.h"

struct python_layout {
    uint32_t minor, is_free_threaded;

    uint32_t runtime_interpreters, runtime_main_thread;
    uint32_t runtime_active_thread; /* up to 3.11, the one that holds the lock */
    uint32_t interpreter_next, interpreter_threads, interpreter_collecting;
    /* Up to 3.12 the first points at the second, which shows that the offsets around are right. */
    uint32_t interpreter_young_pointer, interpreter_young;

    uint32_t thread_previous, thread_next, thread_interpreter, thread_id;
    uint32_t thread_active_offset, thread_active_mask;
    /* In 3.11 and 3.12 that is a `call`: a structure on the native stack, for each run. */
    uint32_t thread_frame, call_frame, call_previous;

    uint32_t frame_size; /* as far as it is read */
    uint32_t frame_previous, frame_code, frame_owner;
    uint32_t frame_position; /* up to 3.10 an index, and then a pointer */
    uint32_t frame_is_entry; /* 3.11 marks a run's outermost frame */
    /* From 3.12 a run begins with a frame on the native stack, whose owner is at least this. */
    uint32_t owner_native, owner_generator;
    /* Free-threaded 3.14 gives each thread a copy of the bytecode. */
    uint32_t frame_copy_index, code_copies, copies_entries;

    uint32_t code_basic_size; /* from 3.11, the bytecode follows */
    uint32_t code_name, code_file, code_first_line, code_lines, code_first_traceable;

    uint32_t object_type, type_name, type_basic_size, bytes_length, bytes_content;
    uint32_t string_basic_size, string_length, string_ascii_content, string_content;
    uint32_t string_width_offset, string_width_mask, string_compact_offset, string_compact_mask;
    uint32_t string_ascii_offset, string_ascii_mask;

    /* From 3.13 the root begins with offsets for debuggers. These say where each is told. */
    uint32_t told_free_threaded, told_interpreters, told_interpreter_next, told_threads;
    uint32_t told_collector, told_collecting, told_thread_frame, told_thread_id, told_frame_owner;
    uint32_t told_code_name;
} __attribute__((may_alias));

_Static_assert(sizeof(struct python_layout) <= sizeof(struct runtime_layout), "it must fit");

#define PYTHON_LAYOUT(place) ((const struct python_layout *)&(place)->layout)
