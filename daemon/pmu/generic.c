#include "pmu/generic.h"

#include <strings.h>

#include "base/scope.h"

#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config
#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config
#define CACHE(cache, operation, result)                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16
#define CACHE_PAIR(name, plural, cache, operation, text)                         \
    {name plural, NULL, CACHE(cache, operation, ACCESS), text},                  \
    {                                                                            \
        name "-misses", NULL, CACHE(cache, operation, MISS), text " that missed" \
    }

static const struct generic {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
    const char *text;
} generics[] = {
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "time on a CPU, by a timer"},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), "time that a task ran"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "page faults"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "page faults that needed I/O"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "switches from one task to another"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moves to another CPU"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS),
     "unaligned accesses that the kernel fixed"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "instructions that the kernel emulated"},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES), "switches to a task in another cgroup"},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "core clock cycles"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "mispredicted branches"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES),
     "cache accesses, usually at the last level"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "cache misses, usually at the last level"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "bus clock cycles"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at a constant rate"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "cycles waiting for instructions"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "cycles waiting for execution or data"},
    CACHE_PAIR("L1-dcache-load", "s", L1D, READ, "level 1 data loads"),
    CACHE_PAIR("L1-dcache-store", "s", L1D, WRITE, "level 1 data stores"),
    CACHE_PAIR("L1-dcache-prefetch", "es", L1D, PREFETCH, "level 1 data prefetches"),
    CACHE_PAIR("L1-icache-load", "s", L1I, READ, "level 1 instruction loads"),
    CACHE_PAIR("LLC-load", "s", LL, READ, "last-level loads"),
    CACHE_PAIR("LLC-store", "s", LL, WRITE, "last-level stores"),
    CACHE_PAIR("LLC-prefetch", "es", LL, PREFETCH, "last-level prefetches"),
    CACHE_PAIR("dTLB-load", "s", DTLB, READ, "data TLB loads"),
    CACHE_PAIR("dTLB-store", "s", DTLB, WRITE, "data TLB stores"),
    CACHE_PAIR("iTLB-load", "s", ITLB, READ, "instruction TLB loads"),
    CACHE_PAIR("branch-load", "s", BPU, READ, "branch predictor look-ups"),
    CACHE_PAIR("node-load", "s", NODE, READ, "loads from local memory"),
    CACHE_PAIR("node-store", "s", NODE, WRITE, "stores to local memory"),
};

static bool encode_with_pfm(const struct generic *event, struct perf_event_attr *attr)
{
    AUTO_FREE char *qualified = mem_printf("perf::%s", event->name);
    const char *reason;
    return pfm_encode(qualified, attr, &reason) >= 0;
}

const char *generic_encode(const char *name, struct perf_event_attr *attr)
{
    for (const struct generic *event = generics; event < generics + LENGTH(generics); event++) {
        if (strcasecmp(name, event->name) != 0 &&
            !(event->alias && strcasecmp(name, event->alias) == 0))
            continue;
        /*
         * Their numbers are fixed by the kernel's interface. libpfm4 lacks a few, and for the
         * kernel's own events is not worth its 3 ms and its memory.
         */
        if (event->type == PERF_TYPE_SOFTWARE || !encode_with_pfm(event, attr))
            *attr = (struct perf_event_attr){.type = event->type, .config = event->config};
        return event->name;
    }
    return NULL;
}

void generic_each_event(event_visitor *visit, void *context)
{
    for (const struct generic *event = generics; event < generics + LENGTH(generics); event++) {
        const char *source = event->type == PERF_TYPE_SOFTWARE ? "software" : "hardware";
        visit(context, &(struct event_description){event->name, source, event->text});
    }
}
