/* The verdict of --fail-above. These add to a comparison's failures and warnings. */
#pragma once

#include "pmcctl/commands/diff/comparison.h"

/* Whether both sides ran to their ends, without which less work would pass for an improvement. */
void gate_check_ends(struct comparison *comparison);
/* The event that was compared and, unless that was named, the waits that both sides have. */
int gate_check_samples(struct comparison *comparison, struct error *error);
