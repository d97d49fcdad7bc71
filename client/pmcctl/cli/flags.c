#include "pmcctl/cli/flags.h"

#include <stdio.h>

#include "base/scope.h"
#include "base/text.h"
#include "pmcctl/cli/perf_habits.h"

static const struct flag {
    long id; /* its letter, if it has one */
    const char *name, *argument;
    unsigned long groups;
    const char *help;
} flags[] = {
    /* clang-format off */
    {'a',        "all-cpus",   NULL,        OPTIONS_TASKS,    "measure the whole machine"},
    {'C',        "cpu",        "CPUS",      OPTIONS_TARGET,   "measure these CPUs, such as 0,2-3"},
    {'G',        "cgroup",     "CGROUP",    OPTIONS_TASKS,    "measure a cgroup, or a systemd unit"},
    {'p',        "pid",        "PIDS",      OPTIONS_TASKS,    "measure running processes, also by a name or glob"},
    {'t',        "tid",        "TIDS",      OPTIONS_TASKS,    "measure running threads"},
    {TARGET_UNDER, "under",    "PIDS",      OPTIONS_TASKS,    "measure processes with all their descendants"},
    {'u',        "user",       "USERS",     OPTIONS_TASKS | OPTIONS_TOP, "measure a user's processes"},
    {'e',        "event",      "EVENTS",    OPTIONS_TARGET,   "what to measure; may be repeated"},
    {SKIP_UNSUPPORTED, "skip-unsupported", NULL, OPTIONS_TARGET, "go on without events that this machine lacks"},
    {FOLLOW,     "follow",     "WHAT",      OPTIONS_TARGET,   "new tasks: all, threads or none (all; none with -t)"},
    {ONLY,       "only",       "GLOB",      OPTIONS_TASKS,    "measure only threads with such a name"},
    {'I',        "interval",   "TIME",      OPTIONS_COUNTING, "print the counts of each 100ms, 1s or so"},
    {BY,         "by",         "WHAT",      OPTIONS_COUNTING, "also split them by thread, process, cpu or service"},
    {'d',        "detailed",   NULL,        OPTIONS_COUNTING, "also count caches; twice and thrice, more of them"},
    {'M',        "metrics",    "CHOICE",    OPTIONS_COUNTING, "topdown, cache or branch: figures to work out"},
    {'r',        "repeat",     "N",         OPTIONS_COUNTING, "run the command N times, for means and spreads"},
    {'x',        "field-separator", "SEP",  OPTIONS_COUNTING, "print the fields of 'perf stat -x'"},
    {'F',        "freq",       "HZ",        OPTIONS_SAMPLING, "samples a second, or max (999; 99 for -a, -C, -G, -u)"},
    {'c',        "count",      "PERIOD",    OPTIONS_SAMPLING, "or one sample for so many events"},
    {CALL_GRAPH, "call-graph", "HOW",       OPTIONS_SAMPLING, "dwarf[,BYTES], fp or none (dwarf,1M; 32K with perf)"},
    {CAPTURE,    "capture",    "CHOICE",    OPTIONS_CAPTURE,  "auto, bpf or perf: what copies the stacks (auto)"},
    {NO_RUNTIME_FRAMES, "no-runtime-frames", NULL, OPTIONS_CAPTURE, "read no runtime's memory, for native frames only"},
    {'g',        "stacks",     NULL,        OPTIONS_SAMPLING, "record stacks, as is the default"},
    {OFF_CPU,    "off-cpu",    NULL,        OPTIONS_SAMPLING, "also record the time that threads wait"},
    {MIN_WAIT,   "min-wait",   "TIME",      OPTIONS_SAMPLING, "the same, cheaply: shorter waits are sampled"},
    {NO_WAKERS,  "no-wakers",  NULL,        OPTIONS_SAMPLING, "do not record who ends each wait"},
    {SYSCALLS,   "syscalls",   NULL,        OPTIONS_SAMPLING, "record the time in system calls"},
    {HEAP,       "heap",       NULL,        OPTIONS_SAMPLING, "record the bytes allocated, and those in use"},
    {FILTER,     "filter",     "EXPR",      OPTIONS_TARGET,   "only such hits of the tracepoints, as in 'fd > 2'"},
    {FIELDS,     "fields",     "NAMES",     OPTIONS_SAMPLING, "keep these of a tracepoint's fields"},
    {NO_IDLE,    "no-idle",    NULL,        OPTIONS_SAMPLING, "take no samples of idle CPUs"},
    {NAME,       "name",       "NAME",      OPTIONS_TARGET,   "a name to use in place of the id"},
    {LABEL,      "label",      "KEY=VALUE", OPTIONS_TARGET,   "stored with the recording; may be repeated"},
    {DURATION,   "duration",   "TIME",      OPTIONS_TARGET,   "stop after 500ms, 30s, 5m, 2h or 7d"},
    {'D',        "delay",      "TIME",      OPTIONS_TARGET,   "begin only after so long; a bare number is ms"},
    {'q',        "quiet",      NULL,        OPTIONS_TARGET,   "print no notices"},
    {DETACH,     "detach",     NULL,        OPTIONS_TARGET,   "print the id and return once it has begun"},
    {PERSIST,    "persist",    NULL,        OPTIONS_TARGET,   "detach, and resume after restarts until stopped"},
    {BURST,      "burst",      "HZ,TIME",   OPTIONS_SAMPLING, "with --persist: sample faster for a while, as in 999,5s"},
    {WHEN,       "when",       "CONDITION", OPTIONS_SAMPLING, "what starts a burst, as in 'cpu>80%'"},
    {LIMIT,      "limit",      "N",         OPTIONS_CHANGES,  "show the largest so many (10)"},
    {BY,         "by",         "WHAT",      OPTIONS_ROWS,     "what each row stands for; several with commas"},
    {LIMIT,      "limit",      "N",         OPTIONS_ROWS,     "rows to show, 0 for all (25; all with --json)"},
    {WIDE,       "wide",       NULL,        OPTIONS_ROWS | OPTIONS_STACKS, "do not shorten long names"},
    {WAITERS,    "waiters",    NULL,        OPTIONS_ROWS,     "put waits on the code that waited, also in JSON"},
    {TREE,       "tree",       NULL,        OPTIONS_TREE,     "show the call tree"},
    {CALLERS,    "callers",    "FUNCTION",  OPTIONS_REPORT,   "show who calls it, and who calls them"},
    {RATIOS,     "ratios",     NULL,        OPTIONS_REPORT,   "show instructions a cycle, and other events beside it"},
    {STEP,       "step",       "TIME",      OPTIONS_REPORT,   "the length of a row of --by time"},
    {NO_CHILDREN,"no-children",NULL,        OPTIONS_REPORT,   "leave out TOTAL, and rows that have nothing else"},
    {MIN_SHARE,  "min",        "PERCENT",   OPTIONS_TREE,     "leave out smaller branches (1; 0 with --json)"},
    {BASE_SINCE, "base-since", "TIME",      OPTIONS_DIFF,     "the window to compare with"},
    {BASE_UNTIL, "base-until", "TIME",      OPTIONS_DIFF,     "likewise"},
    {FAIL_ABOVE, "fail-above", "PERCENT",   OPTIONS_DIFF,     "exit with 1 if something grew by more"},
    {FAIL_ON,    "fail-on",    "CHOICE",    OPTIONS_DIFF,     "total or rows: what must not grow (both)"},
    {FORMAT,     "format",     "CHOICE",    OPTIONS_DIFF,     "svg or markdown: a flame graph, or a summary"},
    {FORMAT,     "format",     "FORMAT",    OPTIONS_EXPORT,   "folded, pprof, svg, speedscope, speedscope-timed, firefox, perf-script, callgrind, gmon or db"},
    {PROGRAM,    "program",    "FILE",      OPTIONS_EXPORT,   "for gmon: which one (that with the most weight)"},
    {PROGRAM,    "program",    "FILE",      OPTIONS_ANNOTATE, "the binary, if it is no longer where it ran"},
    {WIDE,       "all",        NULL,        OPTIONS_ANNOTATE, "keep long names, and stretches without samples"},
    {'F',        "freq",       "HZ",        OPTIONS_TOP,      "samples a second, if it has to record (499)"},
    {'o',        "output",     "FILE",      OPTIONS_OUTPUT,   "write here, whole or not at all"},
    {WEIGHT,     "weight",     NULL,        OPTIONS_EXPORT,   "for folded and perf-script: raw weights, not samples"},
    {EVENT,      "event",      "EVENT",     OPTIONS_FILTER,   "one of the recording's events"},
    {WAKERS,     "wakers",     NULL,        OPTIONS_FILTER,   "blocked time by the stack that ended the wait"},
    {SINCE,      "since",      "TIME",      OPTIONS_FILTER,   "5m (ago), +10s (after its start), 03:12, ISO 8601, @UNIX"},
    {UNTIL,      "until",      "TIME",      OPTIONS_FILTER,   "likewise"},
    {PID,        "pid",        "PIDS",      OPTIONS_FILTER,   "only these processes"},
    {TID,        "tid",        "TIDS",      OPTIONS_FILTER,   "only these threads"},
    {UNDER,      "under",      "PIDS",      OPTIONS_FILTER,   "only these processes and their descendants"},
    {COMM,       "comm",       "GLOB",      OPTIONS_FILTER,   "only threads with such a name"},
    {CGROUP,     "cgroup",     "GLOB",      OPTIONS_FILTER,   "only processes in such a cgroup"},
    {SERVICE,    "service",    "GLOB",      OPTIONS_FILTER,   "only such a container, unit, script or program"},
    {UNIT,       "unit",       "GLOB",      OPTIONS_FILTER,   "only such a systemd unit"},
    {CONTAINER,  "container",  "GLOB",      OPTIONS_FILTER,   "only such a container"},
    {EXE,        "exe",        "GLOB",      OPTIONS_FILTER,   "only such a program"},
    {CPU,        "cpu",        "CPUS",      OPTIONS_FILTER,   "only these CPUs"},
    {FOCUS,      "focus",      "FUNCTION",  OPTIONS_FILTER,   "only it and what it calls"},
    {NO_KERNEL,  "no-kernel",  NULL,        OPTIONS_FILTER,   "put the kernel's time on the code that called it"},
    {NO_SUMS,    "no-sums",    NULL,        OPTIONS_FILTER,   "read only single samples, however many"},
    {FRAMES,     "frames",     "CHOICE",    OPTIONS_FILTER | OPTIONS_STACKS, "app, all or native: which to show (app; all for tools)"},
    {KERNEL,     "kernel",     NULL,        OPTIONS_STACKS,   "show the kernel's frames too"},
    {PMU,        "pmu",        NULL,        OPTIONS_DOCTOR,   "check the hardware counters against known loops"},
    {CSV,        "csv",        NULL,        OPTIONS_CSV,      "print CSV"},
    {JSON,       "json",       NULL,        OPTIONS_GLOBAL,   "print JSON"},
    {CLICKHOUSE, "clickhouse", "URL",       OPTIONS_FLEET,    "read a fleet's samples from this server"},
    {CREDENTIALS,"credentials","FILE",      OPTIONS_FLEET,    "for that: holds the line USER:PASSWORD"},
    {CA_FILE,    "ca-file",    "FILE",      OPTIONS_FLEET,    "for that: the certificates to trust"},
    {HOST,       "host",       "GLOB",      OPTIONS_FLEET,    "only these hosts of the fleet"},
    {HAS_LABEL,  "label",      "KEY=VALUE", OPTIONS_FILTER | OPTIONS_LABEL, "only a recording with this label; may be repeated"},
    {SOCKET,     "socket",     "PATH",      OPTIONS_GLOBAL,   "the daemon's socket (or set $PMCD_SOCKET)"},
    {DB,         "db",         "PATH",      OPTIONS_GLOBAL,   "use this file, with no daemon running"},
    {'h',        "help",       NULL,        OPTIONS_GLOBAL,   "show this text"},
    {'V',        "version",    NULL,        OPTIONS_GLOBAL,   "show the version"},
    /* clang-format on */
};

