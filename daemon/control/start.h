/* From a start request to a run that is ready for the collector. */
#pragma once

#include "control/recording.h"

/* Checks what can be checked without the kernel, and sets the recording's name and target. */
int start_check(struct recording *recording, const Pmcd__Start *request, struct error *error);
/* Opens the events and adds the recording to the store. It can wait, so it runs as a job. */
int start_open(struct recording *recording, const Pmcd__Start *request, struct error *error);
