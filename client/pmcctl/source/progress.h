/* A line on the terminal that tells of a request which takes long. Elsewhere it does nothing. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "wire/wire.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct progress {
    const char *doing;
    const struct reply_sink *sink; /* may be NULL */
    bool data_goes_to_file;        /* and so leaves the terminal to us */
    bool is_running;
    pthread_t thread;
    int wake_fd;
    atomic_uint_fast64_t bytes;
};

/* Returns the sink to use in place of the caller's. */
struct reply_sink progress_begin(struct progress *progress);
void progress_end(struct progress *progress);

/* Whether stderr is a terminal, and we are in its foreground. */
bool progress_is_seen(void);
