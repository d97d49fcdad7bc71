/* What a request asks to measure, and the tasks whose end is the recording's. */
#pragma once

#include "control/recording.h"

/* Sets the plan's scope and search, and describes them in untrusted bytes. */
int target_check(struct recording *recording, struct buffer *description, struct error *error);
/* Before any event is opened: the tasks that were named must exist, and be the caller's to measure.
 */
int target_find_listed(struct run *run, int proc, bool is_detached, struct error *error);
/* Afterwards: those that a search has found. */
void target_add_found(struct run *run, int proc, bool is_detached);
