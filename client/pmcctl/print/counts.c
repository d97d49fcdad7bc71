#include "pmcctl/print/counts.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "pmcctl/metrics/metrics.h"
#include "pmcctl/print/derived.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/separated.h"
#include "pmcctl/print/summary.h"

int counts_parse_by(const struct options *options, struct error *error)
{
    int place = options->by ? options_choose("for counts, --by", options->by, COUNTS_BY, error) : 0;
    return place < 0 || !options->by ? place : PMCD__COUNTS__BY__THREAD + place;
}

static Pmcd__Counts request_for(Pmcd__Filter *filter, int by, bool by_reading)
{
    Pmcd__Counts request = PMCD__COUNTS__INIT;
    request.filter = filter;
    request.by = by;
    request.by_reading = by_reading;
    return request;
}

static int fetch(struct answer *answer, struct source *source, Pmcd__Filter *filter, int by,
                 bool by_reading, struct error *error)
{
    Pmcd__Counts request = request_for(filter, by, by_reading);
    return answer_fetch(answer, source, WIRE_REQUEST(COUNTS, counts, &request), error);
}

/* The share of its time that the event had a counter, if that is notably less than all; else 0. */
static double partial_share(const struct answer *answer, const Pmcd__Row *row)
{
    double enabled = (double)answer_integer(answer, row, "enabled_ns"),
           running = (double)answer_integer(answer, row, "running_ns");
    return running > 0 && running < 0.999 * enabled ? 100 * running / enabled : 0;
}

static char *format_value(const struct answer *answer, const Pmcd__Row *row, bool with_share)
{
    AUTO_FREE char *unit = answer_text(answer, row, "unit");
    int64_t value = answer_integer(answer, row, "value");
    if (!answer_value(answer, row, "value"))
        return mem_strdup(derived_is_unsupported(answer, row) ? "not supported" : "not counted");
    AUTO_FREE char *scaled_unit = answer_text(answer, row, "scaled_unit");
    struct buffer text = {0};
    if (strcmp(unit, "nanoseconds") == 0)
        buffer_printf(&text, "%.2f ms", (double)value / MILLISECOND);
    else if (answer_value(answer, row, "scale"))
        buffer_printf(&text, "%.2f%s%s", (double)value * answer_real(answer, row, "scale"),
                      *scaled_unit ? " " : "", scaled_unit);
    else
        buffer_add_text(&text, units_count(value).text);
    if (with_share && partial_share(answer, row) > 0)
        buffer_printf(&text, " (%.0f%%)", partial_share(answer, row));
    return text.at;
}

static bool same_line(const struct answer *answer, const Pmcd__Row *a, const Pmcd__Row *b)
{
    static const char *const keys[] = {"time_ns", "cpu", "pid", "tid"};
    for (size_t i = 0; i < LENGTH(keys); i++)
        if (answer_integer(answer, a, keys[i]) != answer_integer(answer, b, keys[i]) ||
            !answer_value(answer, a, keys[i]) != !answer_value(answer, b, keys[i]))
            return false;
    return true;
}

/* Adds a cell for each event from the rows of one line, and returns the first row of the next. */
static size_t add_values(struct grid *grid, const struct answer *answer, size_t first,
                         const Pmcd__Filter *filter)
{
    const Pmcd__Recording *recording = answer->summary->recording;
    size_t next = first;
    for (size_t i = 0; i < (*filter->event ? 1 : recording->n_events); i++) {
        const Pmcd__Row *row = next < answer->rows.len ? answer->rows.at[next] : NULL;
        AUTO_FREE char *event = row && same_line(answer, answer->rows.at[first], row)
                                    ? answer_text(answer, row, "event")
                                    : NULL;
        bool is_there = event && (*filter->event || strcmp(event, recording->events[i]) == 0);
        grid_take(grid, is_there ? format_value(answer, row, true) : mem_strdup("-"));
        next += is_there;
    }
    return MAX(next, first + 1);
}

