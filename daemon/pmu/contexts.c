#include "pmu/contexts.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include "pmu/attach.h"
#include "pmu/record.h"

enum {
    TASK_RING = 512 << 10,
    SMALLEST_TASK_RING = 16 << 10,
    TASK_BUDGET = 16 << 20,
    USUAL_SAMPLE_RING = 512 << 10,
    LARGEST_SAMPLE_RING = 64 << 20,
    SAMPLE_BUDGET = 256 << 20,
    RINGS_PER_SECOND = 5, /* a ring rides out a stall of about this fraction of a second */
    SPARE_DESCRIPTORS = 16,
};

static void close_rings(struct contexts *contexts)
{
    vec_each(cpu, &contexts->cpus) {
        ring_close(&cpu->samples);
        ring_close(&cpu->tasks);
    }
    contexts->cpus.len = 0;
}

static bool samples_cpu(const struct plan *plan, uint32_t cpu)
{
    return plan->scope != SCOPE_CPUS || !plan->ids.len || id_list_has(&plan->ids, cpu);
}

static int try_rings(struct contexts *contexts, const id_list *cpus, uint64_t sample_size,
                     uint64_t task_size)
{
    close_rings(contexts);
    vec_each(cpu, cpus) {
        /* Owned by our main thread: a ring whose thread has exited would poll as hung up. */
        struct perf_place place = {getpid(), (int)*cpu, false};
        vec_add(&contexts->cpus, {{0}, {0}});
        TRY(ring_open(&vec_last(&contexts->cpus)->tasks, place, task_size, 1));
        if (samples_cpu(contexts->plan, *cpu))
            TRY(ring_open(&vec_last(&contexts->cpus)->samples, place, sample_size,
                          sample_size / 4));
    }
    return 0;
}

static uint64_t within_budget(uint64_t size, uint64_t least, uint64_t budget, size_t cpus)
{
    while (size > least && size * cpus > budget)
        size /= 2;
    return size;
}

static int open_rings(struct contexts *contexts, const id_list *cpus, struct error *error)
{
    struct plan *plan = contexts->plan;
    uint64_t least =
        plan->call_graph == CALL_GRAPH_DWARF ? 2 * RING_LARGEST_RECORD : SMALLEST_TASK_RING;
    uint64_t wanted = USUAL_SAMPLE_RING;
    while (wanted < plan_bytes_per_second(plan) / RINGS_PER_SECOND && wanted < LARGEST_SAMPLE_RING)
        wanted *= 2;
    uint64_t size = wanted = within_budget(wanted, least, SAMPLE_BUDGET, cpus->len);
    uint64_t task_size = within_budget(TASK_RING, SMALLEST_TASK_RING, TASK_BUDGET, cpus->len);

    int result;
    while ((result = try_rings(contexts, cpus, size, task_size)) == -ENOMEM && size > least) {
        size /= 2;
        task_size = MAX(MIN(task_size, size / 4), SMALLEST_TASK_RING);
    }
    struct rlimit locked = {0};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (result == -ENOMEM)
        return fail(error, EBUSY,
                    "cannot lock memory for the rings (the limit is %s); stop other "
                    "recordings, or raise 'ulimit -l' or kernel.perf_event_mlock_kb",
                    units_bytes(locked.rlim_cur).text);
    struct perf_event_attr dummy = perf_dummy();
    if (result < 0)
        return perf_explain(result, "dummy", &dummy, (struct perf_place){0}, error);
    if (size < wanted)
        plan_notice(plan,
                    "rings of %s, not %s, for want of locked memory; if samples are lost, "
                    "raise 'ulimit -l' or lower -F",
                    units_bytes(size).text, units_bytes(wanted).text);
    return 0;
}

void contexts_set_inheritance(struct perf_event_attr *attr, enum follow follow)
{
    attr->inherit = follow != FOLLOW_NONE;
    attr->inherit_thread = follow == FOLLOW_THREADS;
}

/* Keeps the descriptor in any case. */
static int add_context(struct contexts *contexts, struct site *site, int fd, int channel,
                       const struct ring *ring)
{
    vec_add(&site->open, {.fd = fd, .channel = channel});
    struct context *context = vec_last(&site->open);
    struct rlimit descriptors;
    /* The lowest free number is handed out, so this tells when the daemon is about to run dry. */
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
        (rlim_t)fd + MAX(SPARE_DESCRIPTORS, descriptors.rlim_cur / 8) > descriptors.rlim_cur)
        return -EMFILE;
    if (ioctl(fd, PERF_EVENT_IOC_ID, &context->id) < 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
        return negative_errno();
    if (channel != CHANNEL_OF_TASKS)
        map_put(&contexts->channels, context->id, 0, channel + 1);
    return 0;
}

static struct perf_place place_of(const struct site *site, int cpu)
{
    return (struct perf_place){site->tid ? (pid_t)site->tid : -1, cpu, false};
}

static int open_task_records(struct contexts *contexts, struct site *site, const struct ring *ring,
                             struct error *error)
{
    const struct plan *plan = contexts->plan;
    struct perf_event_attr attr = perf_dummy();
    attr.sample_type = RECORD_BASE_TYPE;
    attr.read_format = PERF_READING_FORMAT;
    attr.sample_id_all = attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = 1;
    attr.disabled = attr.enable_on_exec = plan->scope == SCOPE_COMMAND;
    /* Any thread can map code that the measured ones then run. */
    if (site->tid)
        contexts_set_inheritance(&attr, plan->follow == FOLLOW_ALL ? FOLLOW_ALL : FOLLOW_THREADS);
    struct perf_place place = place_of(site, ring->cpu);
    int result = perf_open(&attr, place, -1);
    if (result == -EINVAL && attr.inherit_thread) {
        attr.inherit_thread = 0;
        result = perf_open(&attr, place, -1);
    }
    if (result >= 0)
        result = add_context(contexts, site, result, CHANNEL_OF_TASKS, ring);
    return result < 0 ? perf_explain(result, "dummy", &attr, place, error) : 0;
}