void flags_print(unsigned groups)
{
    for (const struct flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        if (!(flag->groups & (groups | OPTIONS_GLOBAL)) ||
            (flag->id == JSON && groups & OPTIONS_NO_JSON))
            continue;
        AUTO_FREE char *name = mem_printf("--%s %s", flag->name, flag->argument ?: "");
        printf(flag->id < SOCKET ? "  -%c, " : "      ", (int)flag->id);
        printf("%-20s %s\n", name, flag->help);
    }
}

static bool is_offered(const struct flag_reader *reader, unsigned long groups)
{
    return groups & (reader->groups | OPTIONS_GLOBAL);
}

static void add_known(struct flag_reader *reader, int letter, const char *name, bool takes_value,
                      int id)
{
    if (name)
        vec_add(&reader->known, {name, takes_value ? required_argument : no_argument, NULL, id});
    if (letter)
        buffer_printf(&reader->letters, "%c%s", letter, takes_value ? ":" : "");
}

struct flag_reader flag_reader_new(unsigned groups, bool in_order)
{
    struct flag_reader reader = {groups};
    buffer_add_text(&reader.letters, in_order ? "+:" : ":");
    for (const struct flag *flag = flags; flag < flags + LENGTH(flags); flag++)
        if (is_offered(&reader, flag->groups))
            add_known(&reader, flag->id < SOCKET ? (int)flag->id : 0, flag->name, flag->argument,
                      (int)flag->id);
    for (const struct perf_option *option = perf_options; option->groups; option++)
        if (option->id && is_offered(&reader, option->groups))
            add_known(&reader, option->letter, option->name, option->takes_value,
                      FLAG_IDS + option->id);
    vec_add(&reader.known, {0});
    optind = opterr = 0;
    return reader;
}

