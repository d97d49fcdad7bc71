/* The parts of the runtime's interface (runtime/runtime.h), each in a file of its own. */
#pragma once

#include "runtime/hotspot/layout.h"
#include "runtime/runtime.h"

enum app_code_result hotspot_read_method(struct memory *memory,
                                         const struct interpreter_place *place,
                                         const struct app_frame *frame, struct app_code *code);
enum app_code_result hotspot_read_blob(struct memory *memory, const struct interpreter_place *place,
                                       const struct app_frame *frame, struct compiled_code *code);
enum cut hotspot_unwind(struct step *step);

/* Reads a number as HotSpot compresses them, in up to five bytes. */
static inline uint32_t hotspot_read_number(const struct hotspot_layout *layout, struct cursor *in)
{
    /* Later versions leave the byte 0 unused. */
    unsigned unused = layout->major > 17;
    uint32_t number = 0;
    for (unsigned i = 0; i < 5 && !in->failed; i++) {
        unsigned byte = cursor_u8(in);
        number += (byte - unused) << 6 * i;
        if (byte < 192)
            break;
    }
    return number;
}
