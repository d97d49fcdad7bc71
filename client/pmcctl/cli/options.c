#include "pmcctl/cli/options.h"

#include <pwd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/cli/perf_habits.h"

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

int options_grouping(const struct options *options, struct grouping *grouping, struct error *error)
{
    int result = grouping_parse("--by", options->by ?: "function", grouping, error);
    if (result < 0)
        error->id = ERROR_USAGE;
    return result;
}

static int set_target(struct options *options, const char *flag, Pmcd__Start__Target target,
                      const char *ids, struct error *error)
{
    bool takes_one = target == PMCD__START__TARGET__CGROUP ||
                     target == PMCD__START__TARGET__NAMED || options->start.program.len;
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

static bool is_name(const char *text)
{
    return text[strspn(text, "0123456789,- \n")];
}

static int set_processes(struct options *options, char *text, struct error *error)
{
    if (!is_name(text))
        return set_target(options, "-p", PMCD__START__TARGET__PROCESSES, text, error);
    TRY(set_target(options, "-p", PMCD__START__TARGET__NAMED, NULL, error));
    options->start.program = wire_bytes(text);
    return 0;
}

static int set_users(struct options *options, char *text, struct error *error)
{
    TRY(set_target(options, "-u", PMCD__START__TARGET__USERS, NULL, error));
    for (const char *name; (name = strsep(&text, ","));) {
        const struct passwd *user = getpwnam(name);
        uint64_t uid = user ? user->pw_uid : 0;
        if (!user && units_parse_number("-u", name, 0, UINT32_MAX - 1, &uid, error) < 0)
            return fail_usage(error,
                              "there is no user '%s'" CURE
                              "give a name that 'getent passwd' lists, or a uid",
                              name);
        vec_add(&options->ids, uid);
    }
    return 0;
}

static int set_burst(Pmcd__Start *start, const char *text, struct error *error)
{
    const char *comma = strchr(text, ',');
    if (!comma)
        return fail(error, EINVAL, "--burst takes a rate and a time" CURE "try --burst 999,5s");
    AUTO_FREE char *rate = mem_strndup(text, comma - text);
    TRY(units_parse_number("--burst", rate, 1, INT32_MAX, &start->burst_frequency, error));
    return units_parse_duration("--burst", comma + 1, &start->burst_ns, error);
}

static int set_frequency(Pmcd__Start *start, const char *text, struct error *error)
{
    if (strcmp(text, "max") != 0)
        return units_parse_number("-F", text, 1, INT32_MAX, &start->frequency, error);
    start->frequency = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);
    return 0;
}

