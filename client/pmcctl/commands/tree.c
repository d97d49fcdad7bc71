/* 'pmcctl report' with --tree or --callers. */
#include "base/text.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/branches.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

enum { USUAL_WIDTH = 80, TIME_WIDTH = 7 };

static void print_tree(const struct answer *answer, size_t width, bool is_of_callers)
{
    const char *weight = text_equal(answer->summary->unit, "nanoseconds") ? "TIME"
                         : text_equal(answer->summary->unit, "bytes")     ? "BYTES"
                                                                          : "COUNT";
    int figures =
        MAX(TIME_WIDTH,
            (int)strlen(describe_weight(answer->summary, (int64_t)answer->summary->total).text));
    printf(is_of_callers ? "\n%*s   TOTAL  FUNCTION, AND BELOW IT ITS CALLERS\n"
                         : "\n%*s   TOTAL    SELF  FUNCTION, AND BELOW IT WHAT IT CALLS\n",
           figures, weight);
    AUTO_BRANCHES branches = {0};
    branches_draw(answer, &branches);
    double whole = (double)MAX(answer->summary->total, 1) / 100;
    for (size_t i = 1; i < answer->rows.len; i++) {
        int64_t self = answer_integer(answer, answer->rows.at[i], "self");
        int64_t total = answer_integer(answer, answer->rows.at[i], "total");
        size_t used = printf("%*s  %5.1f%%  ", figures,
                             describe_weight(answer->summary, total).text, (double)total / whole);
        if (!is_of_callers)
            used += printf(self ? "%5.1f%%  " : "        ", (double)self / whole);
        AUTO_FREE char *label = branches_label(answer, &branches, i, width - MIN(width, used));
        puts(label);
    }
}

Pmcd__Tree tree_request(const struct options *options)
{
    double percent = options->min_percent >= 0              ? options->min_percent
                     : options->json || options->limit >= 0 ? 0
                                                            : 1;
    Pmcd__Tree request = PMCD__TREE__INIT;
    request.fold = !options->json;
    request.least_share = percent / 100;
    request.limit =
        options->limit > 0 ? MIN(options->limit + 1, UINT32_MAX) : 0; /* the root is not shown */
    return request;
}

int report_tree(struct options *options, struct error *error)
{
    if (options->by || (options->tree && options->callers) || text_equal(options->callers, ""))
        return fail_usage(error, "give one of --by WHAT, --tree and --callers FUNCTION");
    Pmcd__Tree request = tree_request(options);
    request.filter = &options->filter;
    request.callers = wire_bytes(options->callers);
    request.by_thread = !options->filter.focus.len;
    double percent = 100 * request.least_share;

    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    const Pmcd__Request *whole = WIRE_REQUEST(TREE, tree, &request);
    if (options->json) {
        TRY(json_stream_request(json_head_of_summary, &answer, &source, whole, error));
    } else {
        TRY(answer_fetch(&answer, &source, whole, error));
        summary_print(answer.summary);
        if (answer.rows.len > 1)
            print_tree(&answer, options->wide ? SIZE_MAX / 2 : screen_width(USUAL_WIDTH),
                       options->callers);
        summary_print_more(answer.summary->rows, answer.rows.len);
        if (answer.summary->rows <= answer.rows.len && percent && answer.summary->samples)
            printf("(branches under %.3g%%%s are left out; --min 0 shows all)\n", percent,
                   options->callers ? " of its total" : "");
        summary_print_frames(answer.summary);
    }
    summary_note_other_events(answer.summary, &options->filter);
    summary_advise(answer.summary);
    return 0;
}
