#include "pmu/descriptors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "base/map.h"
#include "base/scope.h"
#include "pmu/contexts.h"
#include "system/procfs.h"

/* An eighth of the limit stays free, and at least SPARE. */
enum { SPARE = 16, SPARE_SHARE = 8, PROBES_PER_CPU = 2 };

static uint64_t present_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

bool descriptors_run_short(int fd)
{
    /* The lowest free number is handed out, so all below it are taken. */
    uint64_t limit = present_limit();
    return (uint64_t)fd + MAX(SPARE, limit / SPARE_SHARE) > limit;
}

uint64_t descriptors_in_use(void)
{
    CLEANUP(closedirp) DIR *directory = opendir("/proc/self/fd");
    uint64_t count = 0;
    while (directory && readdir(directory))
        count++;
    return directory ? count : present_limit();
}

static uint64_t limit_for(uint64_t descriptors)
{
    return roundup(descriptors + descriptors / (SPARE_SHARE - 1) + SPARE, 100);
}

/* Those that get events for task records. Sampling needs them from a named thread's siblings. */
static uint64_t count_threads(const struct plan *plan)
{
    if (plan->scope == SCOPE_THREADS && !plan_samples(plan))
        return plan->ids.len;
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    CLEANUP(id_list_free) id_list tids = {0};
    AUTO_MAP seen = {0};
    uint64_t threads = 0;
    vec_each(id, &plan->ids) {
        struct proc_status status;
        if (procfs_status(proc, *id, &status) < 0 || map_get(&seen, status.pid, 0))
            continue;
        map_put(&seen, status.pid, 0, 1);
        procfs_threads(proc, status.pid, &tids);
        threads += tids.len;
    }
    return threads;
}

/* What contexts_add_thread opens for the plan's events, on so many threads. */
static uint64_t count_events(const struct plan *plan, uint64_t cpus, uint64_t threads)
{
    if (plan_opens_cpus(plan))
        return 0;
    uint64_t events = plan->events.len - (plan->clock != NULL), kinds = 1;
    if (!plan_counts_on_threads(plan))
        return threads * events * cpus;
    vec_each(event, &plan->events)
        kinds = MAX(kinds, event->variants.len);
    if (plan->follow == FOLLOW_NONE)
        return threads * events * kinds;
    /* The first threads also get rings for their children's counts. */
    uint64_t rings = plan->reports_need_cpu ? cpus : 1;
    uint64_t with_rings = MIN(threads, CONTEXTS_MAX_EXIT_RINGS / (plan->events.len * rings) + 1);
    return events * (with_rings * 2 * MAX(rings, kinds) + (threads - with_rings) * kinds);
}

int descriptors_explain(const struct plan *plan, uint64_t cpus, uint64_t in_use,
                        struct error *error)
{
    uint64_t threads = count_threads(plan);
    uint64_t measured = plan->scope == SCOPE_THREADS ? plan->ids.len : threads;
    uint64_t need = threads * cpus + count_events(plan, cpus, measured);
    uint64_t probes = (threads * PROBES_PER_CPU + 1) * cpus;
    return fail(error, EMFILE,
                "too few descriptors: %" PRIu64 " threads on %" PRIu64 " CPUs take %" PRIu64
                ", so pmcd needs a limit of %" PRIu64 " (%" PRIu64
                " if threads are being created) and has %" PRIu64 "" CURE
                "raise it (LimitNOFILE=, ulimit -n), or measure by CPU with -a or -G",
                threads, cpus, need, limit_for(in_use + need), limit_for(in_use + need + probes),
                present_limit());
}
