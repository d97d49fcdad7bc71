#pragma once

#include "query/query.h"

/* Weights by address, for a client that has the binary: one function's, or one program's. */
int code_serve(const struct query *query, const Pmcd__Code *request);
