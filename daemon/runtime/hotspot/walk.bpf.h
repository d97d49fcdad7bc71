/* Java's frames are on the native stack. All that a sample needs besides is when it was taken. */
#pragma once

#include "bpf/walk.bpf.h"
#include "runtime/hotspot/layout.h"

SHARED_FUNCTION int hotspot_step(struct walk *walk)
{
    if (!walk)
        return WALK_FAILED;
    struct app_frame frame = {.kind = APP_EPOCHS};
    hotspot_read_epochs(&walk->memory, &walk->place, frame.details);
    walk_add(walk, frame);
    return WALK_ENDED;
}
