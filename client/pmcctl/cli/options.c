#include "pmcctl/cli/options.h"

#include <getopt.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    SOCKET = 256,
    DB,
    JSON,
    CSV,
    NAME,
    LABEL,
    DURATION,
    DETACH,
    PERSIST,
    CALL_GRAPH,
    NO_IDLE,
    FOLLOW,
    ONLY,
    EVENT,
    SINCE,
    UNTIL,
    PID,
    TID,
    UNDER,
    COMM,
    CGROUP,
    CPU,
    BY,
    LIMIT,
    FORMAT,
    WEIGHT,
    TREE,
    CALLERS,
    MIN_SHARE,
    WIDE,
    BASE_SINCE,
    BASE_UNTIL,
    FAIL_ABOVE,
    PROGRAM,
    OFF_CPU,
    CLICKHOUSE,
    CREDENTIALS,
    CA_FILE,
    HOST,
    FLEET_LABEL,
    CAPTURE,
    NO_RUNTIME_FRAMES,
    FRAMES,
    SKIP_UNSUPPORTED,
    RATIOS,
    PMU,
};

static const struct flag {
    long id; /* its letter, if it has one */
    const char *name, *argument;
    unsigned long groups;
    const char *help;
} flags[] = {
    /* clang-format off */
    {'a',        "all-cpus",   NULL,        OPTIONS_TARGET,   "measure the whole machine"},
    {'C',        "cpu",        "CPUS",      OPTIONS_TARGET,   "measure these CPUs, such as 0,2-3"},
    {'G',        "cgroup",     "CGROUP",    OPTIONS_TARGET,   "measure a cgroup, or a systemd unit"},
    {'p',        "pid",        "PIDS",      OPTIONS_TARGET,   "measure running processes"},
    {'t',        "tid",        "TIDS",      OPTIONS_TARGET,   "measure running threads"},
    {'e',        "event",      "EVENTS",    OPTIONS_TARGET,   "what to measure; may be repeated"},
    {SKIP_UNSUPPORTED, "skip-unsupported", NULL, OPTIONS_TARGET, "go on without events that this machine lacks"},
    {FOLLOW,     "follow",     "WHAT",      OPTIONS_TARGET,   "new tasks: all, threads or none (all; none with -t)"},
    {ONLY,       "only",       "GLOB",      OPTIONS_TARGET,   "measure only threads with such a name"},
    {'I',        "interval",   "TIME",      OPTIONS_COUNTING, "print the counts of each 100ms, 1s or so"},
    {BY,         "by",         "WHAT",      OPTIONS_COUNTING, "also split them by thread, process or cpu"},
    {'d',        "detailed",   NULL,        OPTIONS_COUNTING, "also count caches; twice and thrice, more of them"},
    {'M',        "metrics",    "CHOICE",    OPTIONS_COUNTING, "topdown, cache or branch: figures to work out"},
    {'r',        "repeat",     "N",         OPTIONS_COUNTING, "run the command N times, for means and spreads"},
    {'x',        "field-separator", "SEP",  OPTIONS_COUNTING, "print the fields of 'perf stat -x'"},
    {'F',        "freq",       "HZ",        OPTIONS_SAMPLING, "samples a second (999; 99 for -a, -C and -G)"},
    {'c',        "count",      "PERIOD",    OPTIONS_SAMPLING, "or one sample for so many events"},
    {CALL_GRAPH, "call-graph", "HOW",       OPTIONS_SAMPLING, "dwarf[,BYTES], fp or none (dwarf,1M; 32K with perf)"},
    {CAPTURE,    "capture",    "CHOICE",    OPTIONS_CAPTURE,  "auto, bpf or perf: what copies the stacks (auto)"},
    {NO_RUNTIME_FRAMES, "no-runtime-frames", NULL, OPTIONS_CAPTURE, "read no runtime's memory, for native frames only"},
    {'g',        "stacks",     NULL,        OPTIONS_SAMPLING, "record stacks, as is the default"},
    {OFF_CPU,    "off-cpu",    NULL,        OPTIONS_SAMPLING, "also record the time that threads wait"},
    {NO_IDLE,    "no-idle",    NULL,        OPTIONS_SAMPLING, "take no samples of idle CPUs"},
    {NAME,       "name",       "NAME",      OPTIONS_TARGET,   "a name to use in place of the id"},
    {LABEL,      "label",      "KEY=VALUE", OPTIONS_TARGET,   "stored with the recording; may be repeated"},
    {DURATION,   "duration",   "TIME",      OPTIONS_TARGET,   "stop after 500ms, 30s, 5m, 2h or 7d"},
    {DETACH,     "detach",     NULL,        OPTIONS_TARGET,   "print the id and return once it has begun"},
    {PERSIST,    "persist",    NULL,        OPTIONS_TARGET,   "detach, and resume after restarts until stopped"},
    {BY,         "by",         "WHAT",      OPTIONS_ROWS,     "what each row stands for"},
    {LIMIT,      "limit",      "N",         OPTIONS_ROWS,     "rows to show, 0 for all (25; all with --json)"},
    {WIDE,       "wide",       NULL,        OPTIONS_ROWS,     "do not shorten long names"},
    {TREE,       "tree",       NULL,        OPTIONS_REPORT,   "show the call tree"},
    {CALLERS,    "callers",    "FUNCTION",  OPTIONS_REPORT,   "show who calls it, and who calls them"},
    {RATIOS,     "ratios",     NULL,        OPTIONS_REPORT,   "show instructions a cycle, and other events beside it"},
    {MIN_SHARE,  "min",        "PERCENT",   OPTIONS_REPORT,   "leave out smaller branches (1; 0 with --json)"},
    {BASE_SINCE, "base-since", "TIME",      OPTIONS_DIFF,     "the window to compare with"},
    {BASE_UNTIL, "base-until", "TIME",      OPTIONS_DIFF,     "likewise"},
    {FAIL_ABOVE, "fail-above", "PERCENT",   OPTIONS_DIFF,     "exit with 1 if something grew by more"},
    {FORMAT,     "format",     "svg",       OPTIONS_DIFF,     "write a flame graph of the difference"},
    {FORMAT,     "format",     "FORMAT",    OPTIONS_EXPORT,   "folded, pprof, svg, perf-script, callgrind, gmon or db"},
    {PROGRAM,    "program",    "FILE",      OPTIONS_EXPORT,   "for gmon: which one (that with the most weight)"},
    {PROGRAM,    "program",    "FILE",      OPTIONS_ANNOTATE, "the binary, if it is no longer where it ran"},
    {WIDE,       "all",        NULL,        OPTIONS_ANNOTATE, "keep long names, and stretches without samples"},
    {'F',        "freq",       "HZ",        OPTIONS_TOP,      "samples a second, if it has to record (499)"},
    {'o',        "output",     "FILE",      OPTIONS_OUTPUT,   "write here, whole or not at all"},
    {WEIGHT,     "weight",     NULL,        OPTIONS_EXPORT,   "for folded and perf-script: raw weights, not samples"},
    {EVENT,      "event",      "EVENT",     OPTIONS_FILTER,   "one of the recording's events"},
    {SINCE,      "since",      "TIME",      OPTIONS_FILTER,   "5m (ago), 03:12, ISO 8601 or @UNIX"},
    {UNTIL,      "until",      "TIME",      OPTIONS_FILTER,   "likewise"},
    {PID,        "pid",        "PIDS",      OPTIONS_FILTER,   "only these processes"},
    {TID,        "tid",        "TIDS",      OPTIONS_FILTER,   "only these threads"},
    {UNDER,      "under",      "PIDS",      OPTIONS_FILTER,   "only these processes and their descendants"},
    {COMM,       "comm",       "GLOB",      OPTIONS_FILTER,   "only threads with such a name"},
    {CGROUP,     "cgroup",     "GLOB",      OPTIONS_FILTER,   "only processes in such a cgroup"},
    {CPU,        "cpu",        "CPUS",      OPTIONS_FILTER,   "only these CPUs"},
    {FRAMES,     "frames",     "CHOICE",    OPTIONS_FILTER,   "app, all or native: which to show (app; all for tools)"},
    {PMU,        "pmu",        NULL,        OPTIONS_DOCTOR,   "check the hardware counters against known loops"},
    {CSV,        "csv",        NULL,        OPTIONS_CSV,      "print CSV"},
    {JSON,       "json",       NULL,        OPTIONS_GLOBAL,   "print JSON"},
    {CLICKHOUSE, "clickhouse", "URL",       OPTIONS_FLEET,    "read a fleet's samples from this server"},
    {CREDENTIALS,"credentials","FILE",      OPTIONS_FLEET,    "for that: holds the line USER:PASSWORD"},
    {CA_FILE,    "ca-file",    "FILE",      OPTIONS_FLEET,    "for that: the certificates to trust"},
    {HOST,       "host",       "GLOB",      OPTIONS_FLEET,    "only these hosts of the fleet"},
    {FLEET_LABEL,"label",      "KEY=VALUE", OPTIONS_FLEET,    "only what has this label; may be repeated"},
    {SOCKET,     "socket",     "PATH",      OPTIONS_GLOBAL,   "the daemon's socket (or set $PMCD_SOCKET)"},
    {DB,         "db",         "PATH",      OPTIONS_GLOBAL,   "use this file, with no daemon running"},
    {'h',        "help",       NULL,        OPTIONS_GLOBAL,   "show this text"},
    {'V',        "version",    NULL,        OPTIONS_GLOBAL,   "show the version"},
    /* clang-format on */
};

