#include "query/calltree.h"

#include "base/name.h"
#include "query/lookup.h"
#include "query/matching.h"

static const char *keep(struct calltree *tree, const char *text)
{
    return text ? intern_keep(&tree->texts, text) : NULL;
}

/* Two builds may call the same binary differently, so when comparing it is no part of the key. */
static uint32_t add_label(struct calltree *tree, struct call_label label, bool by_name_alone)
{
    label.name = keep(tree, label.name);
    label.module = keep(tree, label.module);
    uint64_t rest = (by_name_alone && !label.language ? 0 : (uintptr_t)label.module) | label.kind;
    if (!map_get(&tree->label_numbers, (uintptr_t)label.name, rest)) {
        vec_add(&tree->labels, label);
        map_put(&tree->label_numbers, (uintptr_t)label.name, rest, tree->labels.len);
    }
    return map_get(&tree->label_numbers, (uintptr_t)label.name, rest) - 1;
}

static uint32_t add_call(struct calltree *tree, uint32_t parent, uint32_t label)
{
    uint32_t first = tree->calls.at[parent].first_child, child = tree->calls.len;
    vec_add(&tree->calls, {parent, 0, first ? tree->calls.at[first].next_sibling : 0, label});
    *(first ? &tree->calls.at[first].next_sibling : &tree->calls.at[parent].first_child) = child;
    return child;
}

static uint32_t find_call(struct calltree *tree, uint32_t parent, uint32_t label)
{
    uint32_t first = tree->calls.at[parent].first_child;
    if (!first || tree->calls.at[first].label == label)
        return first ?: add_call(tree, parent, label);
    if (!map_get(&tree->children, parent, label))
        map_put(&tree->children, parent, label, add_call(tree, parent, label));
    return map_get(&tree->children, parent, label);
}

struct merge {
    struct calltree *tree;
    const struct profile *profile, *other;
    uint32_t *labels; /* by location, + 1 */
    struct {
        uint32_t top, call;
    } * latest; /* by node: where it went the last time, and under what */
    VEC(uint32_t) path;
};

static uint32_t label_of(struct merge *work, uint32_t node)
{
    uint32_t *label = &work->labels[work->profile->nodes.at[node].location];
    if (!*label) {
        const struct location *location = profile_location(work->profile, node);
        AUTO_FREE char *matched =
            work->other ? matching_name(work->profile, work->other, location) : NULL;
        *label =
            1 + add_label(work->tree,
                          (struct call_label){
                              matched ?: profile_text(work->profile, location->function),
                              profile_text(work->profile, location->module),
                              location->in_kernel ? CALL_KERNEL : CALL_USER, location->language},
                          work->other);
        struct calltree *tree = work->tree;
        if (tree->folds && !location->language &&
            !(tree->focus && lookup_has(tree->focus, location))) {
            AUTO_FREE char *family = name_without_clone(tree->labels.at[*label - 1].name);
            tree->labels.at[*label - 1].family = keep(tree, family);
        }
    }
    return *label - 1;
}

static bool are_related(const struct call_label *a, const struct call_label *b)
{
    return a->family && a->family == b->family && a->module == b->module;
}

static uint32_t place_entry(struct merge *work, const struct entry *entry)
{
    const struct profile *profile = work->profile;
    struct calltree *tree = work->tree;
    uint32_t top = 0, node = entry->node;
    if (profile->detail & PROFILE_TASKS) {
        const char *comm = profile_text(profile, profile->selection.tasks.at[entry->task].comm);
        uint32_t paired = tree->thread_pairs.count
                              ? map_get(&tree->thread_pairs, intern_text(&tree->texts, comm), 0)
                              : 0;
        comm = paired ? intern_get(&tree->texts, paired) : comm;
        top = find_call(
            tree, top,
            add_label(tree, (struct call_label){*comm ? comm : "[unnamed]", NULL, CALL_THREAD},
                      true));
    }
    if (entry->cut)
        top = find_call(tree, top,
                        add_label(tree, (struct call_label){"[truncated]", NULL, CALL_MARK}, true));
    for (; node && !(work->latest[node].call && work->latest[node].top == top);
         node = profile->nodes.at[node].parent)
        vec_add(&work->path, node);
    uint32_t call = node ? work->latest[node].call : top;
    while (work->path.len) {
        node = work->path.at[--work->path.len];
        work->latest[node].top = top;
        uint32_t label = label_of(work, node);
        if (tree->folds && tree->calls.at[call].label == label)
            tree->calls.at[call].is_recursive = true;
        else if (!are_related(&tree->labels.at[tree->calls.at[call].label],
                              &tree->labels.at[label]))
            call = find_call(tree, call, label);
        work->latest[node].call = call;
    }
    return call;
}

