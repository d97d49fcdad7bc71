/* Tells the log, and the clients who wait for it, that a recording has started or ended. */
#pragma once

#include "control/recording.h"

/* Also for one that has resumed. From then on, a client that watches it hears of its progress. */
void announce_start(struct recording *recording);
void announce_end(struct recording *recording);