/* Either is 0 or NULL. */
static const struct perf_option *find_perf_option(const struct flag_reader *reader, int letter,
                                                  const char *name)
{
    for (const struct perf_option *option = perf_options; option->groups; option++)
        if (is_offered(reader, option->groups) &&
            (name ? text_equal(option->name, name) : option->letter == letter))
            return option;
    return NULL;
}

/* A name may be shortened, and a short form that release 1 took must not become ambiguous. */
static const struct flag *find_older_flag(const struct flag_reader *reader, const char *start)
{
    const struct flag *found = NULL;
    for (const struct flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        bool is_later = flag->id < SOCKET ? strchr("dMrxuDq", (int)flag->id) != NULL
                                          : flag->id >= FIRST_AFTER_RELEASE_1;
        if (is_later || !is_offered(reader, flag->groups) || !text_starts(flag->name, start))
            continue;
        if (found)
            return NULL;
        found = flag;
    }
    return found;
}

static int explain_unknown(const struct flag_reader *reader, const char *name, struct error *error)
{
    const struct perf_option *option = find_perf_option(reader, 0, name);
    if (option && option->advice)
        return fail_usage(error, "--%s is perf's" CURE "%s", name, option->advice);
    const char *nearest = NULL;
    vec_each(known, &reader->known)
        if (known->name && known->val < FLAG_IDS && text_is_near(name, known->name) &&
            (!nearest || text_distance(name, known->name) < text_distance(name, nearest)))
            nearest = known->name;
    if (text_equal(nearest, name))
        return fail_usage(error, "--%s takes no value", name);
    return fail_usage(error, "there is no option --%s here" CURE "%s%s", name,
                      nearest ? "the nearest is --" : "", nearest ?: "");
}