/* A line for each reading, thread, process or CPU, and a column for each event. */
static void fill_table(struct grid *grid, const struct answer *answer, int by,
                       const Pmcd__Filter *filter)
{
    static const char *const headings[] = {NULL,  ">PID >TID THREAD", ">PID PROCESS", ">CPU",
                                           "EXE", "SERVICE",          "UNIT",         "CONTAINER"};
    static const char *const columns[][4] = {
        {NULL},  {"pid", "tid", "name"}, {"pid", "name"}, {"cpu"}, {"name"}, {"name"}, {"name"},
        {"name"}};
    const Pmcd__Recording *recording = answer->summary->recording;
    bool has_time = answer->rows.len && answer_value(answer, answer->rows.at[0], "time_ns");
    if (has_time)
        grid_add_column(grid, "     TIME", true);
    for (size_t i = 0; i < (*filter->event ? 1 : recording->n_events); i++) {
        /* Wide from the start, so that later intervals line up with the first. */
        AUTO_FREE char *heading = mem_printf("%*s", has_time ? 14 : 0,
                                             *filter->event ? filter->event : recording->events[i]);
        grid_add_column(grid, heading, true);
    }
    if (by)
        grid_add_columns(grid, headings[by]);
    for (size_t at = 0; at < answer->rows.len;) {
        const Pmcd__Row *row = answer->rows.at[at];
        if (has_time)
            grid_add(grid, "%.3fs",
                     (double)(answer_integer(answer, row, "time_ns") - recording->started_ns) /
                         SECOND);
        at = add_values(grid, answer, at, filter);
        for (const char *const *column = columns[by]; *column; column++)
            grid_take(grid, answer_text(answer, row, *column));
    }
}

int counts_show_intervals(struct interval_printer *printer, struct source *source,
                          const struct options *options, Pmcd__Filter filter, struct error *error)
{
    int by = counts_parse_by(options, error);
    AUTO_ANSWER answer = {0};
    filter.since_ns = printer->latest_ns + 1;
    TRY(fetch(&answer, source, &filter, by, true, error));
    if (!answer.rows.len)
        return 0;
    AUTO_GRID grid = {.skips_headings = printer->latest_ns && !by};
    if (options->separator) {
        separated_print(&answer, options->separator, NULL, 0);
    } else {
        fill_table(&grid, &answer, by, &filter);
        grid_print(&grid, stdout);
    }
    fflush(stdout);
    printer->latest_ns = answer_integer(&answer, *vec_last(&answer.rows), "time_ns");
    return 0;
}

static int64_t elapsed_of(const Pmcd__Summary *summary, const Pmcd__Filter *filter)
{
    if (summary->counted_ns) /* an older daemon does not send it */
        return summary->counted_ns;
    const Pmcd__Recording *recording = summary->recording;
    int64_t end = recording->stopped_ns ?: clock_unix(),
            start = MAX(MAX(recording->started_ns, recording->expired_ns), filter->since_ns);
    return MAX(MIN(end, filter->until_ns ?: end) - start - summary->gap_ns, 0);
}

int counts_add_run(struct runs *runs, struct source *source, Pmcd__Filter *filter,
                   struct command_times times, struct error *error)
{
    AUTO_ANSWER totals = {0};
    TRY(fetch(&totals, source, filter, PMCD__COUNTS__BY__TOTAL, false, error));
    runs_add(runs, &totals, elapsed_of(totals.summary, filter), times);
    return 0;
}

static void print_totals(const struct answer *totals, const Pmcd__Filter *filter,
                         const struct runs *runs, int64_t elapsed_ns)
{
    const Pmcd__Summary *summary = totals->summary;
    summary_print_recording(summary->recording);
    if (runs->recordings.len > 1)
        print_line("Means of %zu runs, from recording %u on, with ± their standard error",
                   runs->recordings.len, runs->recordings.at[0]);
    if (summary->counted_ns && (filter->since_ns || filter->until_ns))
        print_line("The readings in that time cover %s", units_duration(elapsed_ns).text);
    if (summary->threads)
        print_line("Counted in %s thread%s of %s process%s",
                   units_count((int64_t)summary->threads).text, summary->threads == 1 ? "" : "s",
                   units_count((int64_t)summary->processes).text,
                   summary->processes == 1 ? "" : "es");
    summary_print_notices(summary);
    putchar('\n');
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, ">COUNT EVENT ");
    vec_each(row, &totals->rows) {
        struct derived derived = derived_for(totals, *row, elapsed_ns);
        AUTO_BUFFER note = {0};
        if (derived.words)
            buffer_printf(&note, "%.*f%s", derived.key ? 2 : 0, derived.value, derived.words);
        if (!isnan(runs_spread(runs, totals, *row)))
            buffer_printf(&note, "%s± %.2f%%", note.len ? "; " : "",
                          runs_spread(runs, totals, *row));
        if (partial_share(totals, *row) > 0)
            buffer_printf(&note, "%sscaled: it had a counter %.1f%% of the time",
                          note.len ? "; " : "", partial_share(totals, *row));
        if (!answer_value(totals, *row, "value") && !derived_is_unsupported(totals, *row))
            buffer_add_text(
                &note,
                answer_integer(totals, *row, "enabled_ns")
                    ? "it never got a counter; count fewer events at once, or split its group"
                : *summary->hint ? summary->hint
                                 : "the target did not run");
        grid_take(&grid, format_value(totals, *row, false));
        grid_take(&grid, answer_text(totals, *row, "event"));
        grid_add(&grid, "%s", buffer_text(&note));
    }
    grid_print(&grid, stdout);
    metric_results metrics = {0};
    metrics_compute(totals, &metrics);
    metrics_print(&metrics);
    vec_free(&metrics);
    runs_print_times(runs);
}

