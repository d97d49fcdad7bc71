/* Joins connections with the handlers of requests, and ends what depends on a client. */
#pragma once

#include "control/daemon.h"

/* Takes over a client's socket. */
void server_accept(struct daemon *daemon, int fd);
/* Stops or pauses all recordings, and leaves the loop once they are stored. */
void server_shut_down(struct daemon *daemon);
