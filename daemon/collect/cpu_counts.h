/* Counting by CPU, in each of its forms. */
#pragma once

#include "collect/ledger.h"

/* METHOD_COUNT_CPUS: enters what each CPU counted since the last call. */
void cpu_counts_read(struct ledger *ledger, bool is_last);
/* METHOD_COUNT_TASK_CPUS: likewise, for the target's threads together. */
void cpu_counts_read_tasks(struct ledger *ledger);

/* METHOD_COUNT_SWITCHES: credits each task with what its CPU counted while it ran. */
void cpu_counts_drain_switches(struct ledger *ledger, struct ring *ring, uint64_t head,
                               uint8_t *scratch);
/* Credits the tasks that were running when the counters stopped. */
void cpu_counts_end_switches(struct ledger *ledger);
