/* The sources that count by CPU. */
#pragma once

#include "source/source.h"

/* What each CPU counts. */
struct source *cpu_counts_new(struct source base);
/* What the target's threads together count on each CPU. */
struct source *cpu_counts_new_of_tasks(struct source base);
/* Credits each task with what its CPU counted while it ran, by a reading at each context switch. */
struct source *cpu_counts_new_by_switch(struct source base);