void options_print(unsigned groups)
{
    for (const struct flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        if (!(flag->groups & (groups | OPTIONS_GLOBAL)) ||
            (flag->id == JSON && groups & (OPTIONS_TOP | OPTIONS_EXPORT)))
            continue;
        AUTO_FREE char *name = mem_printf("--%s %s", flag->name, flag->argument ?: "");
        printf(flag->id < SOCKET ? "  -%c, " : "      ", (int)flag->id);
        printf("%-20s %s\n", name, flag->help);
    }
}

uint32_t options_row_limit(const struct options *options)
{
    enum { USUAL_ROWS = 25 };
    return options->limit >= 0 ? options->limit : options->json ? 0 : USUAL_ROWS;
}

int options_choose(const char *flag, const char *text, const char *words, struct error *error)
{
    int place = units_choose(flag, text, words, error);
    if (place < 0)
        error->id = ERROR_USAGE;
    return place;
}

static int set_target(struct options *options, const char *flag, Pmcd__Start__Target target,
                      const char *ids, struct error *error)
{
    bool takes_one = target == PMCD__START__TARGET__CGROUP;
    if (options->target_flag && (takes_one || strcmp(options->target_flag, flag) != 0))
        return fail_usage(error,
                          "%s and %s are two targets" CURE
                          "give one, and start another recording for the other",
                          options->target_flag, flag);
    options->target_flag = flag;
    options->start.target = target;
    if (!ids || units_parse_list(flag, ids, INT32_MAX, &options->ids, error) == 0)
        return 0;
    return fail_usage(error, "%s%s", ERROR_TEXT(error),
                      target == PMCD__START__TARGET__THREADS
                          ? " (a tid is the number from gettid() or 'ps -T', not a pthread_t)"
                          : "");
}

