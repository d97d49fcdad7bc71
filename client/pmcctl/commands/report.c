#include <ctype.h>

#include "base/name.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/counts.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

enum { BESIDE_MODULE = 60, NARROWEST_MODULE = 10, WIDEST_PATH = 40 };

static void print_report(const struct answer *answer, Pmcd__Report__By by, const char *by_name,
                         bool is_wide)
{
    const Pmcd__Summary *summary = answer->summary;
    bool has_line = by == PMCD__REPORT__BY__LINE,
         has_module = has_line || by == PMCD__REPORT__BY__FUNCTION,
         has_total = has_module || by == PMCD__REPORT__BY__MODULE;
    bool has_tid = by == PMCD__REPORT__BY__THREAD,
         has_pid = has_tid || by == PMCD__REPORT__BY__PROCESS;
    bool has_host = has_pid && !summary->recording->id;
    AUTO_FREE char *headings =
        mem_printf("%s >SAMPLES%s%s%s%s %s", has_total ? ">SELF >TOTAL" : ">SHARE",
                   has_pid ? " >PID" : "", has_tid ? " >TID" : "", has_host ? " HOST" : "",
                   has_module ? " MODULE" : "", has_line ? "LINE FUNCTION" : by_name);
    for (char *letter = headings; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    AUTO_GRID grid = {.width = is_wide ? 0 : screen_width(0)};
    grid_add_columns(&grid, headings);
    size_t module_width =
        grid.width ? MAX(grid.width, BESIDE_MODULE + NARROWEST_MODULE) - BESIDE_MODULE : SIZE_MAX;
    vec_each(row, &answer->rows) {
        grid_add_share(&grid, answer_integer(answer, *row, "self"), summary->total);
        if (has_total)
            grid_add_share(&grid, answer_integer(answer, *row, "total"), summary->total);
        grid_add(&grid, "%s", units_count(answer_integer(answer, *row, "samples")).text);
        if (has_pid)
            grid_take(&grid, answer_text(answer, *row, "pid"));
        if (has_tid)
            grid_take(&grid, answer_text(answer, *row, "tid"));
        if (has_host)
            grid_take(&grid, answer_text(answer, *row, "host"));
        AUTO_FREE char *module = answer_text(answer, *row, "module");
        bool is_path = answer_value(answer, *row, "language");
        /* Even in a pipe: a cell that is wider than its column would put the next out of line. */
        size_t path_width = is_wide ? SIZE_MAX : MIN(module_width, WIDEST_PATH);
        if (has_module)
            grid_take(&grid, is_path ? name_shorten_path(module, path_width)
                                     : name_shorten(module, module_width));
        AUTO_FREE char *name = answer_text(answer, *row, "name");
        if (has_line)
            grid_add(&grid, "%s", answer_value(answer, *row, "line") ? text_basename(name) : "?");
        grid_take(&grid, answer_text(answer, *row, has_line ? "function" : "name"));
    }
    summary_print(summary);
    if (!answer->rows.len)
        return;
    putchar('\n');
    grid_print(&grid, stdout);
    summary_print_more(summary->rows, answer->rows.len);
    summary_print_frames(summary);
    if (has_total && strcmp(summary->event, SCHEMA_OFF_CPU) == 0)
        puts("(TOTAL is the time spent waiting in a function; --event off-cpu --tree shows why)");
}

/* Counts are shown in another way. */
static json_object *head_unless_counts(const struct answer *answer)
{
    return answer->summary && strcmp(answer->summary->recording->kind, "stat") == 0
               ? NULL
               : json_head_of_summary(answer);
}

int command_report(struct options *options, struct error *error)
{
    if (options->ratios && (options->tree || options->callers || *options->filter.event))
        return fail_usage(error, "--ratios is a table of all events" CURE
                                 "leave out --tree, --callers and --event");
    if (options->tree || options->callers)
        return report_tree(options, error);
    if (options->min_percent >= 0)
        return fail_usage(error,
                          "--min is for --tree and --callers" CURE "shorten a table with --limit");
    const char *by_name = options->by ?: "function";
    int by = options_choose("--by", by_name, REPORT_BY, error);
    TRY(by);
    Pmcd__Filter filter = options->filter;
    Pmcd__Report request = PMCD__REPORT__INIT;
    request.filter = &filter;
    request.by = by;
    request.limit = options_row_limit(options);

    AUTO_SOURCE source = {0};
    AUTO_ANSWER first = {0};
    TRY(source_open(&source, options, error));
    const Pmcd__Request *whole = WIRE_REQUEST(REPORT, report, &request);
    TRY(options->json && !options->ratios
            ? json_stream_request(head_unless_counts, &first, &source, whole, error)
            : answer_fetch(&first, &source, whole, error));
    AUTO_FREE char *id = mem_printf("%lld", (long long)first.summary->recording->id);
    filter.recording = options->clickhouse.url ? filter.recording : id;
    const Pmcd__Recording *recording = first.summary->recording;
    bool is_plain = !options->json && !*filter.event && by == PMCD__REPORT__BY__FUNCTION;
    if (options->ratios)
        return report_ratios(&source, options, request, recording, error);
    if (strcmp(recording->kind, "stat") == 0)
        return counts_show(&source, options, &filter, &(struct runs){0}, error);
    bool has_ratios = is_plain && report_has_ratios(recording);
    if (has_ratios) {
        TRY(report_ratios(&source, options, request, recording, error));
    } else {
        if (options->json)
            summary_note_other_events(first.summary, &filter);
        else
            print_report(&first, by, by_name, options->wide);
        summary_advise(first.summary);
    }

    /* Different events are never added together: each gets a table of its own. */
    for (size_t i = !has_ratios;
         !options->json && !*options->filter.event && i < recording->n_events; i++) {
        if (has_ratios && strcmp(recording->events[i], SCHEMA_OFF_CPU) != 0)
            continue;
        AUTO_ANSWER next = {0};
        filter.event = recording->events[i];
        TRY(answer_fetch(&next, &source, whole, error));
        putchar('\n');
        print_report(&next, by, by_name, options->wide);
    }
    return 0;
}
