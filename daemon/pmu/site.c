#include "pmu/site.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "pmu/descriptors.h"
#include "pmu/record.h"
#include "pmu/trial.h"

static const int64_t longest_slice = 10 * MILLISECOND;

struct site *site_new(uint32_t tid, int cpu)
{
    struct site *site = NEW(struct site);
    *site = (struct site){.tid = tid, .cpu = cpu};
    return site;
}

static void close_context(struct context *context)
{
    close(context->fd);
    ring_close(&context->exits);
}

void site_free(struct site *site)
{
    if (!site)
        return;
    vec_each(context, &site->open)
        close_context(context);
    vec_free(&site->open);
    free(site->state);
    free(site);
}

/* One event to open. */
struct opening {
    struct perf_event_attr attr;
    const char *name;
    int channel, cpu, leader;
    const struct ring *ring; /* may be NULL */
};

static int adopt(struct site *site, int fd, const struct opening *opening)
{
    uint32_t bit = opening->channel < 0 ? 0 : UINT32_C(1) << opening->channel;
    vec_add(&site->open, {.fd = fd,
                          .cpu = opening->cpu,
                          .channel = opening->channel,
                          .is_first = !(site->channels & bit)});
    site->channels |= bit;
    if (descriptors_run_short(fd))
        return -EMFILE;
    if (ioctl(fd, PERF_EVENT_IOC_ID, &vec_last(&site->open)->id) < 0 ||
        (opening->ring && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, opening->ring->fd) < 0))
        return negative_errno();
    return fd;
}

/* Returns the descriptor. */
static int open_one(struct site *site, const struct plan *plan, struct opening opening,
                    struct error *error)
{
    struct perf_place place = {site->tid ? (pid_t)site->tid : -1, opening.cpu, false};
    /* A cgroup's processes may have mapped their code, or been forked, while outside it. */
    if (plan->scope == SCOPE_CGROUP && opening.channel != CHANNEL_OF_TASKS)
        place = (struct perf_place){plan->cgroup.fd, opening.cpu, true};
    int fd = perf_open(&opening.attr, place, opening.leader);
    if (fd == -EINVAL && opening.channel == CHANNEL_OF_TASKS && opening.attr.inherit_thread) {
        opening.attr.inherit_thread = 0; /* before Linux 5.13; the forks are then ignored */
        fd = perf_open(&opening.attr, place, opening.leader);
    }
    if (opening.leader >= 0 && (fd == -EINVAL || fd == -ENOSPC))
        return trial_explain_group(opening.name, plan_reads_at_switches(plan), error);
    int result = fd < 0 ? fd : adopt(site, fd, &opening);
    if (result >= 0 && opening.channel >= 0 &&
        plan_gives_to_bpf(plan, &plan->events.at[opening.channel]) &&
        ioctl(fd, PERF_EVENT_IOC_SET_BPF, capture_program_fd(plan->program)) < 0)
        return fail(error, errno,
                    "cannot attach a BPF program to '%s': %m" CURE "use --capture perf",
                    opening.name);
    if (result >= 0 && plan->filter && opening.attr.type == PERF_TYPE_TRACEPOINT &&
        ioctl(fd, PERF_EVENT_IOC_SET_FILTER, plan->filter) < 0)
        return fail(error, EINVAL,
                    "the kernel refuses the filter '%.200s' for '%s'" CURE
                    "compare that tracepoint's fields, as in 'prev_pid > 0 && prev_comm ~ \"a*\"'",
                    plan->filter, opening.name);
    return result < 0 ? perf_explain(result, opening.name, &opening.attr, place, error) : result;
}

static void set_inheritance(struct perf_event_attr *attr, enum follow follow)
{
    attr->inherit = follow != FOLLOW_NONE;
    attr->inherit_thread = follow == FOLLOW_THREADS;
}

int site_open_task_records(struct site *site, const struct plan *plan, const struct ring *ring,
                           struct error *error)
{
    struct perf_event_attr attr = perf_dummy();
    attr.sample_type = RECORD_BASE_TYPE;
    attr.read_format = PERF_READING_FORMAT;
    attr.sample_id_all = attr.task = attr.comm = attr.comm_exec = 1;
    attr.mmap = attr.mmap2 = plan_samples(plan);
    attr.cgroup = plan->cgroup_hierarchy != NULL;
    attr.disabled = attr.enable_on_exec = plan->scope == SCOPE_COMMAND;
    /* Any thread can map code that the measured ones then run. */
    if (site->tid)
        set_inheritance(&attr,
                        attr.mmap && plan->follow == FOLLOW_NONE ? FOLLOW_THREADS : plan->follow);
    TRY(open_one(site, plan, (struct opening){attr, "dummy", CHANNEL_OF_TASKS, ring->cpu, -1, ring},
                 error));
    return 0;
}

