#pragma once

#include "query/query.h"

/* A call tree as a table, depth first under one root. */
int tree_serve(const struct query *query, const Pmcd__Tree *request);
