/* What a server's refusal means, and what to do about it. */
#pragma once

#include "fleet/address.h"

/* These three always fail. */
int refusal_explain(const struct address *address, long status, const char *body,
                    struct error *error);
int refusal_explain_redirect(const struct address *address, long status, const char *location,
                             struct error *error);
/* For a success that cannot have come from ClickHouse. */
int refusal_explain_other_server(const struct address *address, struct error *error);

/* A server that fails after it has sent its status ends the body with the exception. Returns where
 * that begins, or NULL. */
const char *refusal_find_exception(const struct buffer *body);
