#include "pmu/trial.h"

#include <sched.h>
#include <sys/ioctl.h>

#include "base/scope.h"

enum { CHANGED = 1 }; /* a result: the events are no longer as they were */

typedef VEC(int) descriptor_list;

static void close_all(descriptor_list *fds)
{
    vec_each(fd, fds)
        close(*fd);
    vec_free(fds);
}

/* AMD's IBS may serve only CPUs. Other events are tried on ourselves, which any user may. */
static struct perf_place place_for(const struct plan *plan, const struct pmu_event *first,
                                   size_t count, uint32_t pmu)
{
    struct perf_place place = {0, -1, false};
    for (const struct pmu_event *event = first; event < first + count; event++) {
        const struct event_variant *variant = pmu_event_on_pmu(event, pmu);
        if (variant && variant->cpus.len)
            place.cpu = (int)variant->cpus.at[0];
        if (pmu_event_uses_pmu(event) && plan_opens_cpus(plan))
            place.tid = -1;
    }
    place.cpu = place.tid < 0 && place.cpu < 0 ? sched_getcpu() : place.cpu;
    return place;
}

static bool is_refusal(int result)
{
    return result == -EINVAL || result == -EOPNOTSUPP;
}

static int open_for_any_guest(const struct pmu_event *event, struct perf_event_attr *attr,
                              struct perf_place place, int leader)
{
    int fd = perf_open(attr, place, leader);
    if (!is_refusal(fd) || !attr->exclude_guest || event->chose_guests)
        return fd;
    attr->exclude_guest = 0;
    fd = perf_open(attr, place, leader);
    attr->exclude_guest = fd < 0;
    return fd;
}

/* Returns the descriptor. `attr` changes only if that works. */
static int open_variant(struct plan *plan, const struct pmu_event *event,
                        struct perf_event_attr *attr, struct perf_place place, int leader)
{
    struct perf_event_attr tried = *attr;
    /* Newer kernels refuse an ordinary user the kernel's chain, even where it would be empty. */
    tried.exclude_callchain_kernel = tried.exclude_kernel;
    int fd;
    while ((fd = open_for_any_guest(event, &tried, place, leader)) < 0) {
        if (fd == -EACCES && !tried.exclude_kernel && !event->chose_modes && !event->is_uncore &&
            !perf_happens_in_kernel(&tried))
            tried.exclude_kernel = tried.exclude_callchain_kernel = tried.exclude_hv = 1;
        else if (is_refusal(fd) && event->lowers_precision && tried.precise_ip)
            tried.precise_ip--;
        else
            break;
    }
    if (fd < 0) {
        attr->exclude_kernel |= fd == -EACCES && tried.exclude_kernel; /* for the explanation */
        return fd;
    }
    if (tried.exclude_kernel != attr->exclude_kernel)
        plan_notice(plan, "measuring user space only: the kernel's share needs root, or "
                          "kernel.perf_event_paranoid at 1 or less");
    if (tried.exclude_guest != attr->exclude_guest)
        plan_notice(plan, "'%s' includes virtual machines' time: its PMU cannot leave that out",
                    event->name);
    if (tried.precise_ip != attr->precise_ip)
        plan_notice(plan, "'%s' has precision %d of 3, which is the most that it can have here",
                    event->name, (int)tried.precise_ip);
    *attr = tried;
    return fd;
}

int trial_leave_out(struct plan *plan, size_t index, struct error *error)
{
    bool is_missing = error->code == -ENOTSUP;
    if (!plan->events.at[index].is_optional || (!is_missing && error->code != -EACCES))
        return is_missing && plan->names_events ? error_add_cure(error, TRIAL_SKIP_CURE)
                                                : error->code;
    if (!is_missing)
        plan_notice(plan, "%s" CURE "%s", error->cause, error->cure);
    struct pmu_event event = pmu_event_take(&plan->events, index);
    vec_add(&plan->unsupported, TAKE(event.name));
    pmu_event_release(&event);
    return CHANGED;
}

int trial_explain_group(const char *name, bool is_of_all, struct error *error)
{
    return fail(error, EINVAL,
                "the group with '%s' cannot be scheduled: it needs more counters than the PMU "
                "has free, or mixes PMUs" CURE "%s",
                name,
                is_of_all
                    ? "telling a CPU's tasks apart makes one group of all events, so name fewer"
                    : "split it, or let pmcd do so with {...}:W");
}

static void drop_variant(struct pmu_event *event, struct event_variant *variant)
{
    vec_free(&variant->cpus);
    memmove(variant, variant + 1, (vec_last(&event->variants) - variant) * sizeof(*variant));
    event->variants.len--;
    event->is_on_some_cores = true;
}

/* Returns CHANGED, or a failure. */
static int give_way(struct plan *plan, size_t first, struct pmu_event *event, uint32_t pmu,
                    int result, struct error *error)
{
    struct event_variant *variant = pmu_event_on_pmu(event, pmu);
    struct perf_place place = place_for(plan, event, 1, pmu);
    if (event->follows_leader && !event->needs_slots) {
        AUTO_CLOSE int alone = open_variant(plan, event, &variant->attr, place, -1);
        if (alone >= 0 && !event->is_weak)
            return trial_explain_group(event->name, false, error);
        if (alone >= 0) {
            plan_notice(plan, "the group of '%s' does not fit the PMU, so its events take turns",
                        plan->events.at[first].name);
            pmu_event_split_group(&plan->events, first);
            return CHANGED;
        }
        result = alone;
    }
    if (perf_explain(result, event->name, &variant->attr, place, error) == -ENOTSUP &&
        event->variants.len > 1 && !event->is_uncore) {
        drop_variant(event, variant);
        return CHANGED;
    }
    return trial_leave_out(plan, event - plan->events.at, error);
}

