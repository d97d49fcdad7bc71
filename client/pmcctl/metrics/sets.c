/*
 * The formulas are the first level of Intel's Top-down Microarchitecture Analysis (TMA) for each
 * core, and of Arm's Neoverse V1 Core Telemetry Specification. AMD defines no such analysis for
 * Zen 3, which gets the last top-down set. Formulas name events as event_label() does.
 */
#include "pmcctl/metrics/sets.h"

#include "base/mem.h"

/* clang-format off */
#define FRONT_END "the front end: it waits for instructions to be fetched and decoded, as with large or scattered code"
#define BACK_END "the back end: it waits for data from memory, or for busy execution units"
#define SPECULATION "bad speculation: it throws work away, mostly after mispredicted branches"

#define RETIRING(formula)  {"retiring_percent", "% of slots do useful work", formula}
#define FRONTEND(formula)  {"frontend_bound_percent", "% wait for the front end", formula, FRONT_END}
#define BACKEND(formula)   {"backend_bound_percent", "% wait for the back end", formula, BACK_END}
#define BAD_GUESS(formula) {"bad_speculation_percent", "% are lost to bad speculation", formula, SPECULATION}

#define INTEL_NAME(pmu) "/sys/bus/event_source/devices/" pmu "/caps/pmu_name"
#define INTEL_SLOTS(pmu) \
    pmu "/slots/", pmu "/topdown-retiring/", pmu "/topdown-bad-spec/", pmu "/topdown-fe-bound/", \
    pmu "/topdown-be-bound/"
#define INTEL_SHARE(event) \
    event " / (topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound)"
#define INTEL_METRICS(more_backend) \
    {RETIRING("100 * " INTEL_SHARE("topdown-retiring")), \
     FRONTEND("100 * (" INTEL_SHARE("topdown-fe-bound") " - uop-dropping / slots)"), \
     BACKEND("100 * (" INTEL_SHARE("topdown-be-bound") more_backend ")"), \
     BAD_GUESS("100 - retiring_percent - frontend_bound_percent - backend_bound_percent")}
#define GOLDEN_COVE(pmu) \
    {INTEL_SLOTS(pmu), pmu "/event=0xad,umask=0x10,name=uop-dropping/"}, INTEL_METRICS("")

const struct metric_set metric_sets[] = {
    {"topdown", NULL, INTEL_NAME("cpu"), "icelake*", true,
     {INTEL_SLOTS("cpu"), "cpu/event=0x0d,umask=0x10,name=uop-dropping/",
      "cpu/event=0x0d,umask=0x01,cmask=1,edge=1,name=clears/"},
     INTEL_METRICS(" + 5 * clears / slots")},

    {"topdown", NULL, INTEL_NAME("cpu"), "sapphire_rapids*", true, GOLDEN_COVE("cpu")},
    {"topdown", "cpu_core", INTEL_NAME("cpu_core"), "alderlake_hybrid*", true, GOLDEN_COVE("cpu_core")},
    {"topdown", "cpu_atom", INTEL_NAME("cpu_core"), "alderlake_hybrid*", true,
     {"cpu_atom/cpu-cycles/", "cpu_atom/topdown-retiring/", "cpu_atom/topdown-bad-spec/",
      "cpu_atom/topdown-fe-bound/", "cpu_atom/topdown-be-bound/"},
     {RETIRING("100 * topdown-retiring / (5 * cpu-cycles)"),
      FRONTEND("100 * topdown-fe-bound / (5 * cpu-cycles)"),
      BACKEND("100 * topdown-be-bound / (5 * cpu-cycles)"),
      BAD_GUESS("100 * topdown-bad-spec / (5 * cpu-cycles)")}},

    {"topdown", NULL, "/proc/cpuinfo", "*CPU implementer\t: 0x41*CPU part\t: 0xd40*", true,
     {"cpu_cycles", "stall_slot", "stall_slot_frontend", "stall_slot_backend", "op_retired",
      "op_spec", "br_mis_pred"},
     {RETIRING("100 * (1 - stall_slot / (8 * cpu_cycles)) * op_retired / op_spec"),
      FRONTEND("100 * (stall_slot_frontend / 8 - 4 * br_mis_pred) / cpu_cycles"),
      BACKEND("100 * stall_slot_backend / (8 * cpu_cycles)"),
      BAD_GUESS("100 * ((1 - op_retired / op_spec) * (1 - stall_slot / (8 * cpu_cycles))"
                " + 4 * br_mis_pred / cpu_cycles)")}},

    {"topdown", NULL, NULL, NULL, true,
     {"cycles", "stalled-cycles-frontend", "stalled-cycles-backend"},
     {{"frontend_stall_percent", "% of cycles wait for the front end", "100 * stalled-cycles-frontend / cycles", FRONT_END},
      {"backend_stall_percent", "% of cycles wait for the back end", "100 * stalled-cycles-backend / cycles", BACK_END}}},

    {"cache", NULL, NULL, NULL, false,
     {"instructions", "L1-dcache-loads", "L1-dcache-load-misses", "L1-icache-load-misses",
      "cache-references", "cache-misses", "LLC-loads", "LLC-load-misses", "dTLB-load-misses"},
     {{"l1d_miss_percent", "% of loads miss level 1", "100 * L1-dcache-load-misses / L1-dcache-loads"},
      {"l1d_mpki", "level 1 data misses in 1,000 instructions", "1000 * L1-dcache-load-misses / instructions"},
      {"l1i_mpki", "level 1 instruction misses in 1,000 instructions", "1000 * L1-icache-load-misses / instructions"},
      {"cache_miss_percent", "% of cache-references miss", "100 * cache-misses / cache-references"},
      {"llc_miss_percent", "% of loads that reach the last level miss it", "100 * LLC-load-misses / LLC-loads"},
      {"llc_mpki", "last-level load misses in 1,000 instructions", "1000 * LLC-load-misses / instructions"},
      {"dtlb_mpki", "data TLB misses in 1,000 instructions", "1000 * dTLB-load-misses / instructions"}}},

    {"branch", NULL, NULL, NULL, false,
     {"instructions", "branches", "branch-misses"},
     {{"branch_percent", "% of instructions are branches", "100 * branches / instructions"},
      {"branch_miss_percent", "% of branches are mispredicted", "100 * branch-misses / branches"},
      {"branch_mpki", "mispredictions in 1,000 instructions", "1000 * branch-misses / instructions"}}},
};
/* clang-format on */

const size_t metric_set_count = LENGTH(metric_sets);