static int set_call_graph(Pmcd__Start *start, char *text, struct error *error)
{
    int method = options_choose("--call-graph", strsep(&text, ","), "dwarf|fp|none", error);
    TRY(method);
    start->call_graph = method;
    uint64_t bytes = 0;
    if (text && method != PMCD__START__CALL_GRAPH__DWARF)
        return fail_usage(error, "only --call-graph dwarf takes a size");
    if (text && (units_parse_size("BYTES", text, &bytes, error) < 0 || bytes < 8 ||
                 bytes > WIRE_LARGEST_STACK))
        return fail_usage(error,
                          "--call-graph dwarf,BYTES wants a size from 8 to 1M, such as 8192 or "
                          "64K, not '%s'",
                          text);
    /* The round number, 65536, must work with perf and with an older daemon. */
    bool is_near_limit = bytes > WIRE_LARGEST_PERF_STACK && bytes <= WIRE_LARGEST_PERF_STACK + 8;
    start->stack_bytes = is_near_limit ? WIRE_LARGEST_PERF_STACK : bytes;
    return 0;
}

static int set_capture(Pmcd__Start *start, const char *text, struct error *error)
{
    int place = options_choose("--capture", text, "auto|bpf|perf", error);
    start->capture = PMCD__START__CAPTURE__CAPTURE_AUTO + place;
    return MIN(place, 0);
}

