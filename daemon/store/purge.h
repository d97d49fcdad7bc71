/* Removes a recording's rows, a little at a time. */
#pragma once

#include "store/writer.h"

/* Does one short step, within the caller's transaction. Returns whether the recording is gone. */
bool purge_step(struct writer *writer, int64_t recording_id);
