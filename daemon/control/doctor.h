/* Tries what the daemon relies on, and says what to do about whatever fails. */
#pragma once

#include "control/daemon.h"
#include "query/query.h"

/* Sends a table of checks. It runs as a job, so it uses only what never changes in `daemon`. */
int doctor_serve(const struct query *query, const struct daemon *daemon,
                 const struct config *config);
