#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/counts.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"
#include "pmcctl/print/table.h"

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
    struct grouping by;
    TRY(options_grouping(options, &by, error));
    bool has_time = grouping_has(&by, PMCD__REPORT__BY__TIME);
    if (has_time ? options->ratios : options->step_ns != 0)
        return fail_usage(error, "--step goes with --by time, and --ratios does not");
    Pmcd__Filter filter = options->filter;
    Pmcd__Report request = PMCD__REPORT__INIT;
    request.filter = &filter;
    GROUPING_LEND(request, by);
    request.step_ns = options->step_ns;
    request.by_waiter = options_by_waiter(options);
    request.limit = has_time && options->limit < 0 ? 0 : options_row_limit(options);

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
    bool is_plain =
        !options->json && !*filter.event && grouping_is(&by, PMCD__REPORT__BY__FUNCTION);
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
            table_print(&first, &by, options);
        summary_advise(first.summary);
    }

    if (grouping_is(&by, PMCD__REPORT__BY__SYSCALL))
        return 0;
    /* Different events are never added together: each gets a table of its own. */
    for (size_t i = !has_ratios;
         !options->json && !*options->filter.event && i < recording->n_events; i++) {
        if (has_ratios && strcmp(recording->events[i], SCHEMA_OFF_CPU) != 0)
            continue;
        AUTO_ANSWER next = {0};
        filter.event = recording->events[i];
        int result = answer_fetch(&next, &source, whole, error);
        if (result == -ENOENT && filter.focus.len) /* which has no samples of this event */
            continue;
        TRY(result);
        putchar('\n');
        table_print(&next, &by, options);
    }
    return 0;
}