/* For a word that getopt has refused. */
static int read_long(const struct flag_reader *reader, int argc, char **argv, struct error *error)
{
    char *word = argv[optind - 1] + strlen("--"), *joined = strchr(word, '=');
    AUTO_FREE char *name = mem_strndup(word, strcspn(word, "="));
    const struct flag *flag = find_older_flag(reader, name);
    if (!flag || (joined && !flag->argument))
        return explain_unknown(reader, name, error);
    if (flag->argument && !joined && optind == argc)
        return fail_usage(error, "--%s needs a value", name);
    optarg = joined ? joined + 1 : flag->argument ? argv[optind++] : NULL;
    return (int)flag->id;
}

int flag_reader_next(struct flag_reader *reader, int argc, char **argv, struct error *error)
{
    int id = getopt_long(argc, argv, reader->letters.at, reader->known.at, NULL);
    if (id == ':')
        return fail_usage(error, "%s needs a value", argv[optind - 1]);
    if (id == '?' && (!optopt || optopt >= SOCKET || strchr(reader->letters.at + 1, optopt)) &&
        text_starts(argv[optind - 1], "--"))
        return read_long(reader, argc, argv, error);
    const struct perf_option *option =
        id > 0 && id < SOCKET ? find_perf_option(reader, id == '?' ? optopt : id, NULL) : NULL;
    if (id == '?' && option)
        return fail_usage(error, "-%c is perf's" CURE "%s", optopt, option->advice);
    if (id == '?')
        return fail_usage(error, "there is no option -%c here", optopt);
    return option && option->id ? option->id : id > FLAG_IDS ? id - FLAG_IDS : MAX(id, 0);
}

void flag_reader_release(struct flag_reader *reader)
{
    vec_free(&reader->known);
    buffer_free(&reader->letters);
}
