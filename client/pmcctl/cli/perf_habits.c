#include "pmcctl/cli/perf_habits.h"

#include "base/mem.h"
#include "base/text.h"

/* clang-format off */
const struct perf_option perf_options[] = {
    {'o', "output",          true,  OPTIONS_SAMPLING, DB},
    {0,   "uid",             true,  OPTIONS_TARGET | OPTIONS_TOP, 'u'},
    {'i', "no-inherit",      false, OPTIONS_TARGET,   NO_INHERIT},
    {'i', "input",           true,  OPTIONS_FILTER,   DB},
    {'s', "sort",            true,  OPTIONS_ROWS,     BY},
    {0,   "stdio",           false, OPTIONS_REPORT | OPTIONS_ANNOTATE, NO_EFFECT},
    {'n', "show-nr-samples", false, OPTIONS_REPORT,   NO_EFFECT},
    {'a', "all-cpus",        false, OPTIONS_TOP,      NO_EFFECT},
    {'e', NULL,              true,  OPTIONS_TOP,      EVENT},
    {'p', NULL,              true,  OPTIONS_TOP,      PID_OR_NAME},

    {0,   "all-user",        false, OPTIONS_TARGET,   .advice = "put :u after the event, as in -e cycles:u"},
    {0,   "all-kernel",      false, OPTIONS_TARGET,   .advice = "put :k after the event, as in -e cycles:k"},
    {'m', "mmap-pages",      false, OPTIONS_SAMPLING, .advice = "leave it out, since pmcd sizes its rings itself"},
    {'z', "compression-level", false, OPTIONS_SAMPLING, .advice = "leave it out, since each stack is stored only once"},
    {'b', "branch-any",      false, OPTIONS_SAMPLING, .advice = "pmcd reads no branch records; -e branch-misses samples the misses"},
    {0,   "switch-output",   false, OPTIONS_SAMPLING, .advice = "record with --persist, and read a part with --since and --until"},
    {0,   "per-thread",      false, OPTIONS_COUNTING, .advice = "use --by thread"},
    {'A', "no-aggr",         false, OPTIONS_COUNTING, .advice = "use --by cpu"},
    {0,   "topdown",         false, OPTIONS_COUNTING, .advice = "use -M topdown"},
    {0,   "children",        false, OPTIONS_REPORT,   .advice = "that is the column TOTAL, and --tree is in its order"},
    {'g', "call-graph",      false, OPTIONS_REPORT,   .advice = "use --tree, or --callers FUNCTION"},
    {'g', "call-graph",      false, OPTIONS_TOP,      .advice = "leave it out, and press Enter on a function for its callers"},
    {'S', "symbols",         false, OPTIONS_FILTER,   .advice = "use --focus FUNCTION"},
    {'d', "dsos",            false, OPTIONS_FILTER,   .advice = "--by module has a row for each, and --exe GLOB chooses programs"},
    {'c', "comms",           false, OPTIONS_FILTER,   .advice = "use --comm GLOB"},
    {0,   "time",            false, OPTIONS_FILTER,   .advice = "use --since and --until, as in --since +10s"},
    {0,   "percent-limit",   false, OPTIONS_REPORT,   .advice = "use --limit N, or --tree --min PERCENT"},
    {0,   "tui",             false, OPTIONS_REPORT,   .advice = "use 'pmcctl top REC'"},
    {0,   "tasks",           false, OPTIONS_REPORT,   .advice = "use 'pmcctl ps'"},
    {0},
};

static const char *const commands[][2] = {
    {"script",     "'pmcctl export --format perf-script' prints the samples, and 'pmcctl query' takes SQL"},
    {"flamegraph", "use 'pmcctl export -o flame.svg'"},
    {"trace",      "'pmcctl record --off-cpu' shows where it waits, and '-e raw_syscalls:sys_enter' who makes system calls"},
    {"sched",      "use 'pmcctl record --off-cpu'"},
    {"lock",       "use 'pmcctl record --off-cpu'"},
    {"archive",    "use 'pmcctl export -o FILE.db'"},
    {"evlist",     "'pmcctl list' shows each recording's events"},
    {"timechart",  "use 'pmcctl report --by time'"},
    {"buildid-list", "use: pmcctl query 'SELECT DISTINCT build_id, path FROM mappings'"},
};
/* clang-format on */

const char *perf_advice_on_command(const char *name)
{
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (text_equal(commands[i][0], name))
            return commands[i][1];
    return NULL;
}
