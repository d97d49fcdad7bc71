/*
 * Keeps a request's transactions from holding up the writer. They obey its demands
 * (db/wal_demand.h) and the caller's limits on time, even while the sink is blocked.
 */
#pragma once

#include "query/query.h"

typedef int guard_body(const struct query *query, const Pmcd__Request *request);

/* Runs `body`; a second time if it had to give way before it had sent anything. */
int guard_run(const struct query *query, const Pmcd__Request *request, guard_body *body);
