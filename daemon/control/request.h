/* Sends each request to its handler, and has those that start and stop recordings. */
#pragma once

#include "control/connection.h"

/* Serves the connection's request, and sees to it that connection_finish is called. */
void request_dispatch(struct connection *connection);
