/* Reads the tasks, frames and stacks that some steps of sums share into a profile. */
#pragma once

#include "format/sums.h"
#include "query/profile.h"

struct sum_node {
    uint32_t parent, frame; /* ids */
    uint32_t node;          /* in the profile; 0 until it is needed */
    bool is_folded;
};

/* Empty when zeroed. Each list is by id - 1. */
struct sum_dictionary {
    int64_t id;
    VEC(uint32_t) tasks, locations;
    VEC(struct sum_node) nodes;
    VEC(uint32_t) path;
};

/* Reads what the step needs, or without PROFILE_STACKS only the tasks, unless it has them. */
int sum_dictionary_load(struct sum_dictionary *dictionary, struct profile *profile,
                        const struct sum_step *step);
/* Makes sure that a node is in the profile. NULL if there is none of that id. */
const struct sum_node *sum_dictionary_node(struct sum_dictionary *dictionary,
                                           struct profile *profile, int64_t id);
void sum_dictionary_release(struct sum_dictionary *dictionary);
int sum_dictionary_damaged(const struct profile *profile);
