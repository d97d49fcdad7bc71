/* The request to name a recording's addresses again. */
#pragma once

#include "query/query.h"
#include "store/store.h"

/* Sends a table with a row for each file. It runs as a job. */
int resolve_serve(const struct query *query, struct store *store, struct user caller,
                  const Pmcd__Resolve *request);