static int open_events(struct contexts *contexts, struct site *site, const struct ring *ring,
                       struct error *error)
{
    const struct plan *plan = contexts->plan;
    int leader = -1;
    vec_each(event, &plan->events) {
        const struct event_variant *variant = pmu_event_on_cpu(event, ring->cpu);
        if (!event->follows_leader)
            leader = -1;
        if (!variant)
            continue;
        struct perf_event_attr attr = variant->attr;
        attr.disabled = leader < 0;
        attr.enable_on_exec = leader < 0 && plan->scope == SCOPE_COMMAND;
        if (site->tid)
            contexts_set_inheritance(&attr, plan->follow);
        struct perf_place place = place_of(site, ring->cpu);
        int fd = perf_open(&attr, place, leader);
        if (leader >= 0 && (fd == -EINVAL || fd == -ENOSPC))
            return fail(error, EINVAL,
                        "the group with '%s' cannot be scheduled: it needs more "
                        "counters than the PMU has, or mixes PMUs; split it",
                        event->name);
        int result =
            fd < 0 ? fd : add_context(contexts, site, fd, (int)(event - plan->events.at), ring);
        if (result < 0)
            return perf_explain(result, event->name, &attr, place, error);
        if (leader < 0)
            leader = fd;
    }
    return 0;
}

static void free_site(struct contexts *contexts, struct site *site)
{
    vec_each(context, &site->open) {
        map_remove(&contexts->channels, context->id, 0);
        close(context->fd);
    }
    vec_free(&site->open);
    free(site);
}

static struct site *add_site(struct contexts *contexts, uint32_t tid, int cpu)
{
    struct site *site = NEW(struct site);
    *site = (struct site){.tid = tid, .cpu = cpu};
    vec_add(&contexts->sites, site);
    return site;
}

void contexts_remove_thread(struct contexts *contexts, uint32_t tid)
{
    for (size_t i = contexts->sites.len; i--;) {
        if (contexts->sites.at[i]->tid == tid) {
            free_site(contexts, contexts->sites.at[i]);
            contexts->sites.at[i] = contexts->sites.at[--contexts->sites.len];
            return;
        }
    }
}

int contexts_add_thread(struct contexts *contexts, uint32_t tid, bool measured, struct error *error)
{
    /* An inherited event can have a ring only if it is bound to one CPU. */
    struct site *site = add_site(contexts, tid, -1);
    vec_each(cpu, &contexts->cpus) {
        int result = open_task_records(contexts, site, &cpu->tasks, error);
        if (result == 0 && measured)
            result = open_events(contexts, site, &cpu->samples, error);
        if (result < 0) {
            contexts_remove_thread(contexts, tid);
            return result;
        }
    }
    return 0;
}

static int open_cpus(struct contexts *contexts, struct error *error)
{
    CLEANUP(id_list_free) id_list online = {0};
    TRY(perf_cpus("online", &online, error));
    vec_each(cpu, &contexts->plan->ids)
        if (!id_list_has(&online, *cpu))
            return fail(error, EINVAL, "CPU %u is not online; lscpu lists those that are", *cpu);
    vec_each(cpu, &contexts->cpus) {
        if (!id_list_has(&online, cpu->tasks.cpu))
            continue;
        /* Task records come from every CPU: code may be mapped on one and run on another. */
        struct site *site = add_site(contexts, 0, cpu->tasks.cpu);
        TRY(open_task_records(contexts, site, &cpu->tasks, error));
        if (cpu->samples.control)
            TRY(open_events(contexts, site, &cpu->samples, error));
    }
    return 0;
}

int contexts_open(struct contexts *contexts, struct plan *plan, struct error *error)
{
    contexts->plan = plan;
    CLEANUP(id_list_free) id_list present = {0};
    TRY(perf_cpus("present", &present, error));
    TRY(open_rings(contexts, &present, error));
    if (plan_is_per_cpu(plan))
        return open_cpus(contexts, error);
    if (plan->scope == SCOPE_COMMAND)
        return contexts_add_thread(contexts, plan->ids.at[0], true, error);
    return attach_targets(contexts, error);
}

void contexts_close(struct contexts *contexts)
{
    vec_each(site, &contexts->sites)
        free_site(contexts, *site);
    vec_free(&contexts->sites);
    map_free(&contexts->channels);
    close_rings(contexts);
    vec_free(&contexts->cpus);
}

void contexts_enable(struct contexts *contexts, bool on)
{
    contexts->enabled = on;
    if (on && contexts->plan->scope == SCOPE_COMMAND)
        return;
    vec_each(site, &contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->channel != CHANNEL_OF_TASKS)
                ioctl(context->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void contexts_count_lost(const struct contexts *contexts, uint64_t *samples, uint64_t *task_records)
{
    *samples = *task_records = 0;
    vec_each(site, &contexts->sites) {
        vec_each(context, &(*site)->open) {
            struct perf_reading reading;
            if (perf_read(context->fd, &reading))
                *(context->channel == CHANNEL_OF_TASKS ? task_records : samples) += reading.lost;
        }
    }
}
