/* Reads the settings again, and applies them if all are good. */
#pragma once

#include "control/daemon.h"

void reload_start(struct daemon *daemon);
