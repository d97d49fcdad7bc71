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

/*
 * All processes' caches are tidied to the first of these. Meanwhile none may grow beyond the
 * second, and only those with less than their own share may take the total beyond the third.
 */
enum { APP_CACHES_TIDY = 32 << 20, APP_CACHE_LARGEST = 24 << 20, APP_CACHES_SHARED = 48 << 20 };
enum { APP_CACHE_OWN = 256 << 10, APP_CACHES_LARGEST = 64 << 20 };

static inline bool app_cache_is_full(const struct app_cache *cache)
{
    return cache->bytes > APP_CACHE_LARGEST ||
           cache->functions->cached_bytes >
               (cache->bytes < APP_CACHE_OWN ? APP_CACHES_LARGEST : APP_CACHES_SHARED);
}

/* False if too much is wanted or kept already. */
static inline bool app_cache_want(struct app_cache *cache, struct app_frame frame)
{
    enum { MAX_WANTED = 2 * 8192 };
    if (cache->wanted.len >= MAX_WANTED || app_cache_is_full(cache) ||
        backoff_is_pausing(&cache->backoff))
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
