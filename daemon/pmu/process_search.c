#include "pmu/process_search.h"

#include "base/scope.h"
#include "base/text.h"
#include "system/procfs.h"

enum { MAX_GENERATIONS = 1024, MOST_SUGGESTED = 5 };
/* The descendants of one that is FORBIDDEN can still be measured, and none of the CLIENT's are. */
enum verdict { UNSEEN, OUTSIDE, CLIENT, FORBIDDEN, INSIDE };

static bool has_name(struct process_search *search, uint32_t pid, const char *comm)
{
    const struct plan *plan = search->plan;
    AUTO_FREE char *exe = procfs_exe(search->proc, pid);
    AUTO_FREE char *script = NULL;
    if (plan->reads_scripts)
        procfs_script(search->proc, pid, exe, &script);
    /* It may have gained privilege meanwhile. */
    if (plan->is_confined && procfs_check_owner(search->proc, pid, plan->owner) < 0)
        return false;
    const char *names[] = {comm, exe ? text_basename(exe) : NULL, script};
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (names[i] && text_matches(plan->name, names[i]))
            return true;
        if (names[i])
            intern_clean(&search->names, names[i]);
    }
    return false;
}

static bool has_user(const struct process_search *search, uint32_t pid)
{
    struct proc_status status;
    return procfs_status(search->proc, pid, &status) == 0 &&
           id_list_has(&search->plan->uids, status.uid);
}

static enum verdict judge(struct process_search *search, uint32_t pid, unsigned generation);

static enum verdict judge_anew(struct process_search *search, uint32_t pid, unsigned generation)
{
    const struct plan *plan = search->plan;
    struct proc_stat stat;
    if (procfs_stat(search->proc, pid, &stat) < 0 || (stat.dead && stat.threads <= 1))
        return OUTSIDE;
    bool is_root = plan->search == SEARCH_DESCENDANTS && id_list_has(&plan->ids, pid);
    enum verdict parent = judge(search, stat.parent_pid, generation + 1);
    /* The daemon would measure its own measuring, so it is taken only by its pid or its name. */
    bool is_daemon = pid == (uint32_t)getpid() && plan->search != SEARCH_NAME;
    if (!is_root && (pid == plan->client_pid || is_daemon || parent == CLIENT))
        return CLIENT;
    /* Whatever is forked from now on is followed. */
    bool is_heir = parent >= FORBIDDEN && (plan->search == SEARCH_DESCENDANTS || search->updates);
    if (plan->is_confined && procfs_check_owner(search->proc, pid, plan->owner) < 0) {
        search->has_left_out |= is_heir;
        return is_heir ? FORBIDDEN : OUTSIDE;
    }
    return is_root || is_heir ||
                   (plan->search == SEARCH_NAME && has_name(search, pid, stat.comm)) ||
                   (plan->search == SEARCH_USERS && has_user(search, pid))
               ? INSIDE
               : OUTSIDE;
}

/* A verdict stays, so a process is not lost when its parent ends. */
static enum verdict judge(struct process_search *search, uint32_t pid, unsigned generation)
{
    if (!pid || generation > MAX_GENERATIONS)
        return OUTSIDE;
    if (!map_get(&search->verdicts, pid, 0))
        map_put(&search->verdicts, pid, 0, judge_anew(search, pid, generation));
    return map_get(&search->verdicts, pid, 0);
}

void process_search_update(struct process_search *search)
{
    CLEANUP(id_list_free) id_list pids = {0};
    procfs_processes(search->proc, &pids);
    struct map living = {0}; /* since another process may get the pid of one that has ended */
    search->found.len = 0;
    vec_each(pid, &pids) {
        enum verdict verdict = judge(search, *pid, 0);
        map_put(&living, *pid, 0, verdict);
        if (verdict == INSIDE)
            vec_add(&search->found, *pid);
    }
    map_free(&search->verdicts);
    search->verdicts = living;
    search->updates++;
}

struct suggestion {
    const char *name;
    size_t distance;
};

static int compare_suggestions(const void *a, const void *b)
{
    const struct suggestion *first = a, *second = b;
    return COMPARE(first->distance, second->distance) ?: strcmp(first->name, second->name);
}

int process_search_explain(const struct process_search *search, struct error *error)
{
    const struct plan *plan = search->plan;
    if (plan->search != SEARCH_NAME)
        return fail(error, ESRCH,
                    "no such process is running" CURE "to measure a short program, launch it: -- "
                    "COMMAND");
    VEC(struct suggestion) near = {0};
    vec_each(name, &search->names.items)
        if (text_is_near(plan->name, name->bytes))
            vec_add(&near, {name->bytes, text_distance(plan->name, name->bytes)});
    vec_sort(&near, compare_suggestions);
    AUTO_BUFFER names = {0};
    for (size_t i = 0; i < MIN(near.len, MOST_SUGGESTED); i++)
        buffer_printf(&names, "%s'%.40s'",
                      i              ? ", "
                      : near.len > 1 ? "the nearest are "
                                     : "the nearest is ",
                      near.at[i].name);
    vec_free(&near);
    return fail(error, ESRCH, "no process %sis named '%s'" CURE "%s",
                plan->is_confined ? "of yours " : "", plan->name,
                names.at ?: "'ps -e' lists the names");
}

void process_search_release(struct process_search *search)
{
    vec_free(&search->found);
    map_free(&search->verdicts);
    intern_free(&search->names);
}
