/* The code in one address space, with times, so that a sample meets what was there when it ran. */
#pragma once

#include "base/mem.h"
#include "inspect/module.h"

struct mapping {
    uint64_t start, end, offset;
    int64_t since, until;  /* monotonic */
    struct module *module; /* a reference */
    bool stored;
};

/* Empty when zeroed. */
struct space {
    VEC(struct mapping) live; /* by address, without overlap */
    VEC(struct mapping) replaced;
};

/*
 * Adds a mapping at its `since`, over whatever was there, and takes a reference to its module.
 * Returns false if just that was there already.
 */
bool space_map(struct space *space, struct mapping mapping);
/* Valid until the space changes. */
const struct mapping *space_find(const struct space *space, uint64_t address, int64_t time);
/* Makes `child` a copy of `parent` as it is now. */
void space_inherit(struct space *child, const struct space *parent, int64_t time);
/* Nothing is known to be mapped from this time on. */
void space_forget(struct space *space, int64_t time);
/* Drops what no sample from `horizon` on can meet. */
void space_prune(struct space *space, int64_t horizon);
void space_free(struct space *space);

static inline struct code_address mapping_locate(const struct mapping *mapping, uint64_t address)
{
    return (struct code_address){mapping->module, address - mapping->start + mapping->offset};
}
