#include "control/target.h"

#include "pmu/confine.h"
#include "system/procfs.h"

enum { LONGEST_TARGET = 4096, LONGEST_GLOB = 256, MAX_IDS = 65536 };

static const struct kind {
    const char *word;
    enum scope scope;
    bool has_ids;
    enum search search;
} kinds[] = {
    [PMCD__START__TARGET__SYSTEM] = {"system", SCOPE_CPUS, false},
    [PMCD__START__TARGET__CPUS] = {"cpu", SCOPE_CPUS, true},
    [PMCD__START__TARGET__PROCESSES] = {"pid", SCOPE_PROCESSES, true},
    [PMCD__START__TARGET__THREADS] = {"tid", SCOPE_THREADS, true},
    [PMCD__START__TARGET__COMMAND] = {"command", SCOPE_COMMAND, false},
    [PMCD__START__TARGET__CGROUP] = {"cgroup ", SCOPE_CGROUP, false},
    [PMCD__START__TARGET__UNDER] = {"under", SCOPE_PROCESSES, true, SEARCH_DESCENDANTS},
    [PMCD__START__TARGET__NAMED] = {"program ", SCOPE_PROCESSES, false, SEARCH_NAME},
    [PMCD__START__TARGET__USERS] = {"uid", SCOPE_PROCESSES, true, SEARCH_USERS},
};

static void describe(const struct recording *recording, struct buffer *description)
{
    const Pmcd__Start *request = recording->request;
    const struct plan *plan = &recording->run.plan;
    buffer_add_text(description, kinds[request->target].word);
    if (plan->scope == SCOPE_CGROUP)
        buffer_add(description, request->cgroup.data, request->cgroup.len);
    buffer_add_text(description, plan->name ?: "");
    vec_each(id, &plan->ids)
        buffer_printf(description, "%c%u", id == plan->ids.at ? ' ' : ',', *id);
    for (size_t i = 0; i < request->n_command && (recording->run.arguments != ARGUMENTS_NONE || !i);
         i++) {
        buffer_add_text(description, i || plan->scope == SCOPE_COMMAND ? " " : " during ");
        buffer_add(description, request->command[i].data, request->command[i].len);
    }
    buffer_truncate(description, LONGEST_TARGET);
}

/* Only events on CPUs see a process that becomes a user's, and only the privileged can have those.
 */
static int choose_users(struct recording *recording, struct error *error)
{
    struct plan *plan = &recording->run.plan;
    plan->uids = plan->ids;
    plan->ids = (id_list){0};
    if (plan->is_confined && (plan->uids.len > 1 || plan->uids.at[0] != plan->owner.uid))
        return fail(error, EACCES,
                    "no permission to measure another user" CURE
                    "that is for root and the daemon's group");
    if (plan->is_confined || (recording->daemon->is_private && geteuid() != 0)) {
        plan_notice(plan, "of new processes, only those that the present ones start are measured");
        return 0;
    }
    plan->scope = SCOPE_CPUS;
    plan->search = SEARCH_NONE;
    return 0;
}

int target_check(struct recording *recording, struct buffer *description, struct error *error)
{
    const Pmcd__Start *request = recording->request;
    struct plan *plan = &recording->run.plan;
    const struct kind *kind =
        (unsigned)request->target < LENGTH(kinds) ? &kinds[request->target] : NULL;
    if (!kind || kind->has_ids != (request->n_ids > 0) || request->n_ids > MAX_IDS ||
        (kind->scope == SCOPE_COMMAND && !request->command_pid))
        return fail(error, EINVAL,
                    "the target is incomplete: CPUs, processes, threads and users need ids, "
                    "a command needs its pid, and no other takes any");
    if (kind->search == SEARCH_NAME &&
        (!request->program.len || request->program.len > LONGEST_GLOB))
        return fail(error, EINVAL, "-p takes pids, or a name of 1 to %d bytes", LONGEST_GLOB);
    plan->scope = kind->scope;
    plan->search = kind->search;
    if (plan->search == SEARCH_NAME)
        plan->name = mem_strndup((const char *)request->program.data, request->program.len);
    for (size_t i = 0; i < request->n_ids; i++)
        vec_add(&plan->ids, request->ids[i]);
    id_list_sort(&plan->ids);
    describe(recording, description);

    if (plan->scope == SCOPE_COMMAND)
        vec_add(&plan->ids, request->command_pid);
    if (plan->scope == SCOPE_COMMAND && request->is_delayed) {
        plan->scope = SCOPE_PROCESSES;
        plan->search = SEARCH_DESCENDANTS;
    }
    return plan->search == SEARCH_USERS ? choose_users(recording, error) : 0;
}

static int add_target(struct run *run, int proc, uint32_t id, bool is_thread, struct error *error)
{
    struct proc_stat stat;
    struct proc_status status;
    if (id > INT32_MAX || procfs_stat(proc, id, &stat) < 0 || procfs_status(proc, id, &status) < 0)
        return is_thread ? fail(error, ESRCH,
                                "there is no thread %u" CURE
                                "a tid is the number from gettid() or 'ps -T', not a pthread_t",
                                id)
                         : fail(error, ESRCH,
                                "there is no process %u" CURE "find its pid with pgrep or ps", id);
    if (!is_thread && status.pid != id)
        return fail(error, EINVAL, "%u is a thread of process %u" CURE "use -t %u or -p %u", id,
                    status.pid, id, status.pid);
    if (stat.dead && (is_thread || stat.threads <= 1))
        return fail(error, ESRCH, "task %u has exited" CURE "name one that is running", id);
    TRY(confine_check_task(&run->plan, proc, id, error));
    vec_add(&run->targets, {id, is_thread, stat.start_ticks});
    return 0;
}

/* A detached recording ends with its command. A client that stays tells us of that end itself. */
int target_find_listed(struct run *run, int proc, bool is_detached, struct error *error)
{
    const struct plan *plan = &run->plan;
    if (plan_attaches(plan))
        vec_each(id, &plan->ids)
            TRY(add_target(run, proc, *id, plan->scope == SCOPE_THREADS, error));
    if (plan->search)
        run->targets.len = 0;
    if (!run->command_pid)
        return 0;
    size_t others = run->targets.len;
    TRY(add_target(run, proc, run->command_pid, false, error));
    if (is_detached)
        run->targets.at[0] = *vec_last(&run->targets);
    run->targets.len = is_detached ? 1 : others;
    return 0;
}

void target_add_found(struct run *run, int proc, bool is_detached)
{
    const struct plan *plan = &run->plan;
    if (!plan->search ||
        (run->command_pid && (is_detached || id_list_has(&plan->ids, run->command_pid))))
        return;
    vec_each(pid, &plan->ids) {
        /* One that has just ended is then found to have, at the first look. */
        struct proc_stat stat = {0};
        procfs_stat(proc, *pid, &stat);
        vec_add(&run->targets, {*pid, false, stat.start_ticks});
    }
}
