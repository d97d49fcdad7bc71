#include "pmu/ring_set.h"

#include <sys/resource.h>

#include "base/scope.h"
#include "pmu/capture.h"

enum {
    TASK_RING = 512 << 10,
    SMALLEST_TASK_RING = 16 << 10,
    TASK_BUDGET = 16 << 20,
    USUAL_SAMPLE_RING = 512 << 10,
    LARGEST_SAMPLE_RING = 64 << 20,
    SAMPLE_BUDGET = 256 << 20,
    CONFINED_BUDGET = 32 << 20,
    RINGS_PER_SECOND = 5, /* a ring rides out a stall of about this fraction of a second */
};

void ring_set_close(ring_set *rings)
{
    vec_each(cpu, rings) {
        ring_close(&cpu->samples);
        ring_close(&cpu->tasks);
        ring_close(&cpu->copies);
    }
    vec_free(rings);
}

static int try_rings(ring_set *rings, const struct plan *plan, const id_list *cpus,
                     uint64_t sample_size, uint64_t task_size)
{
    ring_set_close(rings);
    vec_each(cpu, cpus) {
        /* Owned by our main thread: a ring whose thread has exited would poll as hung up. */
        struct perf_place place = {getpid(), (int)*cpu, false};
        vec_add(rings, {{0}});
        TRY(ring_open(&vec_last(rings)->tasks, place, task_size,
                      plan_wakes_for_tasks(plan) ? 1 : task_size / 4));
        if (plan_needs_sample_rings(plan) && plan_covers_cpu(plan, *cpu))
            TRY(ring_open(&vec_last(rings)->samples, place, sample_size,
                          sample_size / (plan_has_low_rate(plan) ? 2 : 4)));
    }
    return 0;
}

static uint64_t within_budget(uint64_t size, uint64_t least, uint64_t budget, size_t cpus)
{
    while (size > least && size * cpus > budget)
        size /= 2;
    return size;
}

static uint64_t budget_of(const struct plan *plan)
{
    return plan->is_confined ? CONFINED_BUDGET : SAMPLE_BUDGET;
}

uint64_t ring_set_size_for(const struct plan *plan, uint64_t bytes_per_second)
{
    uint64_t size = USUAL_SAMPLE_RING;
    uint64_t wanted =
        plan_has_low_rate(plan) ? bytes_per_second * 2 : bytes_per_second / RINGS_PER_SECOND;
    while (size < wanted && size < LARGEST_SAMPLE_RING)
        size *= 2;
    return size;
}

uint64_t ring_set_largest_copies(const struct plan *plan, size_t cpus)
{
    return within_budget(LARGEST_SAMPLE_RING, 2 * RING_LARGEST_RECORD, budget_of(plan), cpus);
}

uint64_t ring_set_first_copies(const struct plan *plan, size_t cpus)
{
    return within_budget(ring_set_size_for(plan, plan_bpf_bytes_per_second(plan)),
                         RING_LARGEST_RECORD / 2, budget_of(plan) / 4, cpus);
}

static int open_copies(ring_set *rings, const struct plan *plan, uint64_t size)
{
    vec_each(cpu, rings) {
        int number = cpu->tasks.cpu;
        int result = plan->program && plan_covers_cpu(plan, number)
                         ? capture_open_ring(plan, number, size, &cpu->copies)
                         : 0;
        if (result < 0 && result != -ENODEV) /* which says that it is offline */
            return result;
    }
    return 0;
}

static void tell_of_budget(struct plan *plan, size_t cpus, uint64_t size)
{
    uint64_t rate = plan_bytes_per_second(plan), bpf_rate = plan_bpf_bytes_per_second(plan);
    if (bpf_rate > rate)
        size = ring_set_largest_copies(plan, cpus);
    uint64_t wanted = ring_set_size_for(plan, MAX(rate, bpf_rate));
    if (size < wanted && plan_needs_sample_rings(plan))
        plan_notice(plan,
                    "rings of %s, not %s, so that those of %zu CPUs keep to %s" CURE
                    "if samples are lost, %s",
                    units_bytes(size).text, units_bytes(wanted).text, cpus,
                    units_bytes(budget_of(plan)).text,
                    plan->off_cpu || !plan_samples(plan) ? "measure fewer threads" : "lower -F");
}

int ring_set_open(ring_set *rings, struct plan *plan, struct error *error)
{
    CLEANUP(id_list_free) id_list cpus = {0};
    TRY(perf_cpus("present", &cpus, error));
    uint64_t least = plan_perf_stack_bytes(plan) ? 2 * RING_LARGEST_RECORD : SMALLEST_TASK_RING;
    uint64_t rate = plan_bytes_per_second(plan);
    /* With no rate it gets only the rare records that tell of throttling. */
    uint64_t wanted = within_budget(rate ? ring_set_size_for(plan, rate) : least, least,
                                    budget_of(plan), cpus.len);
    tell_of_budget(plan, cpus.len, wanted);
    uint64_t task_size = within_budget(TASK_RING, SMALLEST_TASK_RING, TASK_BUDGET, cpus.len);
    uint64_t size = wanted, copies = plan->program ? ring_set_first_copies(plan, cpus.len) : 0;

    int result;
    while ((result = try_rings(rings, plan, &cpus, size, task_size)
                         ?: open_copies(rings, plan, copies)) == -ENOMEM &&
           (size > least || copies > 2 * RING_LARGEST_RECORD)) {
        size = MAX(size / 2, least);
        copies = MAX(copies / 2, MIN(copies, 2 * RING_LARGEST_RECORD));
        task_size = MAX(MIN(task_size, MAX(size, copies) / 4), SMALLEST_TASK_RING);
    }
    struct rlimit locked = {0};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (result == -ENOMEM)
        return fail(error, EBUSY,
                    "cannot lock memory for the rings (the limit is %s)" CURE
                    "stop other recordings, or raise 'ulimit -l' or kernel.perf_event_mlock_kb",
                    units_bytes(locked.rlim_cur).text);
    struct perf_event_attr dummy = perf_dummy();
    if (result < 0)
        return perf_explain(result, "dummy", &dummy, (struct perf_place){0}, error);
    if (size < wanted && plan_needs_sample_rings(plan))
        plan_notice(
            plan,
            "rings of %s, not %s, for want of locked memory" CURE "if samples are lost, %s, or "
            "raise 'ulimit -l' (all rings together also keep to an eighth of the machine's memory)",
            units_bytes(size).text, units_bytes(wanted).text,
            plan->off_cpu ? "record fewer threads" : "lower -F");
    return 0;
}
