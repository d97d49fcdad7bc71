/* Counts in the fields of 'perf stat -x', for the scripts that read those. */
#pragma once

#include "pmcctl/print/runs.h"

/* One line for each row. With `runs` they are totals, which get derived figures and metrics. */
void separated_print(const struct answer *counts, const char *separator, const struct runs *runs,
                     int64_t elapsed_ns);
