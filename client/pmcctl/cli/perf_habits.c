#include "pmcctl/cli/perf_habits.h"

#include "base/mem.h"
#include "base/text.h"

/* clang-format off */
const struct perf_option perf_options[] = {
    {"output",            'o', true,  OPTIONS_SAMPLING, DB},
    {"uid",               0,   true,  OPTIONS_TARGET | OPTIONS_TOP, 'u'},
    {"no-inherit",        'i', false, OPTIONS_TARGET,   NO_INHERIT},
    {"input",             'i', true,  OPTIONS_FILTER,   DB},
    {"sort",              's', true,  OPTIONS_ROWS,     BY},
    {"stdio",             0,   false, OPTIONS_REPORT | OPTIONS_ANNOTATE, NO_EFFECT},
    {"show-nr-samples",   'n', false, OPTIONS_REPORT,   NO_EFFECT},
    {"all-cpus",          'a', false, OPTIONS_TOP,      NO_EFFECT},
    {NULL,                'e', true,  OPTIONS_TOP,      EVENT},
    {NULL,                'p', true,  OPTIONS_TOP,      PID_OR_NAME},

    {"all-user",          0,   false, OPTIONS_TARGET,   .advice = "put :u after the event, as in -e cycles:u"},
    {"all-kernel",        0,   false, OPTIONS_TARGET,   .advice = "put :k after the event, as in -e cycles:k"},
    {"mmap-pages",        'm', false, OPTIONS_SAMPLING, .advice = "leave it out, since pmcd sizes its rings itself"},
    {"compression-level", 'z', false, OPTIONS_SAMPLING, .advice = "leave it out, since each stack is stored only once"},
    {"branch-any",        'b', false, OPTIONS_SAMPLING, .advice = "pmcd reads no branch records; -e branch-misses samples the misses"},
    {"switch-output",     0,   false, OPTIONS_SAMPLING, .advice = "record with --persist, and read a part with --since and --until"},
    {"per-thread",        0,   false, OPTIONS_COUNTING, .advice = "use --by thread"},
    {"no-aggr",           'A', false, OPTIONS_COUNTING, .advice = "use --by cpu"},
    {"topdown",           0,   false, OPTIONS_COUNTING, .advice = "use -M topdown"},
    {"children",          0,   false, OPTIONS_REPORT,   .advice = "that is the column TOTAL, and --tree is in its order"},
    {"call-graph",        'g', false, OPTIONS_REPORT,   .advice = "use --tree, or --callers FUNCTION"},
    {"call-graph",        'g', false, OPTIONS_TOP,      .advice = "leave it out, and press Enter on a function for its callers"},
    {"symbols",           'S', false, OPTIONS_FILTER,   .advice = "use --focus FUNCTION"},
    {"dsos",              'd', false, OPTIONS_FILTER,   .advice = "--by module has a row for each, and --exe GLOB chooses programs"},
    {"comms",             'c', false, OPTIONS_FILTER,   .advice = "use --comm GLOB"},
    {"time",              0,   false, OPTIONS_FILTER,   .advice = "use --since and --until, as in --since +10s"},
    {"percent-limit",     0,   false, OPTIONS_REPORT,   .advice = "use --limit N, or --tree --min PERCENT"},
    {"tui",               0,   false, OPTIONS_REPORT,   .advice = "use 'pmcctl top REC'"},
    {"tasks",             0,   false, OPTIONS_REPORT,   .advice = "use 'pmcctl ps'"},
    {0},
};

static const char *const commands[][2] = {
    {"script",     "'pmcctl export --format perf-script' prints the samples, and 'pmcctl query' takes SQL"},
    {"flamegraph", "use 'pmcctl export -o flame.svg'"},
    {"trace",      "use 'pmcctl record --syscalls', and then 'pmcctl report --by syscall'"},
    {"sched",      "use 'pmcctl record --off-cpu'"},
    {"lock",       "use 'pmcctl record --off-cpu', and then 'pmcctl report --wakers'"},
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
