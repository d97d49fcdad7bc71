/* The one entry for readers. The daemon serves it over the socket, and clients call it on a file.
 */
#pragma once

#include "query/query.h"

bool serve_handles(const Pmcd__Request *request);
/*
 * Sends every reply but the final one. `db` is a read-only connection, used for nothing else; or
 * NULL with the caller's fill_profile, for a report, tree, diff or export.
 */
int serve_request(sqlite3 *db, const Pmcd__Request *request, const struct query_caller *caller,
                  const struct reply_sink *sink, struct error *error);
