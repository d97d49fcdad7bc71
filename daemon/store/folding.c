#include "store/folding.h"

#include <math.h>

#include "format/sums.h"
#include "query/marks.h"

struct fate {
    float own, held; /* weights: of its entries, and of those and what is folded into it */
    float total;     /* of its whole subtree */
    float settled;   /* the part of `held` that no higher threshold changes */
    uint32_t target; /* the nearest node that is kept, which may be itself */
    bool is_kernel, is_runtime; /* whether all the frames below the target are */
};

/* A wait's state or a call's name is kept below what is folded. */
static uint32_t above_marks(const struct profile *profile, uint32_t node, bool has_marks)
{
    while (has_marks && marks_is_mark(profile, node))
        node = profile->nodes.at[node].parent;
    return node;
}

static uint32_t service_of(const struct profile *profile, const struct entry *entry)
{
    return profile->selection.tasks.at[entry->task].identity.of[IDENTITY_SERVICE];
}

/* A service gets rows by the root of its weight, so that a small one keeps some stacks too. */
static float weigh_nodes(const struct profile *profile, struct fate *fates, bool has_marks)
{
    AUTO_FREE double *services =
        mem_zeroed(profile->selection.texts.items.len + 1, sizeof(*services));
    vec_each(entry, &profile->entries)
        services[service_of(profile, entry)] += (double)entry->weight + 1;
    float least = INFINITY;
    vec_each(entry, &profile->entries) {
        float weight =
            (float)(((double)entry->weight + 1) / sqrt(services[service_of(profile, entry)]));
        fates[above_marks(profile, entry->node, has_marks)].own += weight;
        least = fminf(least, weight);
    }
    return least;
}

/* The nodes that may yet be kept, children before their parents. */
typedef VEC(uint32_t) node_list;

static void list_candidates(const struct profile *profile, struct fate *fates, node_list *nodes)
{
    for (uint32_t node = profile->nodes.len - 1; node; node--) {
        struct fate *fate = &fates[node];
        fate->total += fate->settled = fate->own;
        fates[profile->nodes.at[node].parent].total += fate->total;
        if (fate->total > 0)
            vec_add(nodes, node);
    }
}

/*
 * A node is kept once it holds the threshold. Returns about how many entries that leaves. The
 * threshold only rises, so a subtree that is too light as a whole leaves the candidates for good.
 */
static size_t try_threshold(const struct profile *profile, struct fate *fates, node_list *nodes,
                            float threshold)
{
    size_t entries = 0, left = 0;
    vec_each(node, nodes)
        fates[*node].held = fates[*node].settled;
    vec_each(node, nodes) {
        const struct fate *fate = &fates[*node];
        struct fate *parent = &fates[profile->nodes.at[*node].parent];
        if (fate->held >= threshold)
            entries += (fate->own > 0) + (fate->held > fate->own);
        else
            parent->held += fate->held;
        if (fate->held >= threshold || fate->total >= threshold)
            nodes->at[left++] = *node;
        else
            parent->settled += fate->settled;
    }
    nodes->len = left;
    return entries;
}

static void choose_targets(const struct profile *profile, struct fate *fates, float threshold)
{
    fates[0].is_kernel = fates[0].is_runtime = true;
    for (uint32_t node = 1; node < profile->nodes.len; node++) {
        const struct fate *parent = &fates[profile->nodes.at[node].parent];
        const struct location *location = profile_location(profile, node);
        struct fate *fate = &fates[node];
        bool is_kept = fate->held >= threshold;
        fate->target = is_kept ? node : parent->target;
        fate->is_kernel = is_kept || (parent->is_kernel && location->in_kernel);
        fate->is_runtime = is_kept || (parent->is_runtime && location->is_runtime);
    }
}

static uint32_t copy_marks(struct profile *profile, uint32_t leaf, uint32_t above, uint32_t onto)
{
    if (leaf == above)
        return onto;
    struct node mark = profile->nodes.at[leaf];
    return profile_add_child(profile, copy_marks(profile, mark.parent, above, onto), mark.location);
}

