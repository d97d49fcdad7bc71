#include "query/narrowing.h"

#include "query/lookup.h"
#include "query/waiters.h"

struct move {
    uint32_t node;
    bool is_selected;
};

/* A new array that tells where each of the old nodes has gone. `focus` may be NULL. */
static struct move *rebuild_tree(struct profile *profile, const struct map *focus, bool no_kernel)
{
    size_t count = profile->nodes.len;
    AUTO_FREE struct node *old = profile_take_nodes(profile);
    struct move *moves = mem_zeroed(count, sizeof(*moves));
    moves[0].is_selected = !focus;
    for (size_t node = 1; node < count; node++) {
        const struct location *location = &profile->locations.at[old[node].location];
        struct move *move = &moves[node];
        *move = moves[old[node].parent];
        move->is_selected = !focus || move->is_selected || lookup_has(focus, location);
        bool is_left_out = no_kernel && (location->in_kernel ||
                                         (move->node && waiters_is_call_helper(profile, location)));
        if (move->is_selected && !is_left_out)
            move->node = profile_add_child(profile, move->node, old[node].location);
    }
    return moves;
}

int narrowing_apply(struct profile *profile, const Pmcd__Filter *filter, bool must_have_focus)
{
    if (!narrowing_is_asked(filter))
        return false;
    bool has_focus = filter->focus.len;
    AUTO_MAP focus = {0};
    if (has_focus && must_have_focus)
        TRY(lookup_functions(profile, filter->focus, &focus));
    else if (has_focus)
        lookup_match(profile, filter->focus, &focus);

    AUTO_FREE struct move *moves =
        rebuild_tree(profile, has_focus ? &focus : NULL, filter->no_kernel);
    uint64_t all = 0, selected = 0;
    size_t kept = 0;
    vec_each(entry, &profile->entries) {
        all += entry->weight;
        if (!moves[entry->node].is_selected) {
            profile->summary.unfocused_cut_weight += entry->cut ? entry->weight : 0;
            continue;
        }
        selected += entry->weight;
        entry->node = moves[entry->node].node ?: profile_add_stand_in(profile, 0, "[kernel]");
        entry->cut = has_focus ? CUT_NONE : entry->cut; /* what is missing lies above the focus */
        profile->entries.at[kept++] = *entry;
    }
    profile->entries.len = kept;
    profile->summary.unfocused_total = has_focus ? all : 0;
    profile->squared_weights *= (double)selected / (double)MAX(all, 1);
    map_free(&profile->children);
    return focus.count > 0;
}
