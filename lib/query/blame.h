/*
 * Finds the calls to blame for growth. A function that grew under one caller and not under its
 * others is no slower: it is called more, so the blame goes to that caller.
 */
#pragma once

#include "query/calltree.h"

struct verdict {
    bool is_significant, is_blamed;
    uint32_t grown_callee; /* of one that is blamed: the call below it where the time went, or 0 */
};

/* A new array with a verdict for each call. The tree is of these two, and not inverted. */
struct verdict *blame_calls(const struct calltree *tree, const struct profile *profile,
                            const struct profile *base);
