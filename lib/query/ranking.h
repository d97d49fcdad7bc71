/* A profile added up by function, module, process and so on, the heaviest first. */
#pragma once

#include "query/grouping.h"
#include "query/profile.h"

struct rank {
    const char *name, *module; /* the profile's; either may be NULL */
    int32_t pid, tid;
    const struct location *location; /* of code */
    const char *host;                /* of a process or thread, in a fleet */
    int64_t time_ns;
    const char *keys[GROUPING_MOST_KEYS]; /* if there are several, the names that `name` joins */
    uint64_t self, total, samples;
    uint32_t depth;  /* while adding up */
    uint32_t number; /* from 0, in no particular order */
};

typedef VEC(struct rank) rank_list;

static inline void rank_list_free(rank_list *ranks)
{
    vec_free(ranks);
}
#define AUTO_RANKS CLEANUP(rank_list_free) rank_list

/* That of an application function, or of its file or line; else NULL. */
static inline const char *rank_language(const struct rank *rank)
{
    return rank->location ? language_name(rank->location->language) : NULL;
}

/* The profile_detail that it needs. */
unsigned ranking_detail(const struct grouping *grouping);
/*
 * `total` counts a sample once, however often the code is in its stack. With PROFILE_ADDRESSES,
 * each location has a rank of its own. By time, the earliest come first. `by_entry` gets the
 * `number` of each entry's rank, and may be NULL. It fails beyond the caller's memory.
 */
int ranking_make(struct profile *profile, const struct grouping *grouping, rank_list *ranks,
                 uint32_t *by_entry);
