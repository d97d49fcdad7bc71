/* Trades samples of unequal weights for ones of equal weight, for viewers that only count. */
#pragma once

#include "query/profile.h"

struct draw {
    int64_t time_ns;
    uint64_t weight; /* the same for all, give or take 1, so that they add up to the total */
    const struct entry *entry;
};

typedef VEC(struct draw) draw_list;

/*
 * For a profile that keeps every sample apart. A heavy one is drawn several times, and of light
 * ones only some are, so that each stack of each thread gets its share to within one draw. Draws
 * come in the order of time. Fails beyond the caller's memory.
 */
int resample(const struct profile *profile, draw_list *draws);
