#include <math.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/diff/counts.h"
#include "pmcctl/commands/diff/gate.h"
#include "pmcctl/commands/diff/show.h"
#include "pmcctl/commands/export.h"
#include "pmcctl/print/summary.h"

enum form { FORM_SVG, FORM_MARKDOWN, FORM_TABLE };
enum { MOST_BLAMED = 5 };
static const double least_share_to_blame = 0.01;

static int choose_form(const struct options *options, struct error *error)
{
    int form = options->format ? options_choose("--format", options->format, "svg|markdown", error)
                               : FORM_TABLE;
    TRY(form);
    if (form == FORM_SVG &&
        (options->json || options->fail_above >= 0 || options->by || options->tree))
        return fail_usage(error,
                          "a flame graph does not go with --json, --by, --tree or --fail-above" CURE
                          "run diff twice");
    if (form == FORM_MARKDOWN && options->json)
        return fail_usage(error, "give --json or --format markdown, not both");
    if (options->tree ? options->by != NULL : options->min_percent >= 0)
        return fail_usage(error, "--min goes with --tree, and --by does not");
    return form;
}

static int draw(struct comparison *comparison, struct error *error)
{
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &comparison->sides.filter;
    request.base_filter = &comparison->sides.base;
    request.format = "svg";
    return export_to_output(&comparison->sides.source, comparison->options, &request, error);
}

static int compare_rows(struct comparison *comparison, struct grouping grouping,
                        struct error *error)
{
    const struct options *options = comparison->options;
    struct answer *answer = &comparison->answer;
    Pmcd__Diff request = PMCD__DIFF__INIT;
    request.filter = &comparison->sides.filter;
    request.base_filter = &comparison->sides.base;
    request.by_waiter = options_by_waiter(options);
    GROUPING_LEND(request, grouping);
    TRY(answer_fetch(answer, &comparison->sides.source, WIRE_REQUEST(DIFF, diff, &request), error));
    comparison->base = answer->base_summary;
    comparison->summary = answer->summary;

    struct grid *grid = &comparison->grid;
    grid->width = options->wide ? 0 : screen_width(0);
    grid_add_columns(grid, ">BEFORE >AFTER >SHARE >WEIGHT >GROWTH NAME");
    comparison->rows = MIN(answer->rows.len, options_row_limit(options) ?: SIZE_MAX);
    for (size_t i = 0; i < comparison->rows && !options->json; i++) {
        const Pmcd__Row *row = answer->rows.at[i];
        int64_t before = answer_integer(answer, row, "base_self"),
                after = answer_integer(answer, row, "self");
        grid_add_share(grid, before, comparison->base->total);
        grid_add_share(grid, after, comparison->summary->total);
        grid_add(grid, "%s%+.1f", answer_integer(answer, row, "significant") ? "" : "~",
                 100 * answer_real(answer, row, "share_change"));
        comparison_add_change(comparison, grid, before, after);
        grid_take(grid,
                  comparison_name(answer, row, grid->width ? COMPARISON_FILE_WIDTH : SIZE_MAX));
    }
    return 0;
}

static double gain_of(const struct comparison *comparison, const Pmcd__Row *row)
{
    const struct answer *tree = &comparison->tree;
    return (double)answer_integer(tree, row, "total") -
           comparison_scaled(comparison, answer_integer(tree, row, "base_total"));
}

static int compare_gains(const void *a, const void *b, void *comparison)
{
    return COMPARE(gain_of(comparison, *(const Pmcd__Row *const *)b),
                   gain_of(comparison, *(const Pmcd__Row *const *)a));
}

/* The heaviest first. */
static void list_blamed(struct comparison *comparison)
{
    const struct answer *tree = &comparison->tree;
    VEC(const Pmcd__Row *) rows = {0};
    vec_each(row, &tree->rows)
        if (answer_integer(tree, *row, "blamed"))
            vec_add(&rows, *row);
    if (rows.len)
        qsort_r(rows.at, rows.len, sizeof(const Pmcd__Row *), compare_gains, comparison);
    for (size_t i = 0; i < MIN(rows.len, MOST_BLAMED); i++) {
        AUTO_FREE char *name = comparison_name(tree, rows.at[i], COMPARISON_FILE_WIDTH),
                       *callee = answer_text(tree, rows.at[i], "grown_callee");
        findings_add(
            &comparison->blamed, name, *callee ? callee : NULL, "grew by %s%s",
            describe_weight(comparison->summary, llround(gain_of(comparison, rows.at[i]))).text,
            *callee ? ", in its calls to" : "");
    }
    vec_free(&rows);
}

