/* What a server's refusal means, and what to do about it. */
#pragma once

#include "fleet/address.h"

/* Always fails. */
int refusal_explain(const struct address *address, long status, const char *body,
                    struct error *error);
