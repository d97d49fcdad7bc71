#pragma once

#include "query/query.h"

/* The flat report: a row for each function, module, process and so on, with self and total. */
int report_serve(const struct query *query, const Pmcd__Report *request);
