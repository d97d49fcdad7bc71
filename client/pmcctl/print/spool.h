/*
 * Writes to a descriptor whose reader may stop, as a pager does. What that reader has not taken
 * then waits in a temporary file, so that the request can end and free its transaction or its
 * place in the daemon. With no room for that file, writing blocks as usual.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct spool {
    int target, file; /* `file` is -1 until it is needed */
    bool can_stall;
    off_t start, end; /* of what waits in the file */
};

/* `target` stays the caller's. */
void spool_init(struct spool *spool, int target);
int spool_write(struct spool *spool, const void *bytes, size_t size);
/* Blocks until the target has all that waits, and removes the file. */
int spool_drain(struct spool *spool);

/* Writes past any spool, and waits for as long as that takes, also on a non-blocking descriptor. */
int spool_write_through(int target, const void *bytes, size_t size);
