/* Reads a running recording's counters for a client. */
#pragma once

#include "control/recording.h"

/* `recording` may be NULL. Unless this fails, connection_finish is called, now or later. */
int live_read(struct connection *connection, struct recording *recording, struct error *error);