static void add_totals(struct json_stream *stream, const struct answer *totals,
                       const struct runs *runs, int64_t elapsed_ns)
{
    const Pmcd__Summary *summary = totals->summary;
    json_object *object = json_object_new_object(), *figures = json_object_new_object(),
                *after = json_object_new_object();
    json_put_integer(object, "recording", summary->recording->id);
    json_put_integer(object, "elapsed_ns", elapsed_ns);
    json_put_gaps(object, totals->summary);
    json_object_object_add(object, "threads",
                           summary->threads ? json_object_new_uint64(summary->threads) : NULL);
    json_object_object_add(object, "processes",
                           summary->threads ? json_object_new_uint64(summary->processes) : NULL);
    json_object_object_add(
        object, "notices",
        json_of_texts(summary->recording->notices, summary->recording->n_notices));
    json_stream_add_members(stream, object);
    json_stream_add_table(stream, "totals", totals);
    vec_each(row, &totals->rows) {
        struct derived derived = derived_for(totals, *row, elapsed_ns);
        if (derived.key)
            json_object_object_add(figures, derived.key, json_object_new_double(derived.value));
    }
    json_object_object_add(after, "derived", figures);
    metric_results metrics = {0};
    metrics_compute(totals, &metrics);
    json_object_object_add(after, "metrics", metrics_json(&metrics));
    vec_free(&metrics);
    runs_put_json(runs, after);
    json_stream_add_members(stream, after);
}

static int stream_table(struct json_stream *stream, const char *key, struct source *source,
                        Pmcd__Counts request, struct error *error)
{
    AUTO_ANSWER answer = {0};
    return json_stream_fetch_table(stream, key, NULL, &answer, source,
                                   WIRE_REQUEST(COUNTS, counts, &request), error);
}

static int add_tables(struct json_stream *stream, struct source *source,
                      const struct answer *totals, Pmcd__Filter *filter, int by, bool has_intervals,
                      struct error *error)
{
    if (has_intervals)
        TRY(stream_table(stream, "intervals", source, request_for(filter, by, true), error));
    if (by)
        TRY(stream_table(stream, "rows", source, request_for(filter, by, false), error));
    else
        json_stream_add_table(stream, "rows", totals);
    return json_stream_finish(stream, error);
}

static void explain_unattributed(const struct answer *rows)
{
    vec_each(row, &rows->rows) {
        if (answer_has_column(rows, "pid") && !answer_value(rows, *row, "pid")) {
            log_line("[unattributed] is in the total, but could not be put on one task; 'pmcctl "
                     "stat --by' "
                     "keeps it to the first moments of threads that outlive the recording");
            return;
        }
    }
}

int counts_show(struct source *source, const struct options *options, Pmcd__Filter *filter,
                const struct runs *runs, struct error *error)
{
    int by = counts_parse_by(options, error);
    TRY(by);
    AUTO_ANSWER totals = {0};
    AUTO_ANSWER rows = {0};
    TRY(fetch(&totals, source, filter, PMCD__COUNTS__BY__TOTAL, false, error));
    runs_average(runs, &totals);
    int64_t elapsed_ns = runs->recordings.len > 1 ? llround(runs->elapsed_ns.mean)
                                                  : elapsed_of(totals.summary, filter);
    if (options->json) {
        AUTO_JSON_STREAM(stream);
        TRY(json_stream_open(&stream, error));
        add_totals(&stream, &totals, runs, elapsed_ns);
        return add_tables(&stream, source, &totals, filter, by, options->start.interval_ns, error);
    }
    if (by)
        TRY(fetch(&rows, source, filter, by, false, error));
    if (options->separator) {
        separated_print(by ? &rows : &totals, options->separator, by ? NULL : runs, elapsed_ns);
        return 0;
    }
    print_totals(&totals, filter, runs, elapsed_ns);
    if (rows.rows.len) {
        AUTO_GRID grid = {0};
        fill_table(&grid, &rows, by, filter);
        putchar('\n');
        grid_print(&grid, stdout);
    }
    fflush(stdout);
    explain_unattributed(&rows);
    return 0;
}
