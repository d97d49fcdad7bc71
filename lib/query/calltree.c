#include "query/calltree.h"

#include "base/name.h"
#include "query/matching.h"

static const char *keep(struct calltree *tree, const char *text)
{
    return text ? intern_keep(&tree->texts, text) : NULL;
}

/* Two builds may call the same module differently, so when comparing it is no part of the key. */
static uint32_t add_label(struct calltree *tree, struct twig_label label, bool by_name_alone)
{
    label.name = keep(tree, label.name);
    label.module = keep(tree, label.module);
    uint64_t rest = (by_name_alone ? 0 : (uintptr_t)label.module) | label.kind;
    if (!map_get(&tree->label_numbers, (uintptr_t)label.name, rest)) {
        vec_add(&tree->labels, label);
        map_put(&tree->label_numbers, (uintptr_t)label.name, rest, tree->labels.len);
    }
    return map_get(&tree->label_numbers, (uintptr_t)label.name, rest) - 1;
}

static uint32_t add_twig(struct calltree *tree, uint32_t parent, uint32_t label)
{
    uint32_t first = tree->twigs.at[parent].first_child, child = tree->twigs.len;
    vec_add(&tree->twigs, {parent, 0, first ? tree->twigs.at[first].next_sibling : 0, label});
    *(first ? &tree->twigs.at[first].next_sibling : &tree->twigs.at[parent].first_child) = child;
    return child;
}

static uint32_t find_twig(struct calltree *tree, uint32_t parent, uint32_t label)
{
    uint32_t first = tree->twigs.at[parent].first_child;
    if (!first || tree->twigs.at[first].label == label)
        return first ?: add_twig(tree, parent, label);
    if (!map_get(&tree->children, parent, label))
        map_put(&tree->children, parent, label, add_twig(tree, parent, label));
    return map_get(&tree->children, parent, label);
}

struct grafting {
    struct calltree *tree;
    const struct profile *profile, *other;
    uint32_t *labels; /* by location, + 1 */
    struct {
        uint32_t top, twig;
    } * latest; /* by node: where it went the last time, and under what */
    VEC(uint32_t) path;
};

static uint32_t label_of(struct grafting *work, uint32_t node)
{
    uint32_t *label = &work->labels[work->profile->nodes.at[node].location];
    if (!*label) {
        const struct location *location = profile_location(work->profile, node);
        AUTO_FREE char *matched =
            work->other ? matching_name(work->profile, work->other, location) : NULL;
        *label = 1 + add_label(work->tree,
                               (struct twig_label){
                                   matched ?: profile_text(work->profile, location->function),
                                   profile_text(work->profile, location->module),
                                   location->in_kernel ? TWIG_KERNEL : TWIG_USER},
                               work->other);
        struct calltree *tree = work->tree;
        if (tree->folds && !(tree->focus && map_get(tree->focus, location->function, 0))) {
            AUTO_FREE char *family = name_without_clone(tree->labels.at[*label - 1].name);
            tree->labels.at[*label - 1].family = keep(tree, family);
        }
    }
    return *label - 1;
}

static bool are_related(const struct twig_label *a, const struct twig_label *b)
{
    return a->family && a->family == b->family && a->module == b->module;
}

static uint32_t place_entry(struct grafting *work, const struct entry *entry)
{
    const struct profile *profile = work->profile;
    struct calltree *tree = work->tree;
    uint32_t top = 0, node = entry->node;
    if (profile->detail & PROFILE_TASKS) {
        const char *comm = profile_text(profile, profile->selection.tasks.at[entry->task].comm);
        top = find_twig(
            tree, top,
            add_label(tree, (struct twig_label){*comm ? comm : "[unnamed]", NULL, TWIG_THREAD},
                      true));
    }
    if (entry->cut)
        top = find_twig(tree, top,
                        add_label(tree, (struct twig_label){"[truncated]", NULL, TWIG_MARK}, true));
    for (; node && !(work->latest[node].twig && work->latest[node].top == top);
         node = profile->nodes.at[node].parent)
        vec_add(&work->path, node);
    uint32_t twig = node ? work->latest[node].twig : top;
    while (work->path.len) {
        node = work->path.at[--work->path.len];
        work->latest[node].top = top;
        uint32_t label = label_of(work, node);
        if (tree->folds && tree->twigs.at[twig].label == label)
            tree->twigs.at[twig].is_recursive = true;
        else if (!are_related(&tree->labels.at[tree->twigs.at[twig].label],
                              &tree->labels.at[label]))
            twig = find_twig(tree, twig, label);
        work->latest[node].twig = twig;
    }
    return twig;
}

