/* One piece of HotSpot's code cache, as it is being read. */
#pragma once

#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/structures.h"

struct blob {
    const struct memory *memory;
    const struct hotspot_layout *layout;
    const struct hotspot_structures *at;
    struct hotspot_copy header;
    struct compiled_code *code; /* with its start and end */
};

static inline uint64_t blob_field(const struct blob *blob, uint64_t offset, unsigned size)
{
    return hotspot_field(&blob->header, offset, size);
}

/* The address that a field gives as a distance from the header. */
static inline uint64_t blob_part(const struct blob *blob, uint64_t offset)
{
    return blob->header.address + (int32_t)blob_field(blob, offset, 4);
}

/* For a compiled method, in scopes.c. False if it has no table of them, as a native one has not. */
bool blob_read_scopes(const struct blob *blob);