/*
 * A group follows its leader, so only that is switched off. Events on running tasks are on from
 * the start: switching them on later misses a task that is being forked just then, and its heirs.
 */
static struct opening prepare(const struct plan *plan, const struct pmu_event *event,
                              const struct event_variant *variant, int leader)
{
    struct opening opening = {variant->attr, event->name, (int)(event - plan->events.at), -1,
                              leader,        NULL};
    opening.attr.disabled = leader < 0 && !plan_attaches(plan);
    opening.attr.enable_on_exec = leader < 0 && plan->scope == SCOPE_COMMAND;
    return opening;
}

/* Opens the two events that read the whole group: at each switch, and while one task runs on. */
static int open_switch_group(struct site *site, const struct plan *plan, const struct ring *ring,
                             struct error *error)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                   .sample_period = 1,
                                   .sample_type = RECORD_BASE_TYPE | PERF_SAMPLE_READ,
                                   .read_format = RECORD_GROUP_FORMAT,
                                   .sample_id_all = 1,
                                   .context_switch = 1,
                                   .disabled = 1};
    int leader = open_one(
        site, plan,
        (struct opening){attr, "context-switches", CHANNEL_OF_SWITCHES, ring->cpu, -1, ring},
        error);
    TRY(leader);
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    attr.sample_period = longest_slice;
    attr.context_switch = attr.disabled = 0;
    TRY(open_one(site, plan,
                 (struct opening){attr, "cpu-clock", CHANNEL_OF_SWITCHES, ring->cpu, leader, ring},
                 error));
    return leader;
}

/*
 * An exiting task writes its count from whichever CPU it is on, and a ring takes one writer at a
 * time. The kernel's lock on the parent event sees to that, so each event needs a ring of its own.
 * Its owner, not being inherited, also keeps the kernel from swapping this thread's events with a
 * child's at a context switch, which would mix up their counts.
 */