static int set_fail_on(struct options *options, char *text, struct error *error)
{
    for (const char *word; (word = strsep(&text, ","));) {
        int place = options_choose("--fail-on", word, "total|rows", error);
        TRY(place);
        options->fail_on |= 1U << place;
    }
    return 0;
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

/* As for perf, a bare number is milliseconds. */
static int parse_milliseconds(const char *flag, const char *text, int64_t *ns, struct error *error)
{
    AUTO_FREE char *with_unit =
        mem_printf("%s%s", text, *text && !text[strspn(text, "0123456789")] ? "ms" : "");
    return units_parse_duration(flag, with_unit, ns, error);
}

static int set_interval(Pmcd__Start *start, const char *text, struct error *error)
{
    TRY(parse_milliseconds("-I", text, &start->interval_ns, error));
    return start->interval_ns < 10 * MILLISECOND
               ? fail_usage(error, "-I must be 10ms or more, such as 1s")
               : 0;
}

static int check_label(const char *text, struct error *error)
{
    return *text == '=' || !strchr(text, '=')
               ? fail_usage(error, "--label wants KEY=VALUE, not '%s'", text)
               : 0;
}

static int add_label(struct options *options, char *text, struct error *error)
{
    TRY(check_label(text, error));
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

/* Those that take any text, or none. */
static void apply_plain(struct options *options, int id, char *text)
{
    Pmcd__Start *start = &options->start;
    Pmcd__Filter *filter = &options->filter;
    /* clang-format off */
    switch (id) {
    case 'd':        options->detail++; break;
    case 'M':        vec_add(&options->metrics, text); break;
    case 'x':        options->separator = strcmp(text, "\\t") == 0 ? "\t" : text; break;
    case SKIP_UNSUPPORTED: start->skip_unsupported = true; break;
    case RATIOS:     options->ratios = true; break;
    case PMU:        options->checks_pmu = true; break;
    case PROGRAM:    options->program = text; break;
    case OFF_CPU:    start->off_cpu = true; break;
    case NO_WAKERS:  start->no_wakers = true; break;
    case SYSCALLS:   vec_add(&options->events, SCHEMA_SYSCALL); break;
    case HEAP:       vec_add(&options->events, SCHEMA_ALLOC); break;
    case FILTER:     start->filter = text; break;
    case FIELDS:     while (text) vec_add(&options->fields, strsep(&text, ",")); break;
    case WAKERS:     options->wakers = true; break;
    case KERNEL:     options->shows_kernel = true; break;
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
    case SERVICE:    filter->service = wire_bytes(text); break;
    case UNIT:       filter->unit = wire_bytes(text); break;
    case CONTAINER:  filter->container = wire_bytes(text); break;
    case EXE:        filter->exe = wire_bytes(text); break;
    case FOCUS:      filter->focus = wire_bytes(text); break;
    case NO_KERNEL:  filter->no_kernel = true; break;
    case NO_SUMS:    filter->no_sums = true; break;
    case WHEN:       start->burst_when = text; break;
    case WAITERS:    options->waiters = true; break;
    case NO_CHILDREN:options->no_children = true; break;
    case NO_INHERIT: start->follow = PMCD__START__FOLLOW__FOLLOW_NONE; break;
    case 'q':        options->quiet = true; break;
    case SOCKET:     options->socket_path = text; break;
    case DB:         options->db_path = text; break;
    case 'h':        options->wants_help = true; break;
    case 'V':        options->wants_version = true; break;
    default:         break;
    }
    /* clang-format on */
}

static int apply(struct options *options, int id, char *text, struct error *error)
{
    Pmcd__Start *start = &options->start;
    Pmcd__Filter *filter = &options->filter;
    /* clang-format off */
    switch (id) {
    case 'a':        return set_target(options, "-a", PMCD__START__TARGET__SYSTEM, NULL, error);
    case 'C':        return set_target(options, "-C", PMCD__START__TARGET__CPUS, text, error);
    case 'p':        return set_processes(options, text, error);
    case 'u':        return set_users(options, text, error);
    case TARGET_UNDER: return set_target(options, "--under", PMCD__START__TARGET__UNDER, text, error);
    case PID_OR_NAME: return is_name(text) ? set_processes(options, text, error) : apply(options, PID, text, error);
    case 'D':        return strcmp(text, "0") == 0 ? 0 : parse_milliseconds("-D", text, &options->delay_ns, error);
    case STEP:       return units_parse_duration("--step", text, &options->step_ns, error);
    case MIN_WAIT:   return units_parse_duration("--min-wait", text, &start->least_wait_ns, error);
    case BURST:      return set_burst(start, text, error);
    case FAIL_ON:    return set_fail_on(options, text, error);
    case 't':        return set_target(options, "-t", PMCD__START__TARGET__THREADS, text, error);
    case 'G':        start->cgroup = wire_bytes(text);
                     return set_target(options, "-G", PMCD__START__TARGET__CGROUP, NULL, error);
    case FOLLOW:     return set_follow(start, text, error);
    case 'I':        return set_interval(start, text, error);
    case 'F':        return set_frequency(start, text, error);
    case 'c':        return units_parse_number("-c", text, 1, INT64_MAX, &start->period, error);
    case CALL_GRAPH: return set_call_graph(start, text, error);
    case CAPTURE:    return set_capture(start, text, error);
    case FRAMES:     return set_frames(filter, text, error);
    case LABEL:      return add_label(options, text, error);
    case DURATION:   return units_parse_duration("--duration", text, &start->duration_ns, error);
    case SINCE:      return units_parse_bound("--since", text, &options->since, error);
    case UNTIL:      return units_parse_bound("--until", text, &options->until, error);
    case PID:        return units_parse_list("--pid", text, INT32_MAX, &options->pids, error);
    case TID:        return units_parse_list("--tid", text, INT32_MAX, &options->tids, error);
    case UNDER:      return units_parse_list("--under", text, INT32_MAX, &options->under, error);
    case CPU:        return units_parse_list("--cpu", text, UINT16_MAX, &options->cpus, error);
    case LIMIT:      return units_parse_number("--limit", text, 0, UINT32_MAX, (uint64_t *)&options->limit, error);
    case BASE_SINCE: return units_parse_bound("--base-since", text, &options->base_since, error);
    case BASE_UNTIL: return units_parse_bound("--base-until", text, &options->base_until, error);
    case MIN_SHARE:  return set_percent("--min", text, 100, &options->min_percent, error);
    case FAIL_ABOVE: return set_percent("--fail-above", text, 1e6, &options->fail_above, error);
    case 'r':        return units_parse_number("-r", text, 1, 10000, &options->repeats, error);
    case HAS_LABEL:  vec_add(&options->wanted_labels, text); return check_label(text, error);
    default:         apply_plain(options, id, text); return 0;
    }
    /* clang-format on */
}

/* Leaves the operands in `options`. With `in_order`, the first operand ends the options. */
static int parse_flags(struct options *options, unsigned groups, bool in_order, int argc,
                       char **argv, struct error *error)
{
    CLEANUP(flag_reader_release) struct flag_reader reader = flag_reader_new(groups, in_order);
    for (int id; (id = flag_reader_next(&reader, argc, argv, error));) {
        TRY(id);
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
    if (perf_advice_on_command(typed))
        return fail_usage(error, "there is no command '%s'" CURE "%s", typed,
                          perf_advice_on_command(typed));
    if (!text_is_near(typed, nearest->name))
        return fail_usage(error, "there is no command '%s'", typed);
    if (!text_equal(typed, nearest->name))
        return fail_usage(error, "there is no command '%s'" CURE "the nearest is '%s'", typed,
                          nearest->name);
    options->command = nearest;
    return 0;
}

static int check_fleet(const struct options *options, struct error *error)
{
    const struct address_flags *server = &options->clickhouse;
    if (!server->url && (server->credentials_path || server->ca_path || options->hosts))
        return fail_usage(error, "--host, --credentials and --ca-file go with --clickhouse URL");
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
    if (options->wanted_labels.len && !(command->groups & (OPTIONS_FILTER | OPTIONS_LABEL)))
        return fail_usage(error, "before the command, --label is a filter, and %s takes none",
                          command->name);
    if (options->fail_on && options->fail_above < 0)
        return fail_usage(error, "--fail-on goes with --fail-above PERCENT");
    options->fail_on = options->fail_on ?: FAIL_ON_TOTAL | FAIL_ON_ROWS;
    if (options->wakers && *options->filter.event &&
        !text_equal(options->filter.event, SCHEMA_OFF_CPU))
        return fail_usage(error, "--wakers is for the event off-cpu");
    options->filter.event = options->wakers ? SCHEMA_WAKERS : options->filter.event;
    if (options->json && options->csv)
        return fail_usage(error, "give --json or --csv, not both");
    if (options->start.frequency && options->start.period)
        return fail_usage(error, "give a frequency (-F) or a period (-c), not both");
    return check_fleet(options, error);
}

/* By the name of the file that it goes to; NULL if that does not tell. */
static const char *infer_format(const struct options *options)
{
    static const char *const formats[][2] = {{"*.svg", "svg"},
                                             {"*.pb.gz", "pprof"},
                                             {"*.pprof", "pprof"},
                                             {"*.pgo", "pprof"},
                                             {"*.folded", "folded"},
                                             {"*.collapsed", "folded"},
                                             {"*.db", "db"},
                                             {"*speedscope.json", "speedscope"},
                                             {"*firefox.json", "firefox"},
                                             {"*.perf", "perf-script"},
                                             {"callgrind.out*", "callgrind"},
                                             {"*.callgrind", "callgrind"},
                                             {"gmon.out*", "gmon"}};
    if (options->command->groups & OPTIONS_DIFF)
        return text_ends(options->output, ".md") ? "markdown" : "svg";
    for (size_t i = 0; i < LENGTH(formats) && (options->command->groups & OPTIONS_EXPORT); i++)
        if (text_matches(formats[i][0], text_basename(options->output)))
            return formats[i][1];
    return NULL;
}

int options_parse(struct options *options, const struct command *commands, int argc, char **argv,
                  struct error *error)
{
    *options = (struct options){.start = PMCD__START__INIT,
                                .filter = PMCD__FILTER__INIT,
                                .limit = -1,
                                .min_percent = -1,
                                .fail_above = -1};
    TRY(parse_flags(options, OPTIONS_FLEET | OPTIONS_LABEL, true, argc, argv, error));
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
    if (options->command && (options->command->groups & OPTIONS_STACKS) &&
        options->operand_count == 1) {
        options->operand_count = 0;
        TRY(set_processes(options, options->operands[0], error));
    }
    if (!options->command)
        return fail_usage(error, "name a command, such as record or report");

    WIRE_LEND(options->start, ids, options->ids);
    WIRE_LEND(options->start, events, options->events);
    WIRE_LEND(options->start, fields, options->fields);
    WIRE_LEND(options->start, labels, options->labels);
    WIRE_LEND(options->filter, pids, options->pids);
    WIRE_LEND(options->filter, tids, options->tids);
    WIRE_LEND(options->filter, under, options->under);
    WIRE_LEND(options->filter, cpus, options->cpus);
    options->filter.recording = options->operand_count ? options->operands[0] : "";
    WIRE_LEND(options->filter, labels, options->wanted_labels);
    units_settle_window(&options->since, &options->until);
    units_settle_window(&options->base_since, &options->base_until);
    WIRE_SET_BOUND(options->filter, since, options->since);
    WIRE_SET_BOUND(options->filter, until, options->until);
    if (options->output && !options->format)
        options->format = infer_format(options);
    /* People want the application's functions, and scripts must lose no row. */
    bool is_for_people = !options->json && (strcasecmp(options->format ?: "svg", "svg") == 0 ||
                                            (options->command->groups & OPTIONS_DIFF));
    if (!options->filter.frames && is_for_people)
        options->filter.frames = PMCD__FILTER__FRAMES__FRAMES_AUTO;
    return check_whole(options, error);
}

void options_release(struct options *options)
{
    vec_each(label, &options->labels)
        free(*label);
    vec_free(&options->labels);
    vec_free(&options->wanted_labels);
    vec_free(&options->ids);
    vec_free(&options->events);
    vec_free(&options->fields);
    vec_free(&options->metrics);
    vec_free(&options->pids);
    vec_free(&options->tids);
    vec_free(&options->under);
    vec_free(&options->cpus);
}
