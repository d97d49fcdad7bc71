/* An older daemon passes over the fields that it does not know, and so would answer another
 * question. */
#pragma once

#include "wire/wire.h"

/* Fails if a daemon of that Hello.revision cannot serve the request. */
int revision_check(const Pmcd__Request *request, uint32_t revision, struct error *error);
