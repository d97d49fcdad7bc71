/* Finds the functions that a person means, among those of a profile's selected samples. */
#pragma once

#include "query/profile.h"

/* Adds those that fit best to `found`, by (function, location_file). There may be none. */
void lookup_match(const struct profile *profile, ProtobufCBinaryData typed, struct map *found);
/* The same, but where there are samples and none fits, it fails and names one that is near. */
int lookup_functions(const struct profile *profile, ProtobufCBinaryData typed, struct map *found);

static inline bool lookup_has(const struct map *found, const struct location *location)
{
    return map_get(found, location->function, location_file(location)) != 0;
}
