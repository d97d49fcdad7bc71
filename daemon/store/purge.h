/* Removes a recording's rows, a little at a time. */
#pragma once

#include "store/writer.h"

/* Does one short step, within the caller's transaction. Returns whether the recording is gone. */
bool purge_step(struct writer *writer, int64_t recording_id);
/* Gives some unused pages back to the filesystem, likewise. Returns whether there were any. */
bool purge_free_pages(struct writer *writer);
