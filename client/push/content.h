/* Stacks and frames under the hashes of what they say, so that all hosts share them. */
#pragma once

#include "push/shipper.h"
#include "query/profile.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct content {
    struct shipper *shipper;
    const struct profile *profile;
    uint16_t day; /* each day has its own copies, and so expires alone */

    VEC(uint64_t) by_location, by_node, chain; /* hashes, or 0 */
};

struct content_hashes {
    uint64_t stack, leaf;
};

/* Adds the rows of that node's stack and its frames, unless the server has them. */
struct content_hashes content_add(struct content *content, uint32_t node);
void content_release(struct content *content);
