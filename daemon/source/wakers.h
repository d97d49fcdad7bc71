/* Turns the wakings of the target's threads into rows of the event `wakers`. */
#pragma once

#include "source/late_stacks.h"

struct wakers {
    const struct source *source;
    struct late_stacks firsts; /* by the time of the waking; see capture_detail */
};

void wakers_open(struct wakers *wakers, const struct source *source);
/* For a record of the kind CAPTURE_WAKING. It does nothing if the plan lacks that event. */
void wakers_take(struct wakers *wakers, const union capture_detail *detail, struct sample *sample);
