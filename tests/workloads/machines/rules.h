/*
 * What perf_event_open accepts on machines that the tests lack. Each rule names its place in
 * Linux's source. tests/support/machines.py has the same machines' sysfs.
 */
#pragma once

#include <errno.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum vendor { INTEL, AMD, ARM };
enum { TYPE_ATOM = 10, TYPE_ARM = 8, FIRST_UNCORE = 20, LAST_UNCORE = 29 };

struct core {
    uint32_t type;
    int cpu; /* the one CPU of this kind, or -1 for all */
    unsigned counters, most_precise;
    bool has_slots;
    uint32_t generic_events; /* a bit for each PERF_COUNT_HW_* that it has */
    uint32_t caches;         /* and for each PERF_COUNT_HW_CACHE_* */
};

struct machine {
    const char *name;
    enum vendor vendor;
    bool ibs_serves_tasks;
    struct core cores[2];
};

#define HAS(name) (1u << PERF_COUNT_HW_##name)
#define BASIC (HAS(CPU_CYCLES) | HAS(INSTRUCTIONS) | HAS(BRANCH_INSTRUCTIONS) | HAS(BRANCH_MISSES))
#define USUAL (BASIC | HAS(CACHE_REFERENCES) | HAS(CACHE_MISSES))
#define ON_INTEL (USUAL | HAS(BUS_CYCLES) | HAS(REF_CPU_CYCLES))
#define STALLS (HAS(STALLED_CYCLES_FRONTEND) | HAS(STALLED_CYCLES_BACKEND))
#define CACHES \
    (HAS(CACHE_L1D) | HAS(CACHE_L1I) | HAS(CACHE_DTLB) | HAS(CACHE_ITLB) | HAS(CACHE_BPU))

/*
 * The events: intel_perfmon_event_map and the *_hw_cache_event_ids tables in
 * arch/x86/events/intel/core.c, their like in amd/core.c, and armv8_pmuv3_perf_map in
 * drivers/perf/arm_pmuv3.c. The counters and precision: intel_pmu_init, amd_core_pmu_init,
 * x86_pmu_max_precise in arch/x86/events/core.c, and for a guest intel_pmu_refresh in
 * arch/x86/kvm/vmx/pmu_intel.c.
 */
static const struct machine machines[] = {
    {"icelake",
     INTEL,
     false,
     {{PERF_TYPE_RAW, -1, 8, 3, true, ON_INTEL, CACHES | HAS(CACHE_LL) | HAS(CACHE_NODE)}}},
    {"alderlake",
     INTEL,
     false,
     {{PERF_TYPE_RAW, 0, 8, 3, true, ON_INTEL, CACHES | HAS(CACHE_LL) | HAS(CACHE_NODE)},
      {TYPE_ATOM, 1, 6, 3, false, ON_INTEL, CACHES | HAS(CACHE_LL)}}},
    {"zen3-6.1", AMD, false, {{PERF_TYPE_RAW, -1, 6, 0, false, USUAL | STALLS, CACHES}}},
    {"zen3",
     AMD,
     true,
     {{PERF_TYPE_RAW, -1, 6, 0, false, USUAL | HAS(STALLED_CYCLES_FRONTEND), CACHES}}},
    {"graviton",
     ARM,
     false,
     {{TYPE_ARM, -1, 6, 3, false, USUAL | STALLS | HAS(BUS_CYCLES), CACHES | HAS(CACHE_LL)}}},
    {"cloud", INTEL, false, {{PERF_TYPE_RAW, -1, 4, 0, false, BASIC | HAS(REF_CPU_CYCLES), 0}}},
};

enum fixed { GENERAL, FIXED_CYCLES, FIXED_INSTRUCTIONS, FIXED_REFERENCE, FIXED_SLOTS, NO_COUNTER };

struct request {
    struct perf_event_attr attr;
    int pid, cpu;
    /* Filled in by check_event: */
    uint32_t pmu; /* 0 for the kernel's own software events */
    const struct core *core;
    enum fixed fixed;
};

static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static bool has_excludes(const struct perf_event_attr *attr)
{
    return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle ||
           attr->exclude_guest || attr->exclude_host;
}

/* uncore_pmu_event_init in intel/uncore.c, and PERF_PMU_CAP_NO_EXCLUDE in perf_try_init_event. */
static int check_uncore(struct request *request)
{
    request->pmu = request->attr.type;
    request->fixed = NO_COUNTER;
    return request->cpu < 0 || request->pid != -1 || request->attr.sample_period ||
                   has_excludes(&request->attr)
               ? EINVAL
               : 0;
}

/*
 * core_pmu_ibs_config and perf_ibs_init in amd/ibs.c. On 6.1 its PMU has perf_invalid_context, for
 * which perf_event_alloc refuses a task.
 */
