/* Reads which functions optimised code is in at each place, with all that is inlined. */
#pragma once

#include "runtime/compiled.h"
#include "runtime/v8/heap.h"

struct v8_optimised {
    uint64_t data, shared; /* the code's, and what its function's closures share */
    struct cursor positions;
    bool is_maglev;
};

/* The code must have its start and end. It gets no scopes if its function has gone. */
void v8_read_optimised(const struct v8_heap *heap, struct v8_optimised optimised,
                       struct compiled_code *code);
