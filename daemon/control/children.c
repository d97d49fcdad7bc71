#include "control/children.h"

#include "base/map.h"
#include "base/scope.h"
#include "system/procfs.h"

enum { MAX_GENERATIONS = 64 };

/* Maps each living process to its parent. The profiler's own processes are left out. */
static void read_parents(int proc, uint32_t client, const id_list *pids, struct map *parents)
{
    vec_each(pid, pids) {
        struct proc_stat stat;
        if (*pid != client && *pid != (uint32_t)getpid() && procfs_stat(proc, *pid, &stat) == 0 &&
            stat.parent_pid && (!stat.dead || stat.threads > 1))
            map_put(parents, *pid, 0, stat.parent_pid);
    }
}

/* 1 for a child of a target, 2 for a grandchild and so on; 0 if it descends from none. */
static int generation_of(const struct map *parents, const id_list *targets, uint32_t pid)
{
    for (int generation = 0; pid && generation <= MAX_GENERATIONS; generation++) {
        if (id_list_has(targets, pid))
            return generation;
        pid = map_get(parents, pid, 0);
    }
    return 0;
}

void children_note_unmeasured(struct plan *plan, int proc)
{
    if (plan->scope != SCOPE_PROCESSES || plan->search || plan->follow != FOLLOW_ALL)
        return;
    CLEANUP(id_list_free) id_list pids = {0}, missed = {0};
    AUTO_MAP parents = {0};
    procfs_processes(proc, &pids);
    read_parents(proc, plan->client_pid, &pids, &parents);
    size_t children = 0;
    vec_each(pid, &pids) {
        int generation = generation_of(&parents, &plan->ids, *pid);
        if (!generation || (plan->is_confined && procfs_check_owner(proc, *pid, plan->owner) < 0))
            continue;
        vec_add(&missed, *pid);
        children += generation == 1;
    }
    if (!children)
        return;

    AUTO_BUFFER text = {0};
    buffer_printf(
        &text, "%zu %s that %s %s not measured", children, children == 1 ? "child" : "children",
        plan->ids.len == 1 ? "it already has" : "they already have", children == 1 ? "is" : "are");
    if (missed.len > children)
        buffer_printf(&text, " (%zu processes with their descendants)", missed.len);
    if (plan->ids.len == 1)
        buffer_printf(&text, "; measure all with --under %u", plan->ids.at[0]);
    else
        buffer_add_text(&text, "; measure all with --under in place of -p");
    if (!plan->is_confined)
        buffer_add_text(&text, ", or the whole service with -G UNIT");
    plan_notice(plan, "%s", text.at);
}
