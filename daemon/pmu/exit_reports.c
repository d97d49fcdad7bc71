#include "pmu/exit_reports.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/scope.h"
#include "pmu/ring.h"
#include "pmu/trial.h"

static int exit_at_once(void *unused)
{
    (void)unused;
    return 0;
}

/* True also if it cannot be found out. */
static bool kernel_reports_exits(void)
{
    /* Some kernels give it a ring only if it is bound to a CPU. It reports from any. */
    struct perf_place self = {0, sched_getcpu(), false};
    struct perf_event_attr attr = perf_dummy();
    attr.inherit = attr.inherit_stat = 1;
    CLEANUP(ring_close) struct ring ring = {0};
    AUTO_CLOSE int fd = perf_open(&attr, self, -1);
    if (fd < 0 || ring_open(&ring, self, 0, 1) < 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring.fd) < 0)
        return true;
    /* A process, because a thread can be joined before it has given up its events. */
    _Alignas(16) char stack[32 << 10];
    pid_t child =
        clone(exit_at_once, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK, NULL);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL)) < 0)
        return true;
    return ring_head(&ring) > 0;
}

void exit_reports_settle(struct plan *plan)
{
    if (!plan_counts_on_threads(plan) || !plan->splits_tasks || plan->follow == FOLLOW_NONE ||
        kernel_reports_exits())
        return;
    if (plan->scope != SCOPE_THREADS && !plan->is_confined &&
        trial_together(plan, true) == TRIAL_RUNS)
        plan->method = METHOD_COUNT_SWITCHES;
    else
        plan_notice(plan, "this kernel does not report a task's count at its exit, so new tasks "
                          "miss their first moments; that is avoided for a command or -p, as "
                          "root, with no more events than counters");
}
