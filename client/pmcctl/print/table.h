/* The tables of the flat report. */
#pragma once

#include "pmcctl/source/answer.h"
#include "query/grouping.h"

/* With the summary above it. */
void table_print(const struct answer *answer, const struct grouping *grouping,
                 const struct options *options);