static int graft(struct calltree *tree, const struct profile *profile, const struct profile *other,
                 enum side side)
{
    struct grafting work = {tree, profile, other,
                            mem_zeroed(profile->locations.len, sizeof(*work.labels)),
                            mem_zeroed(profile->nodes.len, sizeof(*work.latest))};
    int result = 0;
    vec_each(entry, &profile->entries) {
        uint32_t twig = place_entry(&work, entry);
        tree->twigs.at[twig].self[side] += entry->weight;
        /* Each thread name can have its own copy of every stack. */
        result = query_check_view(profile->selection.query,
                                  tree->twigs.len * sizeof(struct twig) +
                                      tree->children.size * sizeof(struct map_slot));
        if (result < 0)
            break;
    }
    for (size_t i = tree->twigs.len; i--;) {
        struct twig *twig = &tree->twigs.at[i];
        twig->total[side] += twig->self[side];
        tree->twigs.at[twig->parent].total[side] += i ? twig->total[side] : 0;
    }
    free(work.labels);
    free(work.latest);
    vec_free(&work.path);
    return result;
}

int calltree_build(struct calltree *tree, const struct profile *profile, const struct profile *base)
{
    vec_add(&tree->twigs,
            {.label = add_label(tree, (struct twig_label){"total", NULL, TWIG_MARK}, true)});
    TRY(graft(tree, profile, base, SIDE_MAIN));
    if (base)
        TRY(graft(tree, base, profile, SIDE_BASE));
    map_free(&tree->children);
    return 0;
}

double calltree_share(const struct calltree *tree, const struct twig *twig)
{
    double share = 0;
    for (int side = 0; side < SIDES; side++)
        if (twig->total[side])
            share = MAX(share, (double)twig->total[side] / (double)tree->twigs.at[0].total[side]);
    return share;
}

/* Some samples on their way up the old tree. */
struct climber {
    uint32_t twig, label;
    uint64_t weight[SIDES];
};
typedef VEC(struct climber) climber_list;

struct group {
    size_t start, end; /* of its climbers */
    uint32_t twig;     /* in the new tree */
};

static int compare_climbers(const void *a, const void *b)
{
    const struct climber *first = a, *second = b;
    return COMPARE(first->label, second->label) ?: COMPARE(first->twig, second->twig);
}

/* A recursive function is entered where it is outermost, so that each sample counts once. */
static void find_climbers(const struct calltree *tree, const struct map *names,
                          climber_list *climbers)
{
    AUTO_FREE bool *is_within = mem_zeroed(tree->twigs.len, sizeof(bool));
    for (size_t i = 1; i < tree->twigs.len; i++) {
        const struct twig *twig = &tree->twigs.at[i];
        const struct twig_label *label = &tree->labels.at[twig->label];
        bool is_focus =
            names && label->kind <= TWIG_KERNEL && map_get(names, (uintptr_t)label->name, 0);
        is_within[i] = is_focus || is_within[twig->parent];
        const uint64_t *weight = names ? twig->total : twig->self;
        if (names ? is_focus && !is_within[twig->parent] : weight[SIDE_MAIN] || weight[SIDE_BASE])
            vec_add(climbers, {i, twig->label, {weight[SIDE_MAIN], weight[SIDE_BASE]}});
    }
}

/* Moves them to their callers, and joins those who meet. Returns how many have not left the tree.
 */
static size_t climb(const struct twig *old, struct climber *climbers, size_t count,
                    struct twig *twig)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct climber climber = climbers[i];
        twig->is_recursive |= old[climber.twig].is_recursive;
        climber.twig = old[climber.twig].parent;
        climber.label = old[climber.twig].label;
        bool meets = kept && climbers[kept - 1].twig == climber.twig;
        uint64_t *sum = !climber.twig ? twig->self : meets ? climbers[kept - 1].weight : NULL;
        for (int side = 0; sum && side < SIDES; side++)
            sum[side] += climber.weight[side];
        if (!sum)
            climbers[kept++] = climber;
    }
    return kept;
}

