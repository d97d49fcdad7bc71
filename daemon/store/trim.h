/*
 * Removes a recording's oldest rows: first its samples and counts up to some time, then all that
 * only those referred to. Each call is one short step, within the caller's transaction.
 */
#pragma once

#include "store/writer.h"

struct trim {
    int64_t recording_id;
    int64_t limit_ns;     /* nothing from this time on may go */
    int64_t open_segment; /* nor this segment and later ones, which the writer still holds */
    int64_t rows;         /* about so many in a step */
};

struct trimmed {
    int64_t until_ns; /* 0 if there was nothing to do */
    int64_t samples, lost, truncated, counts;
};

struct trimmed trim_advance(struct writer *writer, const struct trim *trim);
/* Returns whether it found anything that trim_advance has left without a use. */
bool trim_tidy(struct writer *writer, const struct trim *trim);
/* Processes, threads and tasks that have not ended are not heard of after this time. */
void trim_close_lives(struct writer *writer, int64_t recording_id, int64_t time_ns);