static int fetch_tree(struct comparison *comparison, Pmcd__Tree *request, struct error *error)
{
    struct answer *tree = &comparison->tree;
    TRY(answer_fetch(tree, &comparison->sides.source, WIRE_REQUEST(TREE, tree, request), error));
    comparison->base = tree->base_summary;
    comparison->summary = tree->summary;
    return 0;
}

static int compare_trees(struct comparison *comparison, struct error *error)
{
    Pmcd__Tree request = tree_request(comparison->options);
    request.filter = &comparison->sides.filter;
    request.base_filter = &comparison->sides.base;
    request.judges = true;
    struct answer *tree = &comparison->tree;
    /* Who is to blame must not depend on how much is shown. */
    Pmcd__Tree whole = request;
    whole.limit = 0;
    whole.least_share = MIN(request.least_share, least_share_to_blame);
    TRY(fetch_tree(comparison, &whole, error));
    list_blamed(comparison);
    if (!request.limit && request.least_share == whole.least_share)
        return 0;
    answer_release(tree);
    *tree = (struct answer){0};
    return fetch_tree(comparison, &request, error);
}

static void note_losses(struct comparison *comparison, const Pmcd__Summary *side, const char *name)
{
    double lost = 100 * (double)side->lost / (double)MAX(side->samples + side->lost, 1);
    if (lost >= 1)
        findings_add(
            &comparison->warnings, NULL, NULL,
            "%.0f%% of the samples %s were lost, so that side's weights are too low and the "
            "growth is wrong; record it again",
            lost, name);
}

static int compare_samples(struct comparison *comparison, struct grouping grouping, enum form form,
                           struct error *error)
{
    const struct options *options = comparison->options;
    bool is_gate = options->fail_above >= 0;
    if (!options->tree || is_gate || form == FORM_MARKDOWN)
        TRY(compare_rows(comparison, grouping, error));
    if (options->tree)
        TRY(compare_trees(comparison, error));
    note_losses(comparison, comparison->base, "before");
    note_losses(comparison, comparison->summary, "after");
    return is_gate ? gate_check_samples(comparison, error) : 0;
}

static void log_findings(const finding_list *findings)
{
    fflush(stdout);
    vec_each(finding, findings) {
        AUTO_FREE char *text = finding_text(finding);
        log_line("%s", text);
    }
}

int command_diff(struct options *options, struct error *error)
{
    int form = choose_form(options, error);
    TRY(form);
    struct grouping grouping;
    TRY(options_grouping(options, &grouping, error));
    CLEANUP(comparison_release) struct comparison comparison = {options};
    if (sides_open(&comparison.sides, options, error) < 0)
        return sides_explain_absence(options, error);
    if (form == FORM_SVG)
        return draw(&comparison, error);
    int has_counts = sides_check(&comparison.sides, options, error);
    if (has_counts < 0)
        return sides_explain_absence(options, error);
    TRY(has_counts ? counts_compare(&comparison, error)
                   : compare_samples(&comparison, grouping, form, error));
    if (options->fail_above >= 0)
        gate_check_ends(&comparison);

    if (form == FORM_MARKDOWN)
        TRY(show_markdown(&comparison, error));
    else if (options->json)
        show_json(&comparison);
    else
        show_text(&comparison);
    if (!has_counts) {
        if (options->fail_above < 0)
            summary_note_other_events(comparison.summary, &comparison.sides.filter);
        summary_advise(comparison.base->samples ? comparison.summary : comparison.base);
    }
    log_findings(&comparison.warnings);
    log_findings(&comparison.failures);
    return comparison.failures.len ? EXIT_FAILURE : 0;
}
