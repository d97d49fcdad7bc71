#include <math.h>

#include "base/log.h"
#include "base/name.h"
#include "base/text.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/export.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"
#include "query/matching.h"

enum { FILE_WIDTH = 24 };
static const double least_share_to_fail = 0.01;

static double growth_of(double before, double after)
{
    return before ? 100 * (after - before) / before : after ? INFINITY : 0;
}

/* A weight of the base, as it would be over a window as long as the other. */
static double scaled(const struct answer *answer, int64_t weight)
{
    return (double)weight * matching_scale(answer->summary, answer->base_summary);
}

static double total_growth(const struct answer *answer)
{
    return growth_of(scaled(answer, (int64_t)answer->base_summary->total),
                     (double)answer->summary->total);
}

/* Three standard errors, in percent. */
static double total_noise(const struct answer *answer)
{
    return 300 *
           sqrt(1 / (double)answer->summary->samples + 1 / (double)answer->base_summary->samples);
}

static double row_growth(const struct answer *answer, const Pmcd__Row *row)
{
    return growth_of(scaled(answer, answer_integer(answer, row, "base_self")),
                     (double)answer_integer(answer, row, "self"));
}

static void print_side(const char *which, const Pmcd__Summary *summary)
{
    const Pmcd__Recording *recording = summary->recording;
    AUTO_FREE char *what = recording->id ? mem_printf("recording %lld", (long long)recording->id)
                                         : mem_strdup(recording->target);
    print_line("%s %s%s%s, %s", which, what, *recording->name ? " " : "", recording->name,
               summary_span(summary).text);
    AUTO_FREE char *totals = describe_totals(summary);
    print_line("        %s", totals);
}

static bool have_same_notices(const Pmcd__Summary *a, const Pmcd__Summary *b)
{
    bool are_same = a->gap_ns == b->gap_ns &&
                    a->recording->expired_ns == b->recording->expired_ns &&
                    a->recording->n_notices == b->recording->n_notices;
    for (size_t i = 0; are_same && i < a->recording->n_notices; i++)
        are_same = strcmp(a->recording->notices[i], b->recording->notices[i]) == 0;
    return are_same;
}

/* A row of a module or of a line is named after its file already. */
static char *name_of(const struct answer *answer, const Pmcd__Row *row, size_t file_width)
{
    AUTO_FREE char *name = answer_text(answer, row, "name"),
                   *module = answer_text(answer, row, "module");
    return text_starts(name, module) ? TAKE(name) : answer_name_with_file(answer, row, file_width);
}

static void add_row(struct grid *grid, const struct answer *answer, const Pmcd__Row *row)
{
    int64_t before = answer_integer(answer, row, "base_self"),
            after = answer_integer(answer, row, "self");
    int64_t gain = llround((double)after - scaled(answer, before));
    grid_add_share(grid, before, answer->base_summary->total);
    grid_add_share(grid, after, answer->summary->total);
    grid_add(grid, "%s%+.1f", answer_integer(answer, row, "significant") ? "" : "~",
             100 * answer_real(answer, row, "share_change"));
    grid_add(grid, "%s%s", gain < 0 ? "-" : "+",
             describe_weight(answer->summary, llabs(gain)).text);
    grid_add(grid, !before ? "new" : !after ? "gone" : "%+.0f%%", row_growth(answer, row));
    grid_take(grid, name_of(answer, row, grid->width ? FILE_WIDTH : SIZE_MAX));
}

static void print_diff(const struct answer *answer, size_t shown, size_t width)
{
    print_side("Before:", answer->base_summary);
    if (!have_same_notices(answer->base_summary, answer->summary))
        summary_print_notices(answer->base_summary);
    print_side("After: ", answer->summary);
    summary_print_notices(answer->summary);
    if (!answer->base_summary->samples || !answer->summary->samples)
        return;
    printf("Total:  %s%+.1f%%", fabs(total_growth(answer)) > total_noise(answer) ? "" : "~",
           total_growth(answer));
    double scale = matching_scale(answer->summary, answer->base_summary);
    if (fabs(scale - 1) >= 0.005)
        printf(", with the weights before scaled by %.3g to an equal time", scale);
    puts("\n");
    AUTO_GRID grid = {.width = width};
    grid_add_columns(&grid, ">BEFORE >AFTER >SHARE >WEIGHT >GROWTH NAME");
    size_t flagged = 0;
    for (size_t i = 0; i < answer->rows.len; i++) {
        flagged += answer_integer(answer, answer->rows.at[i], "significant");
        if (i < shown)
            add_row(&grid, answer, answer->rows.at[i]);
    }
    grid_print(&grid, stdout);
    summary_print_more(answer->rows.len, shown);
    puts(flagged ? "~ marks a change of share that is within sampling noise."
                 : "Every change of share is within sampling noise (~).");
    if (!answer->summary->n_languages == !answer->base_summary->n_languages)
        summary_print_frames(answer->summary);
    else if (text_equal(answer->summary->frames, "native"))
        puts("(only one side has application frames, so native ones are compared)");
}

