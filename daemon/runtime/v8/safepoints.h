/* What optimised code keeps about its calls, so that it can be deoptimised during one. */
#pragma once

#include "runtime/v8/heap.h"

struct v8_safepoint {
    uint32_t offset;     /* of the return address */
    uint32_t trampoline; /* what that is replaced with, once the code is to be deoptimised */
    uint32_t index;      /* of its entry in the code's data */
};
typedef VEC(struct v8_safepoint) v8_safepoint_list;

/* From the table that follows the instructions. Only those that can be deoptimised, in order. */
void v8_read_safepoints(const struct v8_heap *heap, uint64_t table, bool is_maglev,
                        v8_safepoint_list *safepoints);

/* A frame that deoptimising would make. */
struct v8_translated_frame {
    uint32_t literal; /* its function's index among the code's literals */
    uint32_t position;
};

/*
 * Reads the description of frames that begins at an offset. Returns how many there are, outermost
 * first, or 0 if it cannot tell.
 */
size_t v8_read_translation(const struct v8_layout *layout, struct cursor translations,
                           uint64_t offset, struct v8_translated_frame *frames, size_t most);