static int set_frames(Pmcd__Filter *filter, const char *text, struct error *error)
{
    int place = options_choose("--frames", text, FILTER_FRAMES, error);
    filter->frames = PMCD__FILTER__FRAMES__FRAMES_APP + place;
    return MIN(place, 0);
}

static int set_follow(Pmcd__Start *start, const char *text, struct error *error)
{
    int place = options_choose("--follow", text, "all|threads|none", error);
    start->follow = PMCD__START__FOLLOW__FOLLOW_ALL + place;
    return MIN(place, 0);
}

static int set_interval(Pmcd__Start *start, const char *text, struct error *error)
{
    /* As for perf, a bare number is milliseconds. */
    AUTO_FREE char *with_unit =
        mem_printf("%s%s", text, *text && !text[strspn(text, "0123456789")] ? "ms" : "");
    TRY(units_parse_duration("-I", with_unit, &start->interval_ns, error));
    return start->interval_ns < 10 * MILLISECOND
               ? fail_usage(error, "-I must be 10ms or more, such as 1s")
               : 0;
}

static int add_label(struct options *options, char *text, struct error *error)
{
    if (*text == '=' || !strchr(text, '='))
        return fail_usage(error, "--label wants KEY=VALUE, not '%s'", text);
    Pmcd__Label *label = NEW(Pmcd__Label);
    pmcd__label__init(label);
    label->key = strsep(&text, "=");
    label->value = text;
    vec_add(&options->labels, label);
    return 0;
}

static int set_percent(const char *flag, const char *text, double most, double *percent,
                       struct error *error)
{
    char *end;
    *percent = strtod(text, &end);
    if (!*text || !strchr("0123456789.", *text) || end == text || (*end && strcmp(end, "%") != 0) ||
        *percent > most)
        return fail_usage(error,
                          "%s wants a percentage from 0 to %.0f, such as 5 or 0.5%%, not '%s'",
                          flag, most, text);
    return 0;
}

