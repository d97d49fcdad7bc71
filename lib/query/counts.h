#pragma once

#include "query/query.h"

/* Adds up stored counts: a row for each event, and for each thread, process or CPU if asked. */
int counts_serve(const struct query *query, const Pmcd__Counts *request);
