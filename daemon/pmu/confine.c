#include "pmu/confine.h"

#include <inttypes.h>

#include "base/file.h"
#include "system/procfs.h"

/* The others can reach into the kernel, a sibling thread or, by a pointer, the daemon's own memory.
 */
static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           (attr->type == PERF_TYPE_SOFTWARE && !perf_happens_in_kernel(attr));
}

int confine_event(struct plan *plan, struct pmu_event *event, struct error *error)
{
    if (!plan->is_confined)
        return 0;
    vec_each(variant, &event->variants) {
        const struct perf_event_attr asked = variant->attr;
        if (!is_generic(&asked) || event->kind || event->is_uncore || asked.exclude_user ||
            (event->chose_modes && !asked.exclude_kernel))
            return fail(
                error, EACCES,
                "no permission for '%s': outside the daemon's group, only generic events in user "
                "space can be measured, such as cpu-clock, cycles or page-faults",
                event->name);
        variant->attr = (struct perf_event_attr){.type = asked.type,
                                                 .config = asked.config,
                                                 .sample_period = asked.sample_period,
                                                 .freq = asked.freq,
                                                 .exclude_guest = asked.exclude_guest,
                                                 .exclude_kernel = 1,
                                                 .exclude_hv = 1};
    }
    event->is_precise = event->lowers_precision = false;
    if (!event->chose_modes)
        plan_notice(
            plan,
            "measuring user space only: the kernel's share is for root and the daemon's group");
    return 0;
}

int confine_check_rate(const struct plan *plan, struct error *error)
{
    if (!plan->is_confined || !plan_samples(plan))
        return 0;
    vec_each(event, &plan->events)
        if (!event->variants.at->attr.freq && !pmu_event_is_clock(event) && !event->nominal_hz)
            return fail(
                error, EACCES,
                "a period for '%s' puts no bound on its rate, which user_frequency asks for" CURE
                "use -F",
                event->name);
    if (plan_hz(plan) > plan->most_hz)
        return fail(error, EACCES,
                    "that comes to %" PRIu64 " samples a second, and user_frequency allows %" PRIu64
                    "" CURE "lower -F, or name fewer events",
                    plan_hz(plan), plan->most_hz);
    return 0;
}

int confine_check_task(const struct plan *plan, int proc, uint32_t tid, struct error *error)
{
    if (plan->is_confined && procfs_check_owner(proc, tid, plan->owner) == -EACCES)
        return fail(error, EACCES,
                    "no permission to measure task %u, which is another user's, or is set-id, has "
                    "capabilities or is not dumpable" CURE
                    "that is for root and the daemon's group",
                    tid);
    return 0;
}

int confine_check_sites(const struct contexts *contexts, int proc, struct error *error)
{
    if (!contexts->plan->is_confined)
        return 0;
    int64_t dumpable = file_read_number("/proc/sys/fs/suid_dumpable", -1);
    if (dumpable < 0)
        return fail(error, EACCES,
                    "pmcd cannot read fs.suid_dumpable, on which the safety of set-uid programs "
                    "depends, so only root and the daemon's group can record" CURE
                    "let it see /proc/sys");
    if (dumpable == 1)
        return fail(error, EACCES,
                    "with fs.suid_dumpable at 1 the kernel would go on measuring set-uid programs, "
                    "so only root and the daemon's group can record" CURE "have it set to 0 or 2");
    vec_each(site, &contexts->sites)
        TRY(confine_check_task(contexts->plan, proc, (*site)->tid, error));
    if (contexts->plan->search) /* each thread was checked as soon as it had its events */
        return 0;
    /* Whose a vanished target was cannot be told, and its children may have inherited events. */
    vec_each(id, &contexts->plan->ids)
        if (procfs_check_owner(proc, *id, contexts->plan->owner) == -ESRCH)
            return fail(error, ESRCH,
                        "task %u exited while pmcd was attaching" CURE
                        "to measure a short program, launch it: -- COMMAND",
                        *id);
    return 0;
}