/* Built only as far as it will be shown: all of it would be a twig for each frame of each stack. */
void calltree_invert(struct calltree *tree, const struct profile *profile, const struct map *focus,
                     double least_share)
{
    AUTO_MAP names = {0};
    if (focus)
        map_each(slot, focus)
            map_put(&names, (uintptr_t)keep(tree, profile_text(profile, slot->a)), 0, 1);
    climber_list climbers = {0};
    find_climbers(tree, focus ? &names : NULL, &climbers);
    AUTO_FREE struct twig *old = TAKE(tree->twigs.at);
    tree->twigs.len = tree->twigs.cap = 0;
    vec_add(&tree->twigs,
            {.label = old->label, .total = {old->total[SIDE_MAIN], old->total[SIDE_BASE]}});

    struct twig top = {0};
    vec_each(climber, &climbers)
        top.total[SIDE_MAIN] += climber->weight[SIDE_MAIN];
    least_share *= focus ? calltree_share(tree, &top) : 1;

    VEC(struct group) groups = {0};
    vec_add(&groups, {0, climbers.len, 0});
    while (groups.len && climbers.at) {
        struct group group = groups.at[--groups.len];
        if (group.end - group.start > 1)
            qsort(climbers.at + group.start, group.end - group.start, sizeof(struct climber),
                  compare_climbers);
        for (size_t start = group.start, end; start < group.end; start = end) {
            struct twig sum = {0};
            for (end = start; end < group.end && climbers.at[end].label == climbers.at[start].label;
                 end++)
                for (int side = 0; side < SIDES; side++)
                    sum.total[side] += climbers.at[end].weight[side];
            if (calltree_share(tree, &sum) < least_share)
                continue;
            uint32_t twig = add_twig(tree, group.twig, climbers.at[start].label);
            memcpy(tree->twigs.at[twig].total, sum.total, sizeof(sum.total));
            vec_add(&groups,
                    {start,
                     start + climb(old, climbers.at + start, end - start, &tree->twigs.at[twig]),
                     twig});
        }
    }
    vec_free(&groups);
    vec_free(&climbers);
}

static int compare_shares(const void *a, const void *b)
{
    return COMPARE(*(const double *)b, *(const double *)a);
}

double calltree_share_for(const struct calltree *tree, double least_share, size_t most)
{
    VEC(double) shares = {0};
    vec_each(twig, &tree->twigs)
        if (calltree_share(tree, twig) >= least_share)
            vec_add(&shares, calltree_share(tree, twig));
    if (shares.len > most) {
        vec_sort(&shares, compare_shares);
        least_share = shares.at[most] * (1 + 1e-12);
    }
    vec_free(&shares);
    return least_share;
}

struct stop {
    const struct twig *twig;
    const char *name;
    double rank;
    uint32_t level;
};

/* The last comes off the stack first. */
static int compare_stops(const void *a, const void *b)
{
    const struct stop *first = a, *second = b;
    return COMPARE(first->rank, second->rank) ?: strcmp(second->name, first->name) ?: COMPARE(second->twig, first->twig);
}

int calltree_walk(const struct calltree *tree, const struct calltree_walk *walk)
{
    VEC(struct stop) stops = {0};
    vec_add(&stops, {tree->twigs.at});
    int result = 0;
    while (stops.len && result >= 0) {
        struct stop stop = stops.at[--stops.len];
        result = walk->visit(walk->context, stop.twig, stop.level);
        size_t start = stops.len;
        for (uint32_t child = stop.twig->first_child; child;
             child = tree->twigs.at[child].next_sibling) {
            const struct twig *twig = &tree->twigs.at[child];
            double share = calltree_share(tree, twig);
            if (share >= walk->least_share)
                vec_add(&stops, {twig, tree->labels.at[twig->label].name, walk->by_name ? 0 : share,
                                 stop.level + 1});
        }
        qsort(stops.at + start, stops.len - start, sizeof(*stops.at), compare_stops);
    }
    vec_free(&stops);
    return result;
}

void calltree_release(struct calltree *tree)
{
    vec_free(&tree->twigs);
    vec_free(&tree->labels);
    intern_free(&tree->texts);
    map_free(&tree->label_numbers);
    map_free(&tree->children);
}
