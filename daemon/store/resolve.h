/* Names a recording's stored addresses again, from the files as they are now. */
#pragma once

#include "query/query.h"
#include "store/store.h"

/* Sends a table with a row for each file. It waits on inspectors and the writer, so it is a job. */
int resolve_serve(const struct query *query, struct store *store, struct user caller,
                  const Pmcd__Resolve *request);
/* Completes the names that an earlier daemon was still waiting for. It sends nothing. */
int resolve_pending(const struct query *query, struct store *store);
