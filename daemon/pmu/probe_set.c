#include "pmu/probe_set.h"

#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "heap/probes.h"
#include "pmu/probe_targets.h"
#include "system/procfs.h"

enum { MOST_WAITING = 1024, FEW_TARGETS = 256 };

struct worker {
    struct mailbox *mailbox;
    pthread_t thread;
    bool has_thread, quitting;
};

/* Setting a probe can hang on a file, which must not keep others from being removed. */
struct probe_set {
    const struct plan *plan;
    struct worker setter, remover;
    atomic_uint waiting;
    atomic_uint_fast64_t missed;
    atomic_bool has_let_go, is_ending;
    struct probe_files files; /* the setter's */

    pthread_mutex_t lock; /* for the rest */
    VEC(struct probe_target) targets;
    size_t prune_beyond;
};

static bool has_ended(const struct probe_target *target)
{
    return target->pid && kill((pid_t)target->pid, 0) < 0 && errno == ESRCH;
}

static void move_links(link_list *from, link_list *to)
{
    vec_each(link, from)
        vec_add(to, *link);
    vec_free(from);
}

/* Those of processes that live go first, since only they cost anything. */
static void remove_unwanted(void *argument)
{
    struct probe_set *set = argument;
    link_list of_living = {0}, of_ended = {0};
    size_t kept = 0;
    pthread_mutex_lock(&set->lock);
    vec_each(target, &set->targets) {
        link_list *links = has_ended(target) ? &of_ended : &of_living;
        bool goes = links == &of_ended || set->is_ending;
        if (goes || set->has_let_go)
            move_links(&target->allocator, links);
        if (goes)
            move_links(&target->links, links);
        else
            set->targets.at[kept++] = *target;
    }
    set->targets.len = kept;
    set->prune_beyond = MAX(FEW_TARGETS, 2 * kept);
    pthread_mutex_unlock(&set->lock);
    link_list_close(&of_living);
    link_list_close(&of_ended);
}

/* Probes outlast an exec, and a second set would count each hit twice. */
static bool is_probed(struct probe_set *set, const struct probe_target *target)
{
    bool is_known = false;
    pthread_mutex_lock(&set->lock);
    vec_each(known, &set->targets)
        is_known |= known->pid == target->pid && known->start_ticks == target->start_ticks;
    pthread_mutex_unlock(&set->lock);
    return is_known;
}

static int add_target(struct probe_set *set, struct probe_target target, struct error *error)
{
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    struct proc_stat stat;
    target.start_ticks = procfs_stat(proc, target.pid, &stat) == 0 ? stat.start_ticks : 0;
    if (is_probed(set, &target))
        return 0;
    int result = probe_target_open(&target, set->plan, &set->files, !set->has_let_go, error);
    pthread_mutex_lock(&set->lock);
    if (target.links.len || target.allocator.len)
        vec_add(&set->targets, target);
    bool has_unwanted = set->is_ending || (set->has_let_go && target.allocator.len) ||
                        (set->waiting == 1 && set->targets.len > set->prune_beyond);
    pthread_mutex_unlock(&set->lock);
    if (has_unwanted)
        remove_unwanted(set);
    return result;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    while (!worker->quitting)
        mailbox_wait(worker->mailbox, 0);
    return NULL;
}

static int start_worker(struct worker *worker, struct error *error)
{
    worker->mailbox = mailbox_new();
    TRY(thread_start(&worker->thread, "pmcd-probes", serve, worker, error));
    worker->has_thread = true;
    return 0;
}

static void quit(void *worker)
{
    ((struct worker *)worker)->quitting = true;
}

static void end_worker(struct worker *worker)
{
    if (worker->has_thread) {
        mailbox_post(worker->mailbox, quit, worker);
        pthread_join(worker->thread, NULL);
    }
    if (worker->mailbox)
        mailbox_free(worker->mailbox);
}

