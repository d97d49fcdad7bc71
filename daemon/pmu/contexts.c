#include "pmu/contexts.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/scope.h"
#include "pmu/attach.h"
#include "pmu/descriptors.h"

enum { LARGEST_EXIT_RING = 256 << 10, EXIT_BYTES_PER_SITE = 16 << 20 };

DEFINE_CLEANUP(struct site *, site_free)

static void add_site(struct contexts *contexts, struct site *site)
{
    vec_each(context, &site->open)
        if (context->channel >= 0)
            map_put(&contexts->channels, context->id, 0, context->channel + 1);
    vec_add(&contexts->sites, site);
}

static void remove_site(struct contexts *contexts, struct site *site)
{
    vec_each(context, &site->open)
        map_remove(&contexts->channels, context->id, 0);
    vec_remove(&contexts->sites, site);
    site_free(site);
}

void contexts_remove_thread(struct contexts *contexts, uint32_t tid)
{
    for (size_t i = contexts->sites.len; i--;) {
        if (contexts->sites.at[i]->tid == tid) {
            remove_site(contexts, contexts->sites.at[i]);
            return;
        }
    }
}

/* The first threads of a process tend to be the ones that create the others. */
static uint64_t exit_ring_size(const struct contexts *contexts, size_t rings_per_site)
{
    uint64_t size = LARGEST_EXIT_RING;
    for (size_t sites = contexts->sites.len; sites; sites /= 2)
        size /= 2;
    while (size * rings_per_site > EXIT_BYTES_PER_SITE)
        size /= 2;
    return MAX(size, 4096);
}

static int open_reporting_counters(struct contexts *contexts, struct site *site,
                                   struct error *error)
{
    struct plan *plan = contexts->plan;
    size_t rings = plan->events.len * (plan->reports_need_cpu ? contexts->cpus.len : 1);
    if (contexts->sites.len * rings > CONTEXTS_MAX_EXIT_RINGS)
        return -ENOMEM;
    if (!plan->reports_need_cpu)
        return site_open_on_thread(site, plan, plan->follow, exit_ring_size(contexts, rings),
                                   error);
    vec_each(cpu, &contexts->cpus)
        TRY(site_open_on_cpu(site, plan, cpu, exit_ring_size(contexts, rings), error));
    return 0;
}

static int open_counters(struct contexts *contexts, struct site *site, struct error *error)
{
    struct plan *plan = contexts->plan;
    if (plan->follow != FOLLOW_NONE) {
        int result = open_reporting_counters(contexts, site, error);
        if (result != -ENOMEM)
            return result;
        site_close_events(site);
        plan_notice(plan,
                    "there are too many threads, or too little locked memory, to hear from all "
                    "their children: some may be only part of the total");
    }
    return site_open_on_thread(site, plan, plan->follow, 0, error);
}

int contexts_add_thread(struct contexts *contexts, uint32_t tid, bool measured, struct error *error)
{
    struct plan *plan = contexts->plan;
    if (plan->is_confined && contexts->sites.len >= plan->most_threads)
        return fail(error, EBUSY,
                    "the targets have more than the %zu threads that user_threads allows" CURE
                    "name fewer",
                    contexts->sites.len);
    CLEANUP(site_freep) struct site *site = site_new(tid, -1);
    /* An inherited event can write to a shared ring only if it is bound to one CPU. */
    vec_each(cpu, &contexts->cpus) {
        TRY(site_open_task_records(site, plan, &cpu->tasks, error));
        if (measured && !plan_counts_on_threads(plan) && !plan_opens_cpus(plan))
            TRY(site_open_on_cpu(site, plan, cpu, 0, error));
    }
    if (measured && plan_counts_on_threads(plan))
        TRY(open_counters(contexts, site, error));
    add_site(contexts, TAKE(site));
    return 0;
}

