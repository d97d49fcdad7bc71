/* Finds the spikes and the lasting shifts in a series of rates. */
#pragma once

#include "base/mem.h"

struct series {
    const double *rates; /* one for each step */
    size_t count;
    double sample;   /* what one sample adds to a rate */
    double smallest; /* a spike of less is of no interest, nor a shift of a fifth of that */
};

/* All are indexes of steps. What came before is from `base` to `first`. */
struct shift {
    bool is_spike;
    size_t base, first, end;
    double before, after; /* mean rates */
};

typedef VEC(struct shift) shift_list;

/* Adds them in no order. */
void shifts_find(const struct series *series, shift_list *found);
