/* Recordings that are deleted once their client has gone, however it ended. For the control loop.
 */
#pragma once

#include "control/recording.h"

/* For a recording that has just started. It does nothing unless that was asked to be temporary. */
void temporary_note_start(const struct recording *recording);
void temporary_note_end(const struct recording *recording);
void temporary_forget_client(struct daemon *daemon, const struct connection *client);
