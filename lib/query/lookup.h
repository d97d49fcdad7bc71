/* Finds the functions of a profile that a person means by a name. */
#pragma once

#include "query/profile.h"

/* Puts the text numbers of those that fit best into `found`. If there are samples, none is a
 * failure. */
int lookup_functions(const struct profile *profile, ProtobufCBinaryData typed, struct map *found);
