/* Where a build of HotSpot has the variables that its own tables leave out. */
#pragma once

#include "model/interpreter.h"
#include "runtime/memory.h"

struct hotspot_layout {
    uint32_t major;
    /* Each is a distance from the root, which is the table of fields. */
    int32_t types;
    int32_t code_epoch; /* grows before any method that has run since can be freed */
    int32_t dead_loaders, redefinitions;
    int32_t keeps_frame_pointer, dumps_perf_map;
    int32_t return_barrier; /* of virtual threads, or 0 */
} __attribute__((may_alias));

#define HOTSPOT_LAYOUT(place) ((const struct hotspot_layout *)&(place)->layout)

/* What is in a row of those tables. */
enum { HOTSPOT_FIELD_SIZE = 48, HOTSPOT_FIELD_IS_STATIC = 24, HOTSPOT_FIELD_OFFSET = 32 };
enum { HOTSPOT_FIELD_ADDRESS = 40, HOTSPOT_TYPE_SIZE = 40, HOTSPOT_TYPE_BYTES = 32 };

enum hotspot_code_kind { HOTSPOT_STUB, HOTSPOT_INTERPRETER, HOTSPOT_METHOD };
/* The details of a method's code, and of a stub's. */
enum { HOTSPOT_DEOPTIMISER, HOTSPOT_HANDLE_DEOPTIMISER, HOTSPOT_ORIGINAL_PC, HOTSPOT_STUBS };
/* The interpreter's bounds are given only for the stubs that deoptimise. */
enum { HOTSPOT_RETURN_BARRIER, HOTSPOT_INTERPRETER_START, HOTSPOT_INTERPRETER_END };

/* A method's line table has its lines by bytecode index, from 1. This is no place in it. */
enum { HOTSPOT_NO_POSITION };

SHARED_INLINE uint64_t hotspot_fingerprint(uint64_t method)
{
    return hash_add(1, method);
}

SHARED_INLINE void hotspot_read_epochs(const struct memory *memory,
                                       const struct interpreter_place *place,
                                       uint64_t epochs[EPOCHS])
{
    const struct hotspot_layout *layout = HOTSPOT_LAYOUT(place);
    epochs[EPOCH_OF_CODE] = memory_u64(memory, place->root + layout->code_epoch);
    epochs[EPOCH_OF_FUNCTIONS] = memory_u64(memory, place->root + layout->dead_loaders) +
                                 memory_u64(memory, place->root + layout->redefinitions);
}