static int check_ibs(const struct machine *machine, struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    request->fixed = NO_COUNTER;
    bool is_known =
        attr->type == PERF_TYPE_HARDWARE
            ? attr->config == PERF_COUNT_HW_CPU_CYCLES
            : attr->type == PERF_TYPE_RAW && (attr->config == 0x76 || attr->config == 0xc1);
    if (attr->precise_ip > 2 || !is_known)
        return EOPNOTSUPP;
    return has_excludes(attr) || !attr->sample_period ||
                   (request->pid != -1 && !machine->ibs_serves_tasks)
               ? EINVAL
               : 0;
}

/* x86_setup_perfctr and set_ext_hw_attr in events/core.c; armpmu_map_event in arm_pmu.c. */
static bool has_generic(const struct core *core, const struct perf_event_attr *attr)
{
    uint32_t config = attr->config;
    if (attr->type == PERF_TYPE_HARDWARE)
        return config < 32 && core->generic_events >> config & 1;
    /* Gracemont cannot count level 1's misses (glp_hw_cache_event_ids). */
    if (core->type == TYPE_ATOM && config == PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
        return false;
    return (config & 0xff) < 32 && core->caches >> (config & 0xff) & 1 &&
           (config >> 8 & 0xff) != PERF_COUNT_HW_CACHE_OP_PREFETCH;
}

/* The *_event_constraints tables in intel/core.c; armv8pmu_get_event_idx in arm_pmuv3.c. */
static enum fixed fixed_counter(const struct machine *machine, const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    uint32_t config = attr->config;
    bool is_named = attr->type == PERF_TYPE_HARDWARE, is_raw = !is_generic(attr);
    if (machine->vendor != AMD && ((is_named && config == PERF_COUNT_HW_CPU_CYCLES) ||
                                   (is_raw && config == (machine->vendor == ARM ? 0x11 : 0x3c))))
        return FIXED_CYCLES;
    if (machine->vendor != INTEL)
        return GENERAL;
    if (is_raw && request->core->has_slots && !(config & 0xff) && config >= 0x400)
        return config == 0x400 ? FIXED_SLOTS : NO_COUNTER;
    return is_named && config == PERF_COUNT_HW_INSTRUCTIONS     ? FIXED_INSTRUCTIONS
           : is_named && config == PERF_COUNT_HW_REF_CPU_CYCLES ? FIXED_REFERENCE
                                                                : GENERAL;
}

/* Returns 0 or an errno. `leader` is NULL unless it joins a group. */
static int check_event(const struct machine *machine, struct request *request,
                       const struct request *leader)
{
    const struct perf_event_attr *attr = &request->attr;
    if (attr->type >= FIRST_UNCORE && attr->type <= LAST_UNCORE)
        return check_uncore(request);
    /* perf_init_event in kernel/events/core.c, and x86_pmu_event_init for the kind of core. */
    uint32_t type = is_generic(attr) ? attr->config >> PERF_PMU_TYPE_SHIFT : attr->type;
    for (const struct core *core = machine->cores; core < machine->cores + 2 && core->counters;
         core++)
        if (!request->core &&
            (!type || type == core->type || (type == PERF_TYPE_RAW && machine->vendor == ARM)) &&
            (core->cpu < 0 || request->cpu < 0 || request->cpu == core->cpu))
            request->core = core;
    if (!request->core)
        return ENOENT;
    request->pmu = request->core->type;
    if (machine->vendor == AMD && attr->precise_ip)
        return check_ibs(machine, request);
    /* x86_pmu_hw_config in events/core.c. */
    if (attr->precise_ip > request->core->most_precise)
        return EOPNOTSUPP;
    if (machine->vendor == INTEL && attr->precise_ip && !attr->sample_period)
        return EINVAL;
    /* armv8pmu_set_event_filter in arm_pmuv3.c. */
    if (machine->vendor == ARM && attr->exclude_idle)
        return EOPNOTSUPP;
    if (is_generic(attr) && !has_generic(request->core, attr))
        return ENOENT;
    request->fixed = fixed_counter(machine, request);
    /* intel_pmu_hw_config in intel/core.c: a top-down metric only counts, and only under slots. */
    if (request->fixed == NO_COUNTER &&
        (attr->sample_period || !leader || leader->fixed != FIXED_SLOTS))
        return EINVAL;
    return 0;
}

/*
 * validate_group in events/core.c and in arm_pmu.c schedules a group on an empty PMU. At run time
 * the NMI watchdog's cycles event (kernel/watchdog_perf.c) is pinned, and comes first.
 */
static bool group_fits(const struct machine *machine, const struct request *const *members,
                       size_t count, bool with_watchdog)
{
    bool taken[NO_COUNTER] = {[FIXED_CYCLES] = with_watchdog};
    unsigned general = with_watchdog && machine->vendor == AMD, counters = UINT32_MAX;
    uint32_t pmu = 0;
    for (size_t i = 0; i < count; i++) {
        const struct request *member = members[i];
        if (pmu && member->pmu && member->pmu != pmu) /* perf_event_open in kernel/events/core.c */
            return false;
        pmu = pmu ?: member->pmu;
        if (!member->core || member->fixed == NO_COUNTER)
            continue;
        counters = member->core->counters;
        general += member->fixed == GENERAL || taken[member->fixed];
        taken[member->fixed] = true;
    }
    return general <= counters;
}