static int merge_profile(struct calltree *tree, const struct profile *profile,
                         const struct profile *other, enum side side)
{
    struct merge work = {tree, profile, other,
                         mem_zeroed(profile->locations.len, sizeof(*work.labels)),
                         mem_zeroed(profile->nodes.len, sizeof(*work.latest))};
    int result = 0;
    vec_each(entry, &profile->entries) {
        uint32_t call = place_entry(&work, entry);
        tree->calls.at[call].self[side] += entry->weight;
        /* Each thread name can have its own copy of every stack. */
        result = query_check_view(profile->selection.query,
                                  tree->calls.len * sizeof(struct call_node) +
                                      tree->children.size * sizeof(struct map_slot));
        if (result < 0)
            break;
    }
    for (size_t i = tree->calls.len; i--;) {
        struct call_node *call = &tree->calls.at[i];
        call->total[side] += call->self[side];
        tree->calls.at[call->parent].total[side] += i ? call->total[side] : 0;
    }
    free(work.labels);
    free(work.latest);
    vec_free(&work.path);
    return result;
}

int calltree_build(struct calltree *tree, const struct profile *profile, const struct profile *base)
{
    vec_add(&tree->calls,
            {.label = add_label(tree, (struct call_label){"total", NULL, CALL_MARK}, true)});
    if (base && (profile->detail & PROFILE_TASKS))
        matching_pair_threads(profile, base, &tree->texts, &tree->thread_pairs);
    TRY(merge_profile(tree, profile, base, SIDE_MAIN));
    if (base)
        TRY(merge_profile(tree, base, profile, SIDE_BASE));
    map_free(&tree->children);
    return 0;
}

double calltree_share(const struct calltree *tree, const struct call_node *call)
{
    double share = 0;
    for (int side = 0; side < SIDES; side++)
        if (call->total[side])
            share = MAX(share, (double)call->total[side] / (double)tree->calls.at[0].total[side]);
    return share;
}

/* Some samples on their way up the old tree. */
struct caller_path {
    uint32_t call, label;
    uint64_t weight[SIDES];
};
typedef VEC(struct caller_path) caller_path_list;

struct group {
    size_t start, end; /* of its caller_paths */
    uint32_t call;     /* in the new tree */
};

static int compare_caller_paths(const void *a, const void *b)
{
    const struct caller_path *first = a, *second = b;
    return COMPARE(first->label, second->label) ?: COMPARE(first->call, second->call);
}

/* A recursive function is entered where it is outermost, so that each sample counts once. */
static void find_caller_paths(const struct calltree *tree, const struct map *names,
                              caller_path_list *caller_paths)
{
    AUTO_FREE bool *is_within = mem_zeroed(tree->calls.len, sizeof(bool));
    for (size_t i = 1; i < tree->calls.len; i++) {
        const struct call_node *call = &tree->calls.at[i];
        const struct call_label *label = &tree->labels.at[call->label];
        bool is_focus =
            names && label->kind <= CALL_KERNEL &&
            map_get(names, (uintptr_t)label->name, label->language ? (uintptr_t)label->module : 0);
        is_within[i] = is_focus || is_within[call->parent];
        const uint64_t *weight = names ? call->total : call->self;
        if (names ? is_focus && !is_within[call->parent] : weight[SIDE_MAIN] || weight[SIDE_BASE])
            vec_add(caller_paths, {i, call->label, {weight[SIDE_MAIN], weight[SIDE_BASE]}});
    }
}

/* Moves them to their callers, and joins those who meet. Returns how many have not left the tree.
 */
static size_t climb(const struct call_node *old, struct caller_path *caller_paths, size_t count,
                    struct call_node *call)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct caller_path caller_path = caller_paths[i];
        call->is_recursive |= old[caller_path.call].is_recursive;
        caller_path.call = old[caller_path.call].parent;
        caller_path.label = old[caller_path.call].label;
        bool meets = kept && caller_paths[kept - 1].call == caller_path.call;
        uint64_t *sum = !caller_path.call ? call->self
                        : meets           ? caller_paths[kept - 1].weight
                                          : NULL;
        for (int side = 0; sum && side < SIDES; side++)
            sum[side] += caller_path.weight[side];
        if (!sum)
            caller_paths[kept++] = caller_path;
    }
    return kept;
}

