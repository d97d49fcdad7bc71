/* Which of a fleet's recordings a filter selects. To the views they are one, with the id 0. */
#pragma once

#include "fleet/fleet.h"

/* Sets the selection's event, unit and recording, with notices of all that a reader might wrongly
 * assume; and the summary's losses. */
int fleet_recordings_read(struct profile *profile, const struct fleet *fleet,
                          const Pmcd__Filter *filter);
