/* Keeps work that can be put off, and whose cost others choose, to a share of a thread's time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

struct time_share {
    unsigned one_in;
    int64_t burst; /* how much may be spent at a stretch */
};

/* `paid_until` starts at 0 and is monotonic, like the other times. */
static inline bool time_share_allows(struct time_share share, int64_t paid_until, int64_t now)
{
    return paid_until <= now + share.burst * share.one_in;
}

/* Returns the new `paid_until`. */
static inline int64_t time_share_spend(struct time_share share, int64_t paid_until, int64_t began,
                                       int64_t ended)
{
    return MAX(paid_until, began) + (ended - began) * share.one_in;
}
