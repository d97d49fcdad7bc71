/* A process's epochs as inspectors have found them, for samples that did not bring their own. */
#pragma once

#include "pipeline/app_cache.h"

enum { EPOCH_LOG_LENGTH = 32 };

/* Empty when zeroed. */
struct epoch_log {
    struct epoch_entry {
        uint64_t epochs[EPOCHS];
        int64_t since;           /* they had been reached by then */
        int64_t until;           /* and were not yet left */
    } entries[EPOCH_LOG_LENGTH]; /* oldest first */
    size_t count;
};

/* They were read at some time between these two. */
void epoch_log_add(struct epoch_log *log, const uint64_t epochs[EPOCHS], int64_t sent,
                   int64_t answered);

enum epoch_lookup { EPOCHS_FOUND, EPOCHS_TOO_EARLY, EPOCHS_TOO_LATE };
/* Fills in the epochs that there may have been at the moment's time. */
enum epoch_lookup epoch_log_find(const struct epoch_log *log, struct app_moment *moment);
