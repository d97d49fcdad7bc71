/* The control thread's event loop: the listening socket, signals, the mailbox and the watchdog. */
#pragma once

#include "control/daemon.h"

/* Serves a listening socket, or a private daemon's one connection, until the daemon ends. */
int loop_run(struct daemon *daemon, int fd, struct error *error);
