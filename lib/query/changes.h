/* The spikes and lasting shifts of a window, each with the service and the function behind it. */
#pragma once

#include "query/query.h"

int changes_serve(const struct query *query, const Pmcd__Changes *request);