/* Built only as far as it will be shown: all of it would be a node for each frame of each stack. */
int calltree_invert(struct calltree *tree, const struct profile *profile, const struct map *focus,
                    double least_share)
{
    AUTO_MAP names = {0};
    if (focus)
        map_each(slot, focus)
            map_put(&names, (uintptr_t)keep(tree, profile_text(profile, slot->a)),
                    (uintptr_t)keep(tree, profile_text_or_null(profile, slot->b)), 1);
    caller_path_list caller_paths = {0};
    find_caller_paths(tree, focus ? &names : NULL, &caller_paths);
    AUTO_FREE struct call_node *old = TAKE(tree->calls.at);
    tree->calls.len = tree->calls.cap = 0;
    vec_add(&tree->calls,
            {.label = old->label, .total = {old->total[SIDE_MAIN], old->total[SIDE_BASE]}});

    struct call_node top = {0};
    vec_each(caller_path, &caller_paths)
        top.total[SIDE_MAIN] += caller_path->weight[SIDE_MAIN];
    least_share *= focus ? calltree_share(tree, &top) : 1;

    VEC(struct group) groups = {0};
    vec_add(&groups, {0, caller_paths.len, 0});
    int result = 0;
    while (groups.len && caller_paths.at && result == 0) {
        struct group group = groups.at[--groups.len];
        if (group.end - group.start > 1)
            qsort(caller_paths.at + group.start, group.end - group.start,
                  sizeof(struct caller_path), compare_caller_paths);
        for (size_t start = group.start, end; start < group.end; start = end) {
            struct call_node sum = {0};
            for (end = start;
                 end < group.end && caller_paths.at[end].label == caller_paths.at[start].label;
                 end++)
                for (int side = 0; side < SIDES; side++)
                    sum.total[side] += caller_paths.at[end].weight[side];
            if (calltree_share(tree, &sum) < least_share)
                continue;
            uint32_t call = add_call(tree, group.call, caller_paths.at[start].label);
            memcpy(tree->calls.at[call].total, sum.total, sizeof(sum.total));
            vec_add(&groups, {start,
                              start + climb(old, caller_paths.at + start, end - start,
                                            &tree->calls.at[call]),
                              call});
        }
        result =
            query_check_view(profile->selection.query, tree->calls.len * sizeof(struct call_node));
    }
    vec_free(&groups);
    vec_free(&caller_paths);
    return result;
}

static int compare_shares(const void *a, const void *b)
{
    return COMPARE(*(const double *)b, *(const double *)a);
}

double calltree_share_for(const struct calltree *tree, double least_share, size_t most)
{
    VEC(double) shares = {0};
    vec_each(call, &tree->calls)
        if (calltree_share(tree, call) >= least_share)
            vec_add(&shares, calltree_share(tree, call));
    if (shares.len > most) {
        vec_sort(&shares, compare_shares);
        least_share = shares.at[most] * (1 + 1e-12);
    }
    vec_free(&shares);
    return least_share;
}

struct stop {
    const struct call_node *call;
    const char *name;
    double rank;
    uint32_t level;
};

/* The last comes off the stack first. */
static int compare_stops(const void *a, const void *b)
{
    const struct stop *first = a, *second = b;
    return COMPARE(first->rank, second->rank) ?: strcmp(second->name, first->name) ?: COMPARE(second->call, first->call);
}

int calltree_walk(const struct calltree *tree, const struct calltree_walk *walk)
{
    VEC(struct stop) stops = {0};
    vec_add(&stops, {tree->calls.at});
    int result = 0;
    while (stops.len && result >= 0) {
        struct stop stop = stops.at[--stops.len];
        result = walk->visit(walk->context, stop.call, stop.level);
        size_t start = stops.len;
        for (uint32_t child = stop.call->first_child; child;
             child = tree->calls.at[child].next_sibling) {
            const struct call_node *call = &tree->calls.at[child];
            double share = calltree_share(tree, call);
            if (share >= walk->least_share)
                vec_add(&stops, {call, tree->labels.at[call->label].name, walk->by_name ? 0 : share,
                                 stop.level + 1});
        }
        qsort(stops.at + start, stops.len - start, sizeof(*stops.at), compare_stops);
    }
    vec_free(&stops);
    return result;
}

void calltree_release(struct calltree *tree)
{
    vec_free(&tree->calls);
    vec_free(&tree->labels);
    intern_free(&tree->texts);
    map_free(&tree->label_numbers);
    map_free(&tree->thread_pairs);
    map_free(&tree->children);
}
