/* Compares two recordings of stat, event by event. */
#pragma once

#include "pmcctl/commands/diff/comparison.h"

/* Fills the comparison and, with --fail-above, judges it. */
int counts_compare(struct comparison *comparison, struct error *error);
/* The table, for JSON. */
json_object *counts_compare_json(const struct comparison *comparison);
