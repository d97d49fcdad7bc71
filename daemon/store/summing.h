/*
 * Sums a recording's samples into steps, and those into coarser ones. A step and the mark of how
 * far its level has come are written in one transaction, so a kill can neither double nor drop it.
 */
#pragma once

#include "store/writer.h"

struct summing {
    int64_t recording_id;
    int level;
    int64_t limit_ns; /* nothing from then on is summed; what is finer must be there until then */
    int64_t history_age_ns; /* 0 for no limit */
    int64_t oldest_ns;      /* nor anything older, which would only have to go again */
    uint64_t cap;           /* of the file, by which steps get fewer rows */
};

/* One step at most, within the caller's transaction. The level must not have reached the limit. */
void summing_advance(struct writer *writer, const struct summing *summing);