static int apply(struct options *options, int id, char *text, struct error *error)
{
    Pmcd__Start *start = &options->start;
    Pmcd__Filter *filter = &options->filter;
    /* clang-format off */
    switch (id) {
    case 'a':        return set_target(options, "-a", PMCD__START__TARGET__SYSTEM, NULL, error);
    case 'C':        return set_target(options, "-C", PMCD__START__TARGET__CPUS, text, error);
    case 'p':        return set_target(options, "-p", PMCD__START__TARGET__PROCESSES, text, error);
    case 't':        return set_target(options, "-t", PMCD__START__TARGET__THREADS, text, error);
    case 'G':        start->cgroup = wire_bytes(text);
                     return set_target(options, "-G", PMCD__START__TARGET__CGROUP, NULL, error);
    case FOLLOW:     return set_follow(start, text, error);
    case 'I':        return set_interval(start, text, error);
    case 'F':        return units_parse_number("-F", text, 1, INT32_MAX, &start->frequency, error);
    case 'c':        return units_parse_number("-c", text, 1, INT64_MAX, &start->period, error);
    case CALL_GRAPH: return set_call_graph(start, text, error);
    case CAPTURE:    return set_capture(start, text, error);
    case FRAMES:     return set_frames(filter, text, error);
    case LABEL:      return add_label(options, text, error);
    case DURATION:   return units_parse_duration("--duration", text, &start->duration_ns, error);
    case SINCE:      return units_parse_bound("--since", text, &filter->since_ns, error);
    case UNTIL:      return units_parse_bound("--until", text, &filter->until_ns, error);
    case PID:        return units_parse_list("--pid", text, INT32_MAX, &options->pids, error);
    case TID:        return units_parse_list("--tid", text, INT32_MAX, &options->tids, error);
    case UNDER:      return units_parse_list("--under", text, INT32_MAX, &options->under, error);
    case CPU:        return units_parse_list("--cpu", text, UINT16_MAX, &options->cpus, error);
    case LIMIT:      return units_parse_number("--limit", text, 0, UINT32_MAX, (uint64_t *)&options->limit, error);
    case BASE_SINCE: return units_parse_bound("--base-since", text, &options->base_since_ns, error);
    case BASE_UNTIL: return units_parse_bound("--base-until", text, &options->base_until_ns, error);
    case MIN_SHARE:  return set_percent("--min", text, 100, &options->min_percent, error);
    case FAIL_ABOVE: return set_percent("--fail-above", text, 1e6, &options->fail_above, error);
    case 'r':        return units_parse_number("-r", text, 1, 10000, &options->repeats, error);
    case 'd':        options->detail++; break;
    case 'M':        vec_add(&options->metrics, text); break;
    case 'x':        options->separator = strcmp(text, "\\t") == 0 ? "\t" : text; break;
    case SKIP_UNSUPPORTED: start->skip_unsupported = true; break;
    case RATIOS:     options->ratios = true; break;
    case PMU:        options->checks_pmu = true; break;
    case PROGRAM:    options->program = text; break;
    case OFF_CPU:    start->off_cpu = true; break;
    case NO_RUNTIME_FRAMES: start->no_runtime_frames = true; break;
    case TREE:       options->tree = true; break;
    case CALLERS:    options->callers = text; break;
    case WIDE:       options->wide = true; break;
    case 'e':        vec_add(&options->events, text); break;
    case NO_IDLE:    start->skip_idle = true; break;
    case ONLY:       start->only = wire_bytes(text); break;
    case NAME:       start->name = text; break;
    case DETACH:     start->detach = true; break;
    case PERSIST:    start->persist = start->detach = true; break;
    case EVENT:      filter->event = text; break;
    case COMM:       filter->comm = wire_bytes(text); break;
    case CGROUP:     filter->cgroup = wire_bytes(text); break;
    case BY:         options->by = text; break;
    case FORMAT:     options->format = text; break;
    case 'o':        options->output = text; break;
    case WEIGHT:     options->weight = true; break;
    case CSV:        options->csv = true; break;
    case JSON:       options->json = true; break;
    case CLICKHOUSE: options->clickhouse.url = text; break;
    case CREDENTIALS:options->clickhouse.credentials_path = text; break;
    case CA_FILE:    options->clickhouse.ca_path = text; break;
    case HOST:       options->hosts = text; break;
    case FLEET_LABEL:vec_add(&options->fleet_labels, text); break;
    case SOCKET:     options->socket_path = text; break;
    case DB:         options->db_path = text; break;
    case 'h':        options->wants_help = true; break;
    case 'V':        options->wants_version = true; break;
    default:         break;
    }
    /* clang-format on */
    return 0;
}

/* Leaves the operands in `options`. With `in_order`, the first operand ends the options. */
static int parse_flags(struct options *options, unsigned groups, bool in_order, int argc,
                       char **argv, struct error *error)
{
    struct option known[LENGTH(flags) + 1] = {{0}}, *next = known;
    AUTO_BUFFER letters = {0};
    buffer_add_text(&letters, in_order ? "+:" : ":");
    for (const struct flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        if (!(flag->groups & (groups | OPTIONS_GLOBAL)))
            continue;
        *next++ = (struct option){flag->name, flag->argument ? required_argument : no_argument,
                                  NULL, flag->id};
        if (flag->id < SOCKET)
            buffer_printf(&letters, "%c%s", (int)flag->id, flag->argument ? ":" : "");
    }
    optind = opterr = 0;
    for (int id; (id = getopt_long(argc, argv, letters.at, known, NULL)) != -1;) {
        if (id == ':')
            return fail_usage(error, "%s needs a value", argv[optind - 1]);
        if (id == '?' && optopt && optopt < SOCKET && !text_starts(argv[optind - 1], "--"))
            return fail_usage(error, "there is no option -%c here", optopt);
        if (id == '?')
            return fail_usage(error, "there is no option %s here", argv[optind - 1]);
        TRY(apply(options, id, optarg, error));
    }
    options->operands = argv + optind;
    options->operand_count = argc - optind;
    return 0;
}

