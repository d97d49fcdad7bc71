/* Brings back the persistent recordings that the database holds. */
#pragma once

#include "control/daemon.h"

/* At start-up. */
void persist_load(struct daemon *daemon);