static void fold(struct profile *profile, size_t most_entries)
{
    bool has_marks = marks_apply(&profile->selection);
    AUTO_FREE struct fate *fates = mem_zeroed(profile->nodes.len, sizeof(*fates));
    float threshold = weigh_nodes(profile, fates, has_marks);
    node_list candidates = {0};
    list_candidates(profile, fates, &candidates);
    while (try_threshold(profile, fates, &candidates, threshold) > most_entries)
        threshold *= 1.3F;
    vec_free(&candidates);
    choose_targets(profile, fates, threshold);

    /* Views that leave out the kernel's or a runtime's frames then leave this one out too. */
    uint32_t name = intern_text(&profile->selection.texts, SUM_FOLDED), stand_ins[2][2];
    for (int kind = 0; kind < 4; kind++)
        stand_ins[kind / 2][kind % 2] = profile_add_location(
            profile, (struct location){name, name, .in_kernel = kind / 2, .is_runtime = kind % 2});
    size_t count = profile->entries.len;
    AUTO_FREE struct entry *entries = profile_take_entries(profile);
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        uint32_t above = above_marks(profile, entry->node, has_marks);
        const struct fate *fate = &fates[above];
        if (fate->target != above)
            entry->node =
                copy_marks(profile, entry->node, above,
                           profile_add_child(profile, fate->target,
                                             stand_ins[fate->is_kernel][fate->is_runtime]));
        profile_add(profile, *entry);
    }
}

struct task_weight {
    uint32_t task;
    uint64_t weight;
};
typedef VEC(struct task_weight) task_weights;

static int compare_weights(const void *a, const void *b)
{
    const struct task_weight *first = a, *second = b;
    return COMPARE(second->weight, first->weight) ?: COMPARE(first->task, second->task);
}

/* Those that have entries, the heaviest first. */
static void weigh_tasks(const struct profile *profile, task_weights *tasks)
{
    AUTO_FREE uint64_t *weights = mem_zeroed(profile->selection.tasks.len, sizeof(*weights));
    vec_each(entry, &profile->entries)
        weights[entry->task] += entry->weight + 1;
    tasks->len = 0;
    for (uint32_t task = 0; task < profile->selection.tasks.len; task++)
        if (weights[task])
            vec_add(tasks, {task, weights[task]});
    vec_sort(tasks, compare_weights);
}

enum kept { KEEPS_PROCESS, KEEPS_SERVICE, KEEPS_NOTHING };

static uint32_t add_folded_task(struct profile *profile, uint32_t index, enum kept kept)
{
    struct selection *selection = &profile->selection;
    const struct selected_task *task = &selection->tasks.at[index];
    const struct selected_process *process = &selection->processes.at[task->process];
    uint32_t name = intern_text(&selection->texts, SUM_FOLDED);
    /* With nothing else to go by, a service is named for its script. */
    struct identity_facts facts = {
        name, .script = kept == KEEPS_SERVICE ? task->identity.of[IDENTITY_SERVICE] : 0};
    if (kept == KEEPS_PROCESS)
        facts = (struct identity_facts){process->comm, process->exe, process->script, task->cgroup,
                                        task->identity.of[IDENTITY_CONTAINER]};
    return selection_add_summed_task(selection, name, facts);
}

/* Or one program that keeps naming threads would leave no room for anybody's stacks. */
static size_t fold_tasks(struct profile *profile, size_t most_tasks)
{
    task_weights tasks = {0};
    weigh_tasks(profile, &tasks);
    for (enum kept kept = KEEPS_PROCESS; kept <= KEEPS_NOTHING && tasks.len > most_tasks; kept++) {
        AUTO_FREE uint32_t *moved = mem_zeroed(profile->selection.tasks.len, sizeof(*moved));
        for (size_t i = 0; i < tasks.len; i++)
            moved[tasks.at[i].task] = i < most_tasks / 2
                                          ? tasks.at[i].task
                                          : add_folded_task(profile, tasks.at[i].task, kept);
        size_t count = profile->entries.len;
        AUTO_FREE struct entry *entries = profile_take_entries(profile);
        for (struct entry *entry = entries; entry < entries + count; entry++) {
            entry->task = moved[entry->task];
            profile_add(profile, *entry);
        }
        weigh_tasks(profile, &tasks);
    }
    size_t count = tasks.len;
    vec_free(&tasks);
    return count;
}

void folding_apply(struct profile *profile, size_t most_entries)
{
    enum { FEW_TASKS = 256 };
    size_t tasks = fold_tasks(profile, MAX(most_entries / 4, FEW_TASKS));
    most_entries = MAX(most_entries, 2 * tasks);
    /* Where many tasks share their stacks, the first try leaves more than it reckoned. */
    for (size_t aim = most_entries, allowed = most_entries; aim && profile->entries.len > allowed;
         aim /= 2, allowed = most_entries * 5 / 4)
        fold(profile, aim);
}
