/* Where a process of HotSpot keeps things, by the tables in which it describes itself. */
#pragma once

#include "runtime/hotspot/layout.h"

/*
 * Each has a name here, the versions that have it, and its type and field there. It is an offset,
 * or the address of a static field, or without a field the type's size.
 */
#define HOTSPOT_FIELDS(X)                                                         \
    X(heaps, 17, 25, "CodeCache", "_heaps")                                       \
    X(array_length, 17, 25, "GrowableArrayBase", "_len")                          \
    X(array_items, 17, 25, "GrowableArray<int>", "_data")                         \
    X(heap_memory, 17, 25, "CodeHeap", "_memory")                                 \
    X(heap_map, 17, 25, "CodeHeap", "_segmap")                                    \
    X(heap_shift, 17, 25, "CodeHeap", "_log2_segment_size")                       \
    X(space_start, 17, 25, "VirtualSpace", "_low_boundary")                       \
    X(space_end, 17, 25, "VirtualSpace", "_high_boundary")                        \
    X(block_bytes, 17, 25, "HeapBlock", "")                                       \
    X(block_is_used, 17, 25, "HeapBlock::Header", "_used")                        \
    X(blob_bytes, 17, 25, "CodeBlob", "")                                         \
    X(blob_name, 17, 25, "CodeBlob", "_name")                                     \
    X(blob_frame_words, 17, 25, "CodeBlob", "_frame_size")                        \
    X(blob_code_begin, 17, 21, "CodeBlob", "_code_begin")                         \
    X(blob_code_offset, 25, 25, "CodeBlob", "_code_offset")                       \
    X(blob_data_offset, 17, 25, "CodeBlob", "_data_offset")                       \
    X(blob_mutable_data, 25, 25, "CodeBlob", "_mutable_data")                     \
    X(blob_mutable_size, 25, 25, "CodeBlob", "_mutable_data_size")                \
    X(blob_relocation_size, 25, 25, "CodeBlob", "_relocation_size")               \
    X(compiled_bytes, 17, 25, "nmethod", "")                                      \
    X(compiled_method, 17, 21, "CompiledMethod", "_method")                       \
    X(compiled_own_method, 25, 25, "nmethod", "_method")                          \
    X(compiled_id, 17, 25, "nmethod", "_compile_id")                              \
    X(compiled_state, 17, 25, "nmethod", "_state")                                \
    X(compiled_entry, 17, 21, "nmethod", "_verified_entry_point")                 \
    X(compiled_entry_offset, 25, 25, "nmethod", "_verified_entry_offset")         \
    X(compiled_loop_entry, 17, 25, "nmethod", "_osr_entry_point")                 \
    X(compiled_stubs, 17, 25, "nmethod", "_stub_offset")                          \
    X(compiled_original_pc, 17, 25, "nmethod", "_orig_pc_offset")                 \
    X(compiled_deopt, 17, 21, "CompiledMethod", "_deopt_handler_begin")           \
    X(compiled_handle_deopt, 17, 21, "CompiledMethod", "_deopt_mh_handler_begin") \
    X(compiled_deopt_offset, 25, 25, "nmethod", "_deopt_handler_offset")          \
    X(compiled_handle_offset, 25, 25, "nmethod", "_deopt_mh_handler_offset")      \
    X(compiled_metadata, 17, 21, "nmethod", "_metadata_offset")                   \
    X(compiled_scopes, 17, 21, "CompiledMethod", "_scopes_data_begin")            \
    X(compiled_scopes_offset, 25, 25, "nmethod", "_scopes_data_offset")           \
    X(compiled_places, 17, 25, "nmethod", "_scopes_pcs_offset")                   \
    X(compiled_dependencies, 17, 21, "nmethod", "_dependencies_offset")           \
    X(compiled_constants, 25, 25, "nmethod", "_immutable_data")                   \
    X(compiled_constants_size, 25, 25, "nmethod", "_immutable_data_size")         \
    X(place_bytes, 17, 25, "PcDesc", "")                                          \
    X(place_offset, 17, 25, "PcDesc", "_pc_offset")                               \
    X(place_scope, 17, 25, "PcDesc", "_scope_decode_offset")                      \
    X(interpreter, 17, 25, "AbstractInterpreter", "_code")                        \
    X(queue_start, 17, 25, "StubQueue", "_stub_buffer")                           \
    X(queue_size, 17, 25, "StubQueue", "_queue_end")                              \
    X(codelet_bytes, 17, 25, "InterpreterCodelet", "")                            \
    X(codelet_size, 17, 25, "InterpreterCodelet", "_size")                        \
    X(codelet_name, 17, 25, "InterpreterCodelet", "_description")                 \
    X(method_body, 17, 25, "Method", "_constMethod")                              \
    X(method_flags, 17, 17, "Method", "_flags")                                   \
    X(body_bytes, 17, 25, "ConstMethod", "")                                      \
    X(body_pool, 17, 25, "ConstMethod", "_constants")                             \
    X(body_words, 17, 25, "ConstMethod", "_constMethod_size")                     \
    X(body_old_flags, 17, 17, "ConstMethod", "_flags")                            \
    X(body_flags, 21, 25, "ConstMethod", "_flags._flags")                         \
    X(body_code_size, 17, 25, "ConstMethod", "_code_size")                        \
    X(body_name, 17, 25, "ConstMethod", "_name_index")                            \
    X(pool_bytes, 17, 25, "ConstantPool", "")                                     \
    X(pool_class, 17, 25, "ConstantPool", "_pool_holder")                         \
    X(pool_length, 17, 25, "ConstantPool", "_length")                             \
    X(pool_tags, 17, 25, "ConstantPool", "_tags")                                 \
    X(pool_file, 17, 25, "ConstantPool", "_source_file_name_index")               \
    X(tags_items, 17, 25, "Array<u1>", "_data")                                   \
    X(class_name, 17, 25, "Klass", "_name")                                       \
    X(symbol_length, 17, 25, "Symbol", "_length")                                 \
    X(symbol_text, 17, 25, "Symbol", "_body")

struct hotspot_structures {
#define HOTSPOT_MEMBER(name, ...) uint64_t name;
    HOTSPOT_FIELDS(HOTSPOT_MEMBER)
};

/* NULL if the tables cannot be read, or lack something. They are read once for each process. */
const struct hotspot_structures *hotspot_structures(const struct memory *memory,
                                                    const struct interpreter_place *place);
/* Whether they have been found to lack something. */
bool hotspot_is_unfit(const struct memory *memory);

/* A copy of a structure, and one of its fields. One that lies beyond the copy is 0. */
struct hotspot_copy {
    uint64_t address;
    uint8_t bytes[512];
};
bool hotspot_copy(const struct memory *memory, struct hotspot_copy *copy, uint64_t size,
                  uint64_t address);
uint64_t hotspot_field(const struct hotspot_copy *copy, uint64_t offset, unsigned size);
/* A C string's first bytes; empty if it cannot be read. */
struct hotspot_text {
    char text[64];
} hotspot_read_text(const struct memory *memory, uint64_t address);
