/*
 * A thread that appears while we attach may have inherited all of its creator's events, some, or
 * none, and the kernel does not say which. So if any appears, we start over and put each thread's
 * events between two probes, which report context switches. Every new thread runs at least once:
 * if it reports through the second probe it has everything, if through neither it has nothing and
 * we attach to it, and if only through the first we redo its creator. The same goes for a new
 * process, where the target is all that a search finds.
 */
#include "pmu/attach.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/scope.h"
#include "pmu/process_search.h"
#include "pmu/record.h"
#include "system/procfs.h"

enum { PROBE_RING = 1 << 20, SMALLEST_PROBE_RING = 32 << 10, NAP_US = 200 };
static const int64_t attach_timeout = 10 * SECOND;
static const int64_t thread_timeout = 50 * MILLISECOND;
/* Of CPU time. A fork copies page tables. */
static const int64_t longest_clone = 500 * MICROSECOND, longest_fork = 30 * MILLISECOND;
static const int64_t fork_timeout = 300 * MILLISECOND;

struct root {
    uint32_t tid; /* 0 once it has been dropped */
    int64_t cpu_time;
    bool settled;
    VEC(int) probes;
};

struct attach {
    struct contexts *contexts;
    struct error *error;
    int proc;
    uint32_t pid;
    struct process_search *search; /* in place of that, or NULL */
    VEC(struct root) roots;
    struct map by_tid;      /* -> index in roots + 1 */
    VEC(struct ring) rings; /* none while we go without probes */
    struct map probes;      /* event id -> 2 * (index in roots + 1) + is_second */
    struct map reports;     /* (tid, is_second) -> index in roots + 1 */
    struct map vanished;    /* tids that exited before we could attach */
};

