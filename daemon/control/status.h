/* What the daemon is doing, and what that costs. */
#pragma once

#include "control/connection.h"

int status_send(struct connection *connection);
