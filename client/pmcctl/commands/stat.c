#include <fcntl.h>

#include "pmcctl/commands/commands.h"
#include "pmcctl/metrics/metrics.h"
#include "pmcctl/print/counts.h"
#include "pmcctl/print/output.h"
#include "pmcctl/session/session.h"

struct counting {
    struct session session; /* first, so that its callbacks can find the rest */
    struct interval_printer intervals;
    struct runs runs;
    event_texts optional_events;
    bool has_shown;
};

static Pmcd__Filter filter_of(struct session *session)
{
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter.recording = session->id;
    return filter;
}

static int show_intervals(struct session *session, const Pmcd__Recording *recording,
                          struct error *error)
{
    const struct options *options = session->options;
    if (!options->start.interval_ns || options->json)
        return options->json || options->operand_count
                   ? 0
                   : session_show_progress(session, recording, error);
    return counts_show_intervals(&((struct counting *)session)->intervals, &session->source,
                                 options, filter_of(session), error);
}

static int show_totals(struct session *session, const Pmcd__Recording *recording,
                       struct error *error)
{
    struct counting *counting = (struct counting *)session;
    const struct options *options = session->options;
    Pmcd__Filter filter = filter_of(session);
    TRY(counts_add_run(&counting->runs, &session->source, &filter, session->launch.times, error));
    if (options->repeats > 1)
        return 0;
    counting->has_shown = true;
    if (options->start.interval_ns && !options->json) {
        TRY(show_intervals(session, recording, error));
        if (options->separator) /* as with perf, all lines have the same fields */
            return 0;
        putchar('\n');
    }
    return counts_show(&session->source, options, &filter, &counting->runs, error);
}

static int show_means(struct session *session, struct error *error)
{
    struct counting *counting = (struct counting *)session;
    if (counting->has_shown || !counting->runs.recordings.len)
        return 0;
    counting->has_shown = true;
    snprintf(session->id, sizeof(session->id), "%u", *vec_last(&counting->runs.recordings));
    Pmcd__Filter filter = filter_of(session);
    return counts_show(&session->source, session->options, &filter, &counting->runs, error);
}

static int check_usage(const struct options *options, struct error *error)
{
    const Pmcd__Start *start = &options->start;
    if (options->separator && (options->json || !*options->separator))
        return fail_usage(error, "-x wants a separator, such as -x, and does not go with --json");
    if (start->detach && (options->repeats || options->separator || options->output))
        return fail_usage(error, "-r, -x and -o are for a stat that is waited for" CURE
                                 "leave out --detach");
    if (options->repeats > 1 && !options->operand_count)
        return fail_usage(error, "-r repeats a command" CURE "give one after --");
    if (options->repeats > 1 && (start->interval_ns || options->by || *start->name))
        return fail_usage(error, "-r gives the mean of several recordings' totals" CURE
                                 "leave out -I, --by and --name");
    return 0;
}

/* All that we print goes to the file, and the command keeps our stdout. */
static int run_into_file(struct counting *counting, struct error *error)
{
    AUTO_OUTPUT(output);
    TRY(output_open(&output, counting->session.options->output, false, error));
    AUTO_CLOSE int original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (original < 0 || dup2(output.fd, STDOUT_FILENO) < 0)
        return output_fail(output.name, negative_errno(), error);
    counting->session.command_stdout = original;
    int result = session_run(&counting->session, error);
    if (fflush(stdout) != 0 || ferror(stdout))
        output.failure = negative_errno();
    clearerr(stdout);
    dup2(original, STDOUT_FILENO);
    if (result >= 0 && counting->has_shown)
        TRY(output_finish(&output, error));
    return result;
}

static void counting_release(struct counting *counting)
{
    runs_release(&counting->runs);
    vec_each(text, &counting->optional_events)
        free(*text);
    vec_free(&counting->optional_events);
}

int command_stat(struct options *options, struct error *error)
{
    int by = counts_parse_by(options, error);
    TRY(by);
    TRY(check_usage(options, error));
    Pmcd__Start *start = &options->start;
    start->count = true;
    start->by = by;
    CLEANUP(counting_release)
    struct counting counting = {.session = {.options = options,
                                            .on_progress = show_intervals,
                                            .on_end = show_totals,
                                            .on_last_run = show_means}};
    TRY(metrics_choose_events(options, &counting.optional_events, error));
    WIRE_LEND(*start, optional_events, counting.optional_events);
    /* The default events would compete with a metric's for the counters. */
    if (options->metrics.len && !options->events.len && !options->detail) {
        bool has_tasks = !options->target_flag || start->target == PMCD__START__TARGET__PROCESSES ||
                         start->target == PMCD__START__TARGET__THREADS ||
                         start->target == PMCD__START__TARGET__UNDER ||
                         start->target == PMCD__START__TARGET__NAMED;
        vec_add(&options->events, has_tasks ? "task-clock" : "cpu-clock");
        WIRE_LEND(*start, events, options->events);
    }
    return options->output ? run_into_file(&counting, error)
                           : session_run(&counting.session, error);
}
