/* From a start request to a run that is ready for the collector. */
#pragma once

#include "control/recording.h"

/* Checks what can be checked without the kernel, and sets the recording's target. */
int start_check(struct recording *recording, struct error *error);
/* Opens the events and adds the recording to the store. It can wait, so it runs as a job. */
int start_open(struct recording *recording, struct error *error);
