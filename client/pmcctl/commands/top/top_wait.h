/* Keeps 'pmcctl top' in the user's hands while it waits for a daemon that is slow or frozen. */
#pragma once

#include "pmcctl/commands/top/top_screen.h"

/* Takes over the ending signals, and every wait for the daemon. `state` must outlive those. */
void top_wait_begin(const struct top_state *state);
void top_wait_quit(void);
bool top_wait_must_end(void);
/* The status with which to exit, once it must end. */
int top_wait_status(void);
/* From now on nothing is drawn, and the daemon has only a few seconds for each answer. */
void top_wait_leave(void);
/* Whether an answer was abandoned. Every later request then fails. */
bool top_wait_gave_up(void);
