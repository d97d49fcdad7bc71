/* The code in one address space, with times, so that a sample meets what was there when it ran. */
#pragma once

#include "model/snapshot.h"

/*
 * Empty when zeroed. A forked one looks code up in `inherited` until it first changes, and only
 * then copies that, since most children end or exec without mapping anything.
 */
struct space {
    VEC(struct mapping) live; /* by address, without overlap */
    VEC(struct mapping) replaced;
    struct snapshot *inherited;
    struct snapshot *snapshot; /* of what is mapped now, if one has been taken */
    uint64_t family;           /* of its snapshots */
    int64_t forked;
    struct mapping *generated; /* the last inherited one that was found, with our own module */
};

struct mappings {
    const struct mapping *at;
    size_t len;
};

/*
 * Adds a mapping at its `since`, over whatever was there, and takes a reference to its module.
 * Returns false if just that was there already.
 */
bool space_map(struct space *space, struct mapping mapping);
/* Valid until the next call on the space. */
const struct mapping *space_find(const struct space *space, uint64_t address, int64_t time);
/* What is mapped now, by address. Inherited generated code may have the parent's module. */
struct mappings space_mappings(const struct space *space);
/* Makes `child` a copy of `parent` as it is now. */
void space_inherit(struct space *child, struct space *parent, int64_t time);
/* Right after that, if there is generated code: takes over the module that stands for it now. */
void space_own_generated_code(struct space *child, struct module *module);
/* Nothing is known to be mapped from this time on. */
void space_forget(struct space *space, int64_t time);
/* Drops what no sample from `horizon` on can meet. */
void space_prune(struct space *space, int64_t horizon);
void space_free(struct space *space);

static inline struct code_address mapping_locate(const struct mapping *mapping, uint64_t address)
{
    return (struct code_address){mapping->module, address - mapping->start + mapping->offset};
}
