#pragma once

#include "query/query.h"

/* The process images of a recording in tree order, each with its share of the samples. */
int ps_serve(const struct query *query, const Pmcd__Filter *filter);
