#include "pmu/ring_set.h"

#include <sys/resource.h>

#include "base/scope.h"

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
        vec_add(rings, {{0}, {0}});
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

int ring_set_open(ring_set *rings, struct plan *plan, struct error *error)
{
    CLEANUP(id_list_free) id_list cpus = {0};
    TRY(perf_cpus("present", &cpus, error));
    uint64_t least =
        plan->call_graph == CALL_GRAPH_DWARF ? 2 * RING_LARGEST_RECORD : SMALLEST_TASK_RING;
    uint64_t wanted = USUAL_SAMPLE_RING;
    uint64_t rate = plan_bytes_per_second(plan);
    while (wanted < (plan_has_low_rate(plan) ? rate * 2 : rate / RINGS_PER_SECOND) &&
           wanted < LARGEST_SAMPLE_RING)
        wanted *= 2;
    uint64_t size = wanted =
        within_budget(wanted, least, plan->is_confined ? CONFINED_BUDGET : SAMPLE_BUDGET, cpus.len);
    uint64_t task_size = within_budget(TASK_RING, SMALLEST_TASK_RING, TASK_BUDGET, cpus.len);

    int result;
    while ((result = try_rings(rings, plan, &cpus, size, task_size)) == -ENOMEM && size > least) {
        size /= 2;
        task_size = MAX(MIN(task_size, size / 4), SMALLEST_TASK_RING);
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