/*
 * The kernel checks a group against an empty PMU, though the NMI watchdog holds a counter for good.
 * A pinned group that finds no room shows that at once: reading it gives nothing.
 */
static enum trial run_pinned(const struct pmu_event *first, size_t count, uint32_t pmu,
                             struct perf_place place)
{
    CLEANUP(close_all) descriptor_list fds = {0};
    for (const struct pmu_event *event = first; event < first + count; event++) {
        const struct event_variant *variant = pmu_event_on_pmu(event, pmu);
        if (!variant || !pmu_event_uses_pmu(event))
            continue;
        struct perf_event_attr attr = variant->attr;
        attr.pinned = attr.disabled = !fds.len;
        attr.exclusive = attr.freq = 0;
        attr.sample_period = attr.sample_period ? INT32_MAX : 0;
        int fd = perf_open(&attr, place, fds.len ? fds.at[0] : -1);
        if (fd < 0)
            return TRIAL_REFUSED;
        vec_add(&fds, fd);
    }
    struct perf_reading reading;
    return fds.len < 2 || ioctl(fds.at[0], PERF_EVENT_IOC_ENABLE, 0) < 0 ||
                   perf_read(fds.at[0], &reading)
               ? TRIAL_RUNS
               : TRIAL_NEVER_RUNS;
}

/* On a CPU if that is allowed: a group of our own would not be scheduled on another kind of core.
 */
static enum trial try_at_once(const struct plan *plan, const struct pmu_event *first, size_t count)
{
    CLEANUP(id_list_free) id_list pmus = {0};
    pmu_event_group_pmus(first, count, -1, &pmus);
    enum trial worst = TRIAL_RUNS;
    vec_each(pmu, &pmus) {
        struct perf_place place = place_for(plan, first, count, *pmu);
        enum trial trial =
            place.tid == 0 && place.cpu >= 0 && !plan->is_confined
                ? run_pinned(first, count, *pmu, (struct perf_place){-1, place.cpu, false})
                : TRIAL_REFUSED;
        trial = trial ?: run_pinned(first, count, *pmu, place);
        worst = MIN(worst, trial);
    }
    return worst;
}

static bool can_split(const struct pmu_event *first, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (!first[i].needs_slots)
            return true;
    return false;
}

/* Returns 0, CHANGED, or a failure. */
static int try_group(struct plan *plan, size_t at, struct error *error)
{
    struct pmu_event *first = &plan->events.at[at];
    size_t count = pmu_event_group_size(&plan->events, at);
    for (size_t i = 1; i < count; i++)
        if (first[i].is_uncore != first->is_uncore)
            return trial_explain_group(first[i].name, false, error);
    CLEANUP(id_list_free) id_list pmus = {0};
    pmu_event_group_pmus(first, count, -1, &pmus);
    vec_each(pmu, &pmus) {
        CLEANUP(close_all) descriptor_list fds = {0};
        struct perf_place place = place_for(plan, first, count, *pmu);
        for (struct pmu_event *event = first; event < first + count; event++) {
            struct event_variant *variant = pmu_event_on_pmu(event, *pmu);
            if (!variant)
                continue;
            /* The kernel counts only the followers that are switched on. */
            variant->attr.disabled = !fds.len;
            int fd = open_variant(plan, event, &variant->attr, place, fds.len ? fds.at[0] : -1);
            variant->attr.disabled = 1;
            if (fd < 0)
                return give_way(plan, at, event, *pmu, fd, error);
            vec_add(&fds, fd);
        }
    }
    if (!can_split(first, count) || try_at_once(plan, first, count) != TRIAL_NEVER_RUNS)
        return 0;
    plan_notice(plan,
                "the group of '%s' would never run, since the NMI watchdog or another pinned event "
                "holds a counter that it needs, so its events take turns" CURE
                "'sysctl kernel.nmi_watchdog=0' frees the watchdog's",
                first->name);
    pmu_event_split_group(&plan->events, at);
    return CHANGED;
}

int trial_run(struct plan *plan, size_t first, struct error *error)
{
    for (size_t at = first; at < plan->events.len;) {
        int result = try_group(plan, at, error);
        TRY(result);
        at += result == CHANGED ? 0 : pmu_event_group_size(&plan->events, at);
    }
    for (size_t at = first; at < plan->events.len; at++) {
        const struct pmu_event *event = &plan->events.at[at];
        if (event->is_on_some_cores && !strchr(event->name, '/'))
            plan_notice(plan, "only one kind of core has '%s', so the time on the others is %s",
                        event->name,
                        plan_opens_cpus(plan) || plan_samples(plan) ? "missing"
                                                                    : "estimated by scaling");
    }
    return 0;
}

enum trial trial_together(const struct plan *plan, bool on_cpu)
{
    struct plan placed = *plan;
    if (on_cpu) {
        struct perf_event_attr attr = {
            .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .disabled = 1};
        AUTO_CLOSE int fd = perf_open(&attr, (struct perf_place){-1, sched_getcpu(), false}, -1);
        if (fd < 0)
            return TRIAL_REFUSED;
        vec_each(event, &plan->events)
            /* A context switch leads the group, and these need to lead, or need slots to. */
            if (event->needs_slots || event->variants.at->attr.pinned ||
                event->variants.at->attr.exclusive)
                return TRIAL_REFUSED;
        placed.scope = SCOPE_CPUS;
    }
    return try_at_once(&placed, plan->events.at, plan->events.len);
}

int trial_check_together(const struct plan *plan, struct error *error)
{
    return plan_reads_at_switches(plan) && plan_uses_pmu(plan) &&
                   trial_together(plan, true) == TRIAL_NEVER_RUNS
               ? trial_explain_group(vec_last(&plan->events)->name, true, error)
               : 0;
}
