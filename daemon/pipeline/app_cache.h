/* What the caches of one process's functions and compiled code have in common. */
#pragma once

#include "base/backoff.h"
#include "base/mem.h"
#include "pipeline/app_functions.h"

enum app_lookup {
    APP_FOUND,
    APP_AWAITED,
    APP_FREED, /* or it may have been */
    APP_UNREADABLE,
    APP_FOREIGN,
};

/* From one value of an epoch (model/interpreter.h) to another. Without epochs, both are 0. */
struct epoch_range {
    uint64_t first, last;
};

/* When a sample was taken, or a question was sent and what it found held. */
struct app_moment {
    int64_t time;
    struct epoch_range epochs[EPOCHS];
};

static inline bool epoch_range_covers(struct epoch_range known, struct epoch_range wanted)
{
    return known.first <= wanted.first && wanted.last <= known.last;
}

struct app_cache {
    struct app_functions *functions;
    const char *language;
    size_t bytes;
    VEC(struct app_frame) wanted; /* in the next questions */
    struct backoff backoff;       /* after an inspector has crashed or hung */
};

/* False if too much is wanted already. */
static inline bool app_cache_want(struct app_cache *cache, struct app_frame frame)
{
    enum { MAX_WANTED = 2 * 8192 };
    if (cache->wanted.len >= MAX_WANTED || backoff_is_pausing(&cache->backoff))
        return false;
    vec_add(&cache->wanted, frame);
    return true;
}

/* A negative number wraps around, and so gives back. */
static inline void app_cache_charge(struct app_cache *cache, size_t bytes)
{
    cache->bytes += bytes;
    cache->functions->cached_bytes += bytes;
}
