#pragma once

#include "query/query.h"

/* Two profiles side by side, by name, with what sampling alone cannot explain first. */
int diff_serve(const struct query *query, const Pmcd__Diff *request);