static int open_inheritable(struct site *site, struct plan *plan, struct opening opening,
                            uint64_t exit_ring_size, struct error *error)
{
    opening.attr.inherit_stat = opening.attr.inherit && exit_ring_size;
    int fd = open_one(site, plan, opening, error);
    if (fd < 0 || !opening.attr.inherit_stat)
        return fd;
    struct ring *ring = &vec_last(&site->open)->exits;
    struct perf_place place = {(pid_t)site->tid, opening.cpu, false};
    int result = ring_open(ring, place, exit_ring_size, exit_ring_size / 2);
    if (result == -ENOMEM)
        result = ring_open(ring, place, 0, 1);
    if (result == 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
        result = negative_errno();
    struct perf_event_attr dummy = perf_dummy();
    if (result == -ENOMEM)
        return fail(error, ENOMEM, "cannot lock memory for the counts of children");
    return result < 0 ? perf_explain(result, "dummy", &dummy, place, error) : fd;
}

/* Where and how a site's events are opened. */
struct placing {
    int cpu; /* or -1 */
    const struct ring *ring;
    enum follow follow;
    uint64_t exit_ring_size;
    int leader; /* of all of them, or -1 */
};

/* On a hybrid CPU a group is opened once for each kind of core, and likewise for uncore units. */
static int open_group(struct site *site, struct plan *plan, const struct pmu_event *first,
                      size_t count, struct placing placing, struct error *error)
{
    CLEANUP(id_list_free) id_list pmus = {0};
    pmu_event_group_pmus(first, count, placing.cpu, &pmus);
    vec_each(pmu, &pmus) {
        int leader = placing.leader;
        for (const struct pmu_event *event = first; event < first + count; event++) {
            const struct event_variant *variant = pmu_event_on_pmu(event, *pmu);
            if (!variant)
                continue;
            struct opening opening = prepare(plan, event, variant, leader);
            opening.cpu = placing.cpu;
            opening.ring = placing.ring;
            set_inheritance(&opening.attr, placing.follow);
            int fd = open_inheritable(site, plan, opening, placing.exit_ring_size, error);
            TRY(fd);
            leader = leader < 0 ? fd : leader;
        }
    }
    return 0;
}

static int open_groups(struct site *site, struct plan *plan, struct placing placing,
                       struct error *error)
{
    for (size_t at = 0, count; at < plan->events.len; at += count) {
        const struct pmu_event *first = &plan->events.at[at];
        count = pmu_event_group_size(&plan->events, at);
        if (pmu_event_is_traced(first) && plan_samples(plan))
            continue;
        /* A package is read on a CPU of the kernel's choice. */
        if (first != plan->clock && (first->is_uncore || plan_covers_cpu(plan, placing.cpu)))
            TRY(open_group(site, plan, first, count, placing, error));
    }
    return 0;
}

int site_open_on_cpu(struct site *site, struct plan *plan, const struct cpu_rings *rings,
                     uint64_t exit_ring_size, struct error *error)
{
    struct placing placing = {rings->tasks.cpu, plan_samples(plan) ? &rings->samples : NULL,
                              site->tid ? plan->follow : FOLLOW_NONE, exit_ring_size, -1};
    if (plan_reads_at_switches(plan) && plan_covers_cpu(plan, placing.cpu))
        TRY(placing.leader = open_switch_group(site, plan, &rings->samples, error));
    return open_groups(site, plan, placing, error);
}

int site_open_on_thread(struct site *site, struct plan *plan, enum follow follow,
                        uint64_t exit_ring_size, struct error *error)
{
    return open_groups(site, plan, (struct placing){-1, NULL, follow, exit_ring_size, -1}, error);
}

void site_close_events(struct site *site)
{
    size_t kept = 0;
    vec_each(context, &site->open) {
        if (context->channel == CHANNEL_OF_TASKS)
            site->open.at[kept++] = *context;
        else
            close_context(context);
    }
    site->open.len = kept;
    site->channels = 0;
}

void site_restart(struct site *site)
{
    /* A reset reaches the heirs that live, who will report later, but not those that have exited.
     */
    vec_each(context, &site->open)
        if (context->channel >= 0 && ioctl(context->fd, PERF_EVENT_IOC_RESET, 0) == 0)
            perf_read(context->fd, &context->base);
}

bool context_read(const struct context *context, struct perf_reading *reading)
{
    if (context->channel < 0 || !perf_read(context->fd, reading))
        return false;
    reading->value -= context->base.value;
    reading->enabled_ns -= context->base.enabled_ns;
    reading->running_ns -= context->base.running_ns;
    return true;
}

void site_enable(const struct site *site, bool on)
{
    vec_each(context, &site->open)
        if (context->channel != CHANNEL_OF_TASKS)
            ioctl(context->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* They were all wanted for the same time, and each ran on its own CPUs. */
void tally_merge(struct tally *tally, const struct perf_reading *reading)
{
    tally->value += (int64_t)reading->value;
    tally->running_ns += (int64_t)reading->running_ns;
    tally->enabled_ns = MAX(tally->enabled_ns, (int64_t)reading->enabled_ns);
}

void site_read(const struct site *site, const struct plan *plan, struct tally tallies[MAX_CHANNELS])
{
    memset(tallies, 0, plan->events.len * sizeof(*tallies));
    vec_each(context, &site->open) {
        struct perf_reading reading;
        if (!context_read(context, &reading))
            continue;
        /* An uncore PMU's units run side by side, and not in turn. */
        const struct pmu_event *event = &plan->events.at[context->channel];
        if (event->is_uncore)
            reading.running_ns =
                howmany(reading.running_ns, pmu_event_units_on_cpu(event, context->cpu));
        tally_merge(&tallies[context->channel], &reading);
    }
    if (plan->clock)
        tallies[plan->clock - plan->events.at] =
            tally_as_clock(tallies[plan->timekeeper - plan->events.at]);
}

struct tally tally_scale(struct tally raw, const struct pmu_event *event)
{
    /* A software event needs no counter, unless it is in a group with one that does. */
    if (!pmu_event_uses_pmu(event) && !event->is_grouped)
        raw.enabled_ns = raw.running_ns;
    if (raw.running_ns > 0 && raw.running_ns < raw.enabled_ns)
        raw.value = (int64_t)((__int128)raw.value * raw.enabled_ns / raw.running_ns);
    return raw;
}