/* One of a cgroup's processes, whose files may be a container's; or 0. */
static uint32_t find_example(const struct plan *plan)
{
    AUTO_BUFFER line = {0};
    return plan->scope == SCOPE_CGROUP &&
                   file_read_line(plan->cgroup.fd, "cgroup.procs", &line) == 0
               ? strtoul(buffer_text(&line), NULL, 10)
               : 0;
}

static int add_first_targets(struct probe_set *set, struct error *error)
{
    const struct plan *plan = set->plan;
    if (plan_is_per_cpu(plan))
        return add_target(
            set, (struct probe_target){find_example(plan), !probe_set_covers_all(plan)}, error);
    if (plan->scope == SCOPE_COMMAND)
        TRY(add_target(set, (struct probe_target){0}, error));
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    int result = fail(error, ESRCH, "the target exited before it could be probed");
    bool has_one = false;
    vec_each(id, &plan->ids) {
        struct proc_status status;
        if (procfs_status(proc, *id, &status) < 0)
            continue;
        result = add_target(set, (struct probe_target){status.pid}, error);
        has_one |= result == 0;
        set->missed += result < 0;
    }
    return has_one ? 0 : result;
}

static void tell_of_heap(const struct probe_set *set, struct plan *plan)
{
    if (plan_event(plan, EVENT_ALLOC) && plan_is_per_cpu(plan))
        plan_notice(plan, "of the heap, only processes that have " HEAP_LIBRARY
                          " preloaded are seen" CURE "name another with -p");
    vec_each(target, &set->targets)
        if (target->allocator.len)
            plan_notice(
                plan,
                "tracing malloc and free with uprobes, which adds about %d us to each pair; "
                "pmcd lets go if that takes over %d%% of a CPU" CURE
                "for far less, start it with " HEAP_LIBRARY " preloaded",
                3 * PROBE_HIT_NS / 1000, PROBE_BUDGET_PERCENT);
}

DEFINE_CLEANUP(struct probe_set *, probe_set_free)

int probe_set_open(struct plan *plan, struct probe_set **set, struct error *error)
{
    CLEANUP(probe_set_freep) struct probe_set *made = NEW(struct probe_set);
    *made =
        (struct probe_set){plan, .lock = PTHREAD_MUTEX_INITIALIZER, .prune_beyond = FEW_TARGETS};
    TRY(add_first_targets(made, error));
    tell_of_heap(made, plan);
    TRY(start_worker(&made->setter, error));
    TRY(start_worker(&made->remover, error));
    *set = TAKE(made);
    return 0;
}

void probe_set_free(struct probe_set *set)
{
    if (!set)
        return;
    set->is_ending = true;
    remove_unwanted(set);
    end_worker(&set->remover);
    end_worker(&set->setter);
    vec_free(&set->targets);
    probe_files_release(&set->files);
    free(set);
}

struct addition {
    struct probe_set *set;
    uint32_t pid;
};

static void add(void *argument)
{
    AUTO_FREE struct addition *addition = argument;
    struct probe_set *set = addition->set;
    struct error ignored;
    if (!set->is_ending)
        set->missed += add_target(set, (struct probe_target){addition->pid}, &ignored) < 0;
    set->waiting--;
}

void probe_set_add(struct probe_set *set, uint32_t pid)
{
    if (set->waiting >= MOST_WAITING) {
        set->missed++;
        return;
    }
    set->waiting++;
    mailbox_post(set->setter.mailbox, add,
                 mem_copy(&(struct addition){set, pid}, sizeof(struct addition)));
}

void probe_set_let_go(struct probe_set *set)
{
    set->has_let_go = true;
    mailbox_post(set->remover.mailbox, remove_unwanted, set);
}

void probe_set_stop(struct probe_set *set)
{
    set->is_ending = true;
    mailbox_post(set->remover.mailbox, remove_unwanted, set);
}

uint64_t probe_set_take_missed(struct probe_set *set)
{
    return atomic_exchange(&set->missed, 0);
}