/* Its CPU time so far, or -1 if it is gone. Without scheduler statistics, in coarse ticks. */
static int64_t cpu_time(const struct attach *attach, uint32_t tid, char *state)
{
    struct proc_stat stat;
    if (procfs_stat(attach->proc, tid, &stat) < 0 || stat.dead)
        return -1;
    *state = stat.state;
    AUTO_BUFFER text = {0};
    int64_t precise =
        procfs_read(attach->proc, tid, "schedstat", &text) < 0 ? 0 : strtoll(text.at, NULL, 10);
    return precise ?: (int64_t)stat.cpu_ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

static int open_probe(struct attach *attach, struct root *root, bool is_second)
{
    vec_each(ring, &attach->rings) {
        struct perf_event_attr attr = perf_dummy();
        attr.sample_type = RECORD_BASE_TYPE;
        attr.sample_id_all = attr.context_switch = attr.inherit = 1;
        struct perf_place place = {(pid_t)root->tid, ring->cpu, false};
        int fd = perf_open(&attr, place, -1);
        if (fd < 0)
            return perf_explain(fd, "dummy", &attr, place, attach->error);
        vec_add(&root->probes, fd);
        uint64_t id;
        if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0 ||
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return fail(attach->error, errno, "cannot redirect an event: %m");
        map_put(&attach->probes, id, 0, 2 * (root - attach->roots.at + 1) + is_second);
    }
    return 0;
}

static void close_probes(struct root *root)
{
    vec_each(fd, &root->probes)
        close(*fd);
    vec_free(&root->probes);
}

/* Closing its events also takes them from all that inherited them. */
static void drop_root(struct attach *attach, struct root *root)
{
    if (!root->tid)
        return;
    close_probes(root);
    contexts_remove_thread(attach->contexts, root->tid);
    map_remove(&attach->by_tid, root->tid, 0);
    root->tid = 0;
}

static int read_reports(struct attach *attach)
{
    uint8_t scratch[RING_LARGEST_RECORD];
    vec_each(ring, &attach->rings) {
        uint64_t head = ring_head(ring);
        if (ring_has_filled(ring, 256)) /* a report may have been lost */
            return -EAGAIN;
        struct ring_record record;
        struct record_origin origin;
        while (ring_next(ring, head, scratch, &record) > 0) {
            if (record.header.type == PERF_RECORD_LOST)
                return -EAGAIN;
            uint64_t probe =
                record_parse_origin(&record, &origin) ? map_get(&attach->probes, origin.id, 0) : 0;
            if (probe && attach->roots.at[probe / 2 - 1].tid)
                map_put(&attach->reports, origin.tid, probe % 2, probe / 2);
        }
        ring_release(ring);
    }
    return 0;
}

static int add_root(struct attach *attach, uint32_t tid)
{
    const struct plan *plan = attach->contexts->plan;
    bool measured = plan->scope == SCOPE_PROCESSES || id_list_has(&plan->ids, tid);
    vec_add(&attach->roots, {.tid = tid});
    struct root *root = vec_last(&attach->roots);
    map_put(&attach->by_tid, tid, 0, attach->roots.len);

    int result = open_probe(attach, root, false);
    result = result ?: contexts_add_thread(attach->contexts, tid, measured, attach->error);
    result = result ?: open_probe(attach, root, true);
    /* It may have gained privilege, or its id been reused, since it was found. */
    if (!result && attach->search && plan->is_confined &&
        procfs_check_owner(attach->proc, tid, plan->owner) < 0)
        result = -ESRCH;
    if (result == -ESRCH) {
        drop_root(attach, root);
        map_put(&attach->vanished, tid, 0, 1);
        return 0;
    }
    char state;
    root->cpu_time = cpu_time(attach, tid, &state);
    return result ?: read_reports(attach);
}

/* A clone that began before we attached inherits nothing, and is not listed until it ends. */
static int await_clones(struct attach *attach)
{
    int64_t deadline = clock_monotonic() + (attach->search ? fork_timeout : thread_timeout),
            longest = attach->search ? longest_fork : longest_clone;
    vec_each(root, &attach->roots) {
        while (root->tid && !root->settled) {
            char state = 0;
            int64_t used = cpu_time(attach, root->tid, &state);
            root->settled = used < 0 || (state != 'R' && state != 'D') ||
                            used - root->cpu_time > longest || clock_monotonic() > deadline;
            if (!root->settled)
                usleep(NAP_US);
            TRY(read_reports(attach));
        }
    }
    return 0;
}

static struct root *reported_root(const struct attach *attach, uint32_t tid, bool is_second)
{
    uint64_t number = map_get(&attach->reports, tid, is_second);
    return number && number <= attach->roots.len && attach->roots.at[number - 1].tid
               ? &attach->roots.at[number - 1]
               : NULL;
}

/* Returns 0 if the thread turns out to have inherited everything, 1 if another round is needed. */
static int examine(struct attach *attach, uint32_t tid, int64_t deadline)
{
    for (;; usleep(NAP_US)) {
        char state = 0;
        int64_t used = cpu_time(attach, tid, &state);
        TRY(read_reports(attach));
        if (reported_root(attach, tid, true))
            return 0;
        if (used < 0) { /* it may have left uncovered threads behind */
            map_put(&attach->vanished, tid, 0, 1);
            return 1;
        }
        struct root *creator = reported_root(attach, tid, false);
        if (!creator && (used > 0 || state == 'S'))
            return add_root(attach, tid) ?: 1;
        /* Wait for it to run; or, if it has only a part, in the hope that it is short-lived. */
        if (clock_monotonic() > deadline) {
            if (creator)
                drop_root(attach, creator);
            return 1;
        }
    }
}

static void list_threads(const struct attach *attach, id_list *tids)
{
    if (!attach->search) {
        procfs_threads(attach->proc, attach->pid, tids);
        return;
    }
    process_search_update(attach->search);
    CLEANUP(id_list_free) id_list own = {0};
    vec_each(pid, &attach->search->found) {
        procfs_threads(attach->proc, *pid, &own);
        vec_each(tid, &own)
            vec_add(tids, *tid);
    }
}

/* Returns 0 if every listed thread was covered already. */
static int run_round(struct attach *attach, bool is_first)
{
    CLEANUP(id_list_free) id_list tids = {0};
    TRY(await_clones(attach));
    list_threads(attach, &tids);
    int64_t deadline = clock_monotonic() + thread_timeout / 4;
    int found = 0;
    vec_each(tid, &tids) {
        if (map_get(&attach->by_tid, *tid, 0) || map_get(&attach->vanished, *tid, 0) ||
            reported_root(attach, *tid, true))
            continue;
        if (!is_first && !attach->rings.len)
            return -EAGAIN;
        int result = is_first ? add_root(attach, *tid) ?: 1 : examine(attach, *tid, deadline);
        TRY(result);
        found |= result;
    }
    return found;
}

static int open_probe_rings(struct attach *attach)
{
    vec_each(cpu, &attach->contexts->cpus) {
        struct ring ring = {0};
        int result = -ENOMEM;
        for (uint64_t size = PROBE_RING; result == -ENOMEM && size >= SMALLEST_PROBE_RING;
             size /= 4)
            result =
                ring_open(&ring, (struct perf_place){getpid(), cpu->tasks.cpu, false}, size, size);
        if (result < 0)
            return fail(
                attach->error, EBUSY,
                "cannot open a ring to attach to a process that is creating threads (%s)" CURE
                "raise 'ulimit -l' and 'ulimit -n'",
                strerror(-result));
        vec_add(&attach->rings, ring);
    }
    return 0;
}

static int try_attach(struct attach attach, bool with_probes, int64_t deadline)
{
    int result = with_probes ? open_probe_rings(&attach) : 0;
    /* A listing can skip a thread when another exits under it, so two must agree. */
    for (int round = 0, quiet = 0; result >= 0 && quiet < 2; round++) {
        result = clock_monotonic() > deadline ? -EAGAIN : run_round(&attach, round == 0);
        quiet = result ? 0 : quiet + 1;
    }
    if (result == 0 && !attach.by_tid.count)
        result = attach.search ? process_search_explain(attach.search, attach.error)
                               : fail(attach.error, ESRCH,
                                      "process %u exited while pmcd was attaching" CURE
                                      "to measure a short program, launch it: -- COMMAND",
                                      attach.pid);

    vec_each(root, &attach.roots) {
        close_probes(root);
        if (result < 0)
            drop_root(&attach, root);
    }
    vec_each(ring, &attach.rings)
        ring_close(ring);
    vec_free(&attach.rings);
    vec_free(&attach.roots);
    map_free(&attach.by_tid);
    map_free(&attach.probes);
    map_free(&attach.reports);
    map_free(&attach.vanished);
    return result;
}

static int attach_process(struct attach attach)
{
    int64_t deadline = clock_monotonic() + attach_timeout;
    int result = try_attach(attach, false, deadline);
    while (result == -EAGAIN && clock_monotonic() < deadline)
        result = try_attach(attach, true, deadline);
    if (result != -EAGAIN)
        return result;
    AUTO_FREE char *who = attach.search ? mem_strdup("the target creates tasks")
                                        : mem_printf("process %u creates threads", attach.pid);
    return fail(attach.error, EBUSY,
                "%s faster than pmcd can attach" CURE
                "launch it under pmcd, or measure by CPU with -a or -G",
                who);
}

static int attach_found(struct contexts *contexts, int proc, struct error *error)
{
    struct plan *plan = contexts->plan;
    CLEANUP(process_search_release) struct process_search search = {plan, proc};
    int result = attach_process(
        (struct attach){.contexts = contexts, .error = error, .proc = proc, .search = &search});
    vec_free(&plan->ids);
    plan->ids = search.found;
    search.found = (id_list){0};
    if (search.has_left_out)
        plan_notice(plan, "descendants that are another user's, or are set-id or not dumpable, are "
                          "left out");
    return result;
}

int attach_targets(struct contexts *contexts, struct error *error)
{
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    if (contexts->plan->search)
        return attach_found(contexts, proc, error);
    AUTO_MAP done = {0};
    vec_each(id, &contexts->plan->ids) {
        struct proc_status status;
        if (procfs_status(proc, *id, &status) < 0)
            return fail(error, ESRCH, "task %u exited while pmcd was attaching", *id);
        /* Counting needs to know nothing of a thread's siblings. */
        if (contexts->plan->scope == SCOPE_THREADS && !plan_samples(contexts->plan))
            TRY(contexts_add_thread(contexts, *id, true, error));
        else if (!map_get(&done, status.pid, 0))
            TRY(attach_process((struct attach){
                .contexts = contexts, .error = error, .proc = proc, .pid = status.pid}));
        map_put(&done, status.pid, 0, 1);
    }
    return 0;
}
