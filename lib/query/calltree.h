/* A profile's stacks by name alone, or two profiles' side by side: for trees and flame graphs. */
#pragma once

#include "query/profile.h"

enum side { SIDE_MAIN, SIDE_BASE, SIDES };

enum call_kind { CALL_USER, CALL_KERNEL, CALL_THREAD, CALL_MARK };

struct call_label {
    const char *name, *module; /* `module` may be NULL */
    enum call_kind kind;
    enum language language;
    const char *family; /* when folding: the name that its copies share, or NULL */
};

/* Node 0 is the root, and a parent comes before its child. Links are 0 for none. */
struct call_node {
    uint32_t parent, first_child, next_sibling, label;
    uint64_t total[SIDES], self[SIDES];
    bool is_recursive; /* it stands for several calls in a row */
};

/* Empty when zeroed. It holds copies of its names. */
struct calltree {
    /* Set by the caller: a function that calls itself, or a part that the compiler split from it,
     * stays on one node. Those in `focus`, as for calltree_invert, join no other's node. */
    bool folds;
    const struct map *focus;
    VEC(struct call_node) calls;
    VEC(struct call_label) labels;
    struct intern texts;
    struct map label_numbers, children, thread_pairs;
};

#define AUTO_CALLTREE CLEANUP(calltree_release) struct calltree

/*
 * Both need PROFILE_STACKS; with PROFILE_TASKS, stacks start with their thread's name. A cut stack
 * goes under "[truncated]". `base` may be NULL; if not, functions are matched as diff matches them.
 * It fails beyond the caller's memory.
 */
int calltree_build(struct calltree *tree, const struct profile *profile,
                   const struct profile *base);
/*
 * Turns it over, so that children are callers. The top is the leaves or else, with `focus`, the
 * functions of `profile` that lookup.h has put there. Nodes below `least_share` of the top's weight
 * are left out. It fails beyond the caller's memory.
 */
int calltree_invert(struct calltree *tree, const struct profile *profile, const struct map *focus,
                    double least_share);
void calltree_release(struct calltree *tree);

/* The larger of its two shares of the whole, from 0 to 1. */
double calltree_share(const struct calltree *tree, const struct call_node *call);
/* The lowest share from `least_share` up that leaves no more than `most` nodes. */
double calltree_share_for(const struct calltree *tree, double least_share, size_t most);

struct calltree_walk {
    double least_share;
    bool by_name; /* siblings in the order of their names, and not the heaviest first */
    /* Depth first, from the root at level 0. A negative result ends the walk. */
    int (*visit)(void *context, const struct call_node *call, uint32_t level);
    void *context;
};
int calltree_walk(const struct calltree *tree, const struct calltree_walk *walk);