static int find_command(struct options *options, const struct command *commands,
                        struct error *error)
{
    const char *typed = options->operands[0];
    const struct command *nearest = commands;
    for (const struct command *command = commands; command->name; command++)
        if (text_distance(typed, command->name) < text_distance(typed, nearest->name))
            nearest = command;
    if (!text_equal(typed, nearest->name))
        return fail_usage(error, "there is no command '%s'" CURE "the nearest is '%s'", typed,
                          nearest->name);
    options->command = nearest;
    return 0;
}

static int check_fleet(const struct options *options, struct error *error)
{
    const struct address_flags *server = &options->clickhouse;
    if (!server->url && (server->credentials_path || server->ca_path || options->hosts ||
                         options->fleet_labels.len))
        return fail_usage(error,
                          "--host, --label, --credentials and --ca-file go with --clickhouse URL");
    if (!server->url)
        return 0;
    if (!(options->command->groups & OPTIONS_FLEET))
        return fail_usage(error, "--clickhouse is for report, diff and export");
    if (options->socket_path || options->db_path)
        return fail_usage(error, "give only one of --clickhouse, --socket and --db");
    if (options->format &&
        (!strcasecmp(options->format, "gmon") || !strcasecmp(options->format, "db")))
        return fail_usage(error,
                          "the fleet store has no addresses" CURE "export %s on the host itself",
                          options->format);
    vec_each(label, &options->fleet_labels)
        if (**label == '=' || !strchr(*label, '='))
            return fail_usage(error, "--label wants KEY=VALUE, not '%s'", *label);
    return 0;
}

static int check_whole(struct options *options, struct error *error)
{
    const struct command *command = options->command;
    if (options->operand_count < command->least_operands)
        return fail_usage(error, "%s needs %s", command->name, command->operands);
    if (command->most_operands >= 0 && options->operand_count > command->most_operands)
        return fail_usage(error, "unexpected argument '%s'",
                          options->operands[command->most_operands]);
    if (options->socket_path && options->db_path)
        return fail_usage(error, "give --socket or --db, not both");
    if (options->json && options->csv)
        return fail_usage(error, "give --json or --csv, not both");
    if (options->start.frequency && options->start.period)
        return fail_usage(error, "give a frequency (-F) or a period (-c), not both");
    return check_fleet(options, error);
}

int options_parse(struct options *options, const struct command *commands, int argc, char **argv,
                  struct error *error)
{
    *options = (struct options){.start = PMCD__START__INIT,
                                .filter = PMCD__FILTER__INIT,
                                .limit = -1,
                                .min_percent = -1,
                                .fail_above = -1};
    TRY(parse_flags(options, OPTIONS_FLEET, true, argc, argv, error));
    if (options->operand_count && text_equal(options->operands[0], "help")) {
        options->wants_help = true;
        options->operands++;
        options->operand_count--;
    }
    if (options->operand_count) {
        TRY(find_command(options, commands, error));
        TRY(parse_flags(options, options->command->groups, options->command->most_operands < 0,
                        options->operand_count, options->operands, error));
    }
    if (options->wants_help || options->wants_version)
        return 0;
    if (!options->command)
        return fail_usage(error, "name a command, such as record or report");

    WIRE_LEND(options->start, ids, options->ids);
    WIRE_LEND(options->start, events, options->events);
    WIRE_LEND(options->start, labels, options->labels);
    WIRE_LEND(options->filter, pids, options->pids);
    WIRE_LEND(options->filter, tids, options->tids);
    WIRE_LEND(options->filter, under, options->under);
    WIRE_LEND(options->filter, cpus, options->cpus);
    options->filter.recording = options->operand_count ? options->operands[0] : "";
    /* People want the application's functions, and scripts must lose no row. */
    bool is_for_people = !options->json && strcasecmp(options->format ?: "svg", "svg") == 0;
    if (!options->filter.frames && is_for_people)
        options->filter.frames = PMCD__FILTER__FRAMES__FRAMES_AUTO;
    return check_whole(options, error);
}

void options_release(struct options *options)
{
    vec_each(label, &options->labels)
        free(*label);
    vec_free(&options->labels);
    vec_free(&options->fleet_labels);
    vec_free(&options->ids);
    vec_free(&options->events);
    vec_free(&options->metrics);
    vec_free(&options->pids);
    vec_free(&options->tids);
    vec_free(&options->under);
    vec_free(&options->cpus);
}
