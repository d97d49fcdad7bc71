/* A filter goes in and a profile comes out. Every report and export is a view of one. */
#pragma once

#include "db/schema.h"
#include "query/selection.h"

/* What a view tells apart. All else is added up, which saves time and memory. */
enum profile_detail {
    PROFILE_STACKS = 1 << 0,
    PROFILE_LINES = 1 << 1,
    PROFILE_TASKS = 1 << 2,
    PROFILE_CPUS = 1 << 3,
};

/* Texts are numbers in the selection's `texts`. */
struct location {
    uint32_t function, module, source, line;
    bool in_kernel, is_inlined;
};

/* Stacks form a tree. Node 0 is above the outermost frames. */
struct node {
    uint32_t parent, location;
    uint32_t depth; /* in frames that are not inlined */
};

struct entry {
    int64_t stack_id;
    uint64_t samples, weight;
    uint32_t node; /* of the leaf */
    uint32_t task; /* an index in the selection */
    uint16_t cpu;
    uint8_t cut;
};

struct profile {
    struct selection selection;
    unsigned detail;
    VEC(struct location) locations;
    VEC(struct node) nodes;
    VEC(struct entry) entries;
    Pmcd__Summary summary;
};

#define AUTO_PROFILE CLEANUP(profile_release) struct profile

/* Leaves the selection's transaction open, for views that read more. */
int profile_load(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                 unsigned detail);
/* Ends the transaction and sends the summary. */
int profile_send_summary(struct profile *profile);
void profile_release(struct profile *profile);

static inline const struct location *profile_location(const struct profile *profile, uint32_t node)
{
    return &profile->locations.at[profile->nodes.at[node].location];
}
