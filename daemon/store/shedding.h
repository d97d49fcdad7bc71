/*
 * Every decision to drop rows because the store cannot keep up. Memory must stay bounded while the
 * disk is slow or full, and so must each commit. What is dropped is counted as a loss in its batch,
 * which itself always goes on to the writer.
 */
#pragma once

#include "store/batch.h"

/* How far behind the store is. Any thread may read and write these. */
struct store_load {
    atomic_size_t waiting_bytes;       /* submitted, and not yet committed */
    atomic_bool has_backlog;           /* as much waits as the cap has room for in one commit */
    atomic_int_fast64_t failing_since; /* 0 while writing works */
};

/* While a batch is filled: whether it is too large for another of a long wait's rows. */
bool shedding_refuses_row(struct batch *batch, const struct sample_row *row);

/* Before a batch is posted to the writer. Returns whether all its rows were dropped. */
bool shedding_before_submit(const struct store_load *load, struct batch *batch);

/* What the writer holds when it is about to take a batch. */
struct writer_load {
    uint64_t cap;
    uint64_t uncommitted_bytes; /* of all recordings */
    /* The recording's segments that still wait for names, and so cannot expire. */
    uint64_t open_segment_bytes;
    size_t open_segments;
};
enum { SHEDDING_MAX_SEGMENTS = 4 };

/* Drops the batch's samples if that is too much. Its other rows stay. */
void shedding_before_take(const struct store_load *load, struct writer_load held,
                          struct batch *batch);
