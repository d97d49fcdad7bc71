/* Keeps the daemon's status, and each recording, true about the proc connector. */
#pragma once

#include "control/recording.h"

/* Call once, before any recording begins. */
void tracking_begin(struct daemon *daemon);
