/* Profiles in the formats of other tools. */
#pragma once

#include "base/buffer.h"
#include "query/profile.h"

int export_serve(const struct query *query, const Pmcd__Export *request);

/* What a format writes to. It appends to `pending`, and calls export_flush now and then. */
struct export
{
    const struct profile *profile;
    const Pmcd__Export *request;
    struct buffer pending;
};

/* Sends the whole chunks that are pending. */
int export_flush(struct export *export);

int folded_write(struct export *export);