/* The kernel makes this directory anew each time the CPU comes online. 0 while it is offline. */
static uint64_t cpu_generation(int cpu)
{
    char path[64];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static int add_cpu(struct contexts *contexts, const struct cpu_rings *cpu, struct error *error)
{
    CLEANUP(site_freep) struct site *site = site_new(0, cpu->tasks.cpu);
    site->cpu_generation = cpu_generation(site->cpu);
    /* Task records come from every CPU: code may be mapped on one and run on another. */
    if (plan_is_per_cpu(contexts->plan) && plan_tracks_tasks(contexts->plan))
        TRY(site_open_task_records(site, contexts->plan, &cpu->tasks, error));
    TRY(site_open_on_cpu(site, contexts->plan, cpu, 0, error));
    add_site(contexts, TAKE(site));
    return 0;
}

static int open_cpus(struct contexts *contexts, struct error *error)
{
    CLEANUP(id_list_free) id_list online = {0};
    TRY(perf_cpus("online", &online, error));
    vec_each(cpu, &contexts->plan->ids)
        if (contexts->plan->scope == SCOPE_CPUS && !id_list_has(&online, *cpu))
            return fail(error, EINVAL, "CPU %u is not online" CURE "lscpu lists those that are",
                        *cpu);
    vec_each(cpu, &contexts->cpus)
        if (id_list_has(&online, cpu->tasks.cpu))
            TRY(add_cpu(contexts, cpu, error));
    return 0;
}

struct site *contexts_site_of_cpu(const struct contexts *contexts, int cpu)
{
    if ((size_t)cpu < contexts->sites.len && contexts->sites.at[cpu]->cpu == cpu)
        return contexts->sites.at[cpu];
    vec_each(site, &contexts->sites)
        if ((*site)->cpu == cpu)
            return *site;
    return NULL;
}

bool contexts_cpu_has_returned(const struct contexts *contexts, const struct cpu_rings *cpu)
{
    const struct site *site = contexts_site_of_cpu(contexts, cpu->tasks.cpu);
    uint64_t generation = cpu_generation(cpu->tasks.cpu);
    return generation && (!site || site->cpu_generation != generation);
}

int contexts_reopen_cpu(struct contexts *contexts, const struct cpu_rings *cpu, struct error *error)
{
    struct site *dead = contexts_site_of_cpu(contexts, cpu->tasks.cpu);
    if (dead)
        remove_site(contexts, dead);
    TRY(add_cpu(contexts, cpu, error));
    site_enable(*vec_last(&contexts->sites), true);
    return 0;
}

int contexts_open(struct contexts *contexts, struct plan *plan, struct error *error)
{
    contexts->plan = plan;
    TRY(ring_set_open(&contexts->cpus, plan, error));
    if (plan_opens_cpus(plan))
        TRY(open_cpus(contexts, error));
    if (plan_is_per_cpu(plan))
        return 0;
    if (plan->scope == SCOPE_COMMAND)
        return contexts_add_thread(contexts, plan->ids.at[0], true, error);
    uint64_t in_use = descriptors_in_use();
    int result = attach_targets(contexts, error);
    return result == -EMFILE ? descriptors_explain(plan, contexts->cpus.len, in_use, error)
                             : result;
}

void contexts_close(struct contexts *contexts)
{
    probe_set_free(TAKE(contexts->probes));
    if (contexts->plan && contexts->plan->tracer)
        tracer_release(contexts->plan->tracer);
    vec_each(site, &contexts->sites)
        site_free(*site);
    vec_free(&contexts->sites);
    map_free(&contexts->channels);
    ring_set_close(&contexts->cpus);
}

void contexts_enable(struct contexts *contexts, bool on)
{
    if (!on || plan_opens_cpus(contexts->plan))
        vec_each(site, &contexts->sites)
            site_enable(*site, on);
}

void contexts_restart(struct contexts *contexts)
{
    vec_each(site, &contexts->sites)
        site_restart(*site);
}

uint64_t contexts_lost_samples(const struct contexts *contexts, int cpu,
                               const struct pmu_event *except)
{
    uint64_t total = 0;
    struct perf_reading reading;
    vec_each(site, &contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->channel >= 0 && context->cpu == cpu &&
                &contexts->plan->events.at[context->channel] != except &&
                perf_read(context->fd, &reading))
                total += reading.lost;
    return total;
}

uint64_t contexts_lost_task_records(const struct contexts *contexts)
{
    uint64_t total = 0;
    struct perf_reading reading;
    vec_each(site, &contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->channel == CHANNEL_OF_TASKS && perf_read(context->fd, &reading))
                total += reading.lost;
    return total;
}

void contexts_read(const struct contexts *contexts, struct tally totals[MAX_CHANNELS])
{
    const struct plan *plan = contexts->plan;
    memset(totals, 0, plan->events.len * sizeof(*totals));
    vec_each(site, &contexts->sites) {
        struct tally raw[MAX_CHANNELS];
        site_read(*site, plan, raw);
        for (size_t i = 0; i < plan->events.len; i++)
            totals[i] = tally_add(totals[i], tally_scale(raw[i], &plan->events.at[i]));
    }
}
