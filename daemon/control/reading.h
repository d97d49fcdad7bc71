/* Requests that need the database. Each runs on a thread and a read-only connection of its own. */
#pragma once

#include "control/connection.h"

struct reading;

bool reading_serves(const Pmcd__Request *request);
/* Serves the connection's request, as soon as a thread is free. */
void reading_start(struct connection *connection);

/* Drops the request of a client that is gone, if it is still waiting, so that none can pile up. */
void reading_withdraw(struct connection *connection);

/* These take NULL. */
void reading_cancel(struct reading *reading);
/* The client has taken all that was sent, so more may come. */
void reading_note_sent(struct reading *reading);
