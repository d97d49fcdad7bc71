#include "pmu/uncore.h"

#include "base/file.h"
#include "base/scope.h"

static uint32_t package_of(uint32_t cpu)
{
    AUTO_FREE char *path =
        mem_printf("/sys/devices/system/cpu/cpu%u/topology/physical_package_id", cpu);
    return file_read_number(path, 0);
}

int uncore_settle(struct plan *plan, struct pmu_event *event, struct error *error)
{
    if (!event->is_uncore)
        return 0;
    if (plan->scope != SCOPE_CPUS || plan_reads_at_switches(plan))
        return fail(error, EINVAL,
                    "'%s' counts for a whole package, not for a task" CURE "use it with -a",
                    event->name);
    if (!plan->ids.len)
        return 0;
    vec_each(variant, &event->variants) {
        /* A PMU of each core or cache has many CPUs in a package, and then those that are named do.
         */
        CLEANUP(id_list_free) id_list packages = {0};
        vec_each(cpu, &plan->ids)
            if (!id_list_has(&variant->cpus, *cpu))
                vec_add(&packages, package_of(*cpu));
        id_list_sort(&packages);
        size_t kept = 0;
        vec_each(cpu, &variant->cpus)
            if (id_list_has(&plan->ids, *cpu) || id_list_has(&packages, package_of(*cpu)))
                variant->cpus.at[kept++] = *cpu;
        if (!kept)
            return fail(error, EINVAL, "the packages of those CPUs lack '%s'" CURE "use it with -a",
                        event->name);
        variant->cpus.len = kept;
        if (packages.len)
            plan_notice(plan, "'%s' counts for the whole package of each of those CPUs",
                        event->name);
    }
    return 0;
}
