/* Notices for recordings that have to share the PMU's counters. */
#pragma once

#include "control/recording.h"

/* As it starts: tells it, and each running one that it competes with. */
void contention_note_others(struct recording *recording);
/* At its end. Counts carry their own times, but samples would hide that some are missing. */
void contention_note_multiplexing(struct recording *recording);