/* Returns whether anything grew by more than `percent`, and tells what. */
static bool check_growth(const struct answer *answer, double percent)
{
    bool has_failed = total_growth(answer) > MAX(percent, total_noise(answer));
    if (has_failed)
        log_line("the total grew by %.1f%%, more than %g%%", total_growth(answer), percent);
    else if (total_noise(answer) > percent)
        log_line("with so few samples, growth of the total under %.1f%% passes as noise; record "
                 "for longer, or raise -F",
                 total_noise(answer));
    vec_each(row, &answer->rows) {
        if (!answer_integer(answer, *row, "significant") ||
            answer_real(answer, *row, "share_change") < 0 || row_growth(answer, *row) <= percent ||
            (double)answer_integer(answer, *row, "self") <
                least_share_to_fail * (double)answer->summary->total)
            continue;
        AUTO_FREE char *name = name_of(answer, *row, FILE_WIDTH),
                       *shorter = name_shorten(name, 200);
        log_line(isinf(row_growth(answer, *row)) ? "%s is new"
                                                 : "%s grew by %.1f%%, more than %g%%",
                 shorter, row_growth(answer, *row), percent);
        has_failed = true;
    }
    return has_failed;
}

static int choose_sides(const struct options *options, Pmcd__Filter *base, Pmcd__Filter *filter,
                        struct error *error)
{
    bool has_window = options->base_since_ns || options->base_until_ns;
    if (!options->operand_count && !has_window)
        return fail_usage(error, "name a recording to compare with, or give the earlier window "
                                 "with --base-since and --base-until");
    *base = *filter = options->filter;
    if (options->operand_count == 2 || !has_window)
        filter->recording = options->operand_count == 2 ? options->operands[1] : "";
    if (!has_window)
        return 0;
    base->since_ns = options->base_since_ns;
    base->until_ns = options->base_until_ns;
    if (base->until_ns && base->since_ns > base->until_ns)
        return fail_usage(error, "--base-since is later than --base-until" CURE
                                 "swap them (a duration means that long ago)");
    /* Within one recording, a window that is left open ends where the other begins. */
    if (options->operand_count < 2) {
        base->until_ns = base->until_ns ?: filter->since_ns > base->since_ns ? filter->since_ns : 0;
        filter->since_ns = filter->since_ns
                               ?: !filter->until_ns || filter->until_ns > base->until_ns
                                  ? base->until_ns
                                  : 0;
        if (!base->until_ns && !filter->until_ns)
            return fail_usage(error,
                              "say where the first window ends, with --base-until or --since");
    }
    return 0;
}

static int draw(const struct options *options, Pmcd__Filter *base, Pmcd__Filter *filter,
                struct error *error)
{
    TRY(options_choose("--format", options->format ?: "svg", "svg", error));
    if (options->json || options->fail_above >= 0 || options->by)
        return fail_usage(error, "a flame graph does not go with --json, --by or --fail-above" CURE
                                 "run diff twice");
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = filter;
    request.base_filter = base;
    request.format = "svg";
    return export_to_output(options, &request, error);
}

static void note_losses(const Pmcd__Summary *side, const char *name)
{
    double lost = 100 * (double)side->lost / (double)MAX(side->samples + side->lost, 1);
    if (lost >= 1)
        log_line("%.0f%% of the samples %s were lost, so that side's weights are too low and the "
                 "growth is wrong; record it again",
                 lost, name);
}

int command_diff(struct options *options, struct error *error)
{
    Pmcd__Filter base, filter;
    TRY(choose_sides(options, &base, &filter, error));
    if (options->format || options->output)
        return draw(options, &base, &filter, error);
    int by = options_choose("--by", options->by ?: "function", REPORT_BY, error);
    TRY(by);
    Pmcd__Diff request = PMCD__DIFF__INIT;
    request.filter = &filter;
    request.base_filter = &base;
    request.by = by;
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    if (options->clickhouse.url && options->operand_count == 1 && !*filter.recording)
        return fail_usage(error, "a fleet has no latest recording" CURE
                                 "name two, or give the earlier window with --base-until");
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(DIFF, diff, &request), error));
    if (options->operand_count == 1 && !*filter.recording &&
        answer.summary->recording->id == answer.base_summary->recording->id)
        return fail_usage(error,
                          "recording %lld is your latest" CURE
                          "name two recordings, or give the earlier window with --base-until",
                          (long long)answer.summary->recording->id);

    size_t all = answer.rows.len, limit = options_row_limit(options);
    if (options->json) {
        json_object *object = json_of_summary(answer.summary);
        json_object_object_add(object, "base", json_of_summary(answer.base_summary));
        json_object_object_add(object, "base_scale", json_object_new_double(scaled(&answer, 1)));
        answer.rows.len = MIN(limit ?: all, all);
        json_print_with_rows(object, &answer);
        answer.rows.len = all;
    } else {
        print_diff(&answer, limit ?: all, options->wide ? 0 : screen_width(0));
    }
    summary_note_other_events(answer.summary, &filter);
    const Pmcd__Summary *empty = !answer.base_summary->samples ? answer.base_summary
                                 : !answer.summary->samples    ? answer.summary
                                                               : NULL;
    summary_advise(empty ?: answer.summary);
    note_losses(answer.base_summary, "before");
    note_losses(answer.summary, "after");
    /* A job must not pass for want of anything to compare. */
    if (empty && options->fail_above >= 0)
        return fail(error, ENOENT,
                    "one side has no samples, so --fail-above cannot judge" CURE
                    "check the recordings and filters");
    return options->fail_above >= 0 && check_growth(&answer, options->fail_above) ? EXIT_FAILURE
                                                                                  : 0;
}
