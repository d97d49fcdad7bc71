/*
 * A recording's life, as one state machine that runs in the control loop.
 *
 *     OPENING -> STARTING -> RUNNING -> CLOSING -> ENDED
 *        |                      ^          |         ^
 *        v                      |          v         |
 *     REFUSED               RESUMING    PAUSED -> STORING_END
 *                               ^        |  ^ '-> LEFT_PAUSED
 *                               |        v  |
 *                               '-- REOPENING, and STORING_PAUSE if it fails for a new reason
 */
#pragma once

#include "control/recording.h"

/* For a new recording that has passed start_check. Its starter's request is finished later. */
void lifecycle_start(struct recording *recording);
/* For a persistent one that an earlier daemon left. */
void lifecycle_resume(struct recording *recording);
/* Ends it for good. `reason` is a constant, and `exit_code` is the command's or UNKNOWN. */
void lifecycle_stop(struct recording *recording, const char *reason, int exit_code);
/* The daemon is ending. So does the recording, unless it is persistent: then it only pauses. */
void lifecycle_note_shutdown(struct recording *recording);
