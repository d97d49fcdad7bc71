/* The request to list events. */
#pragma once

#include "query/query.h"

/* Sends a table of the events whose names match a glob or contain a word, and whether each opens.
 */
int events_serve(const struct query *query, const char *pattern);
