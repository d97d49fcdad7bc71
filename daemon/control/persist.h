/* Persistent recordings: they pause when a run ends, and resume as soon as they can until stopped.
 */
#pragma once

#include "control/recording.h"

/* At start-up: takes on those that the database holds. */
void persist_load(struct daemon *daemon);
/* Its run has ended, or could not begin. */
void persist_pause(struct recording *recording, const char *reason);
/* If it is waiting to resume, it looks again at once at what is wanted of it. */
void persist_wake(struct recording *recording);
