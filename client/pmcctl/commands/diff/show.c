#include "pmcctl/commands/diff/show.h"

#include <math.h>

#include "base/text.h"
#include "pmcctl/commands/diff/counts.h"
#include "pmcctl/print/branches.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/markdown.h"
#include "pmcctl/print/summary.h"

enum { USUAL_WIDTH = 100, TREE_FIGURES = 36 /* columns */ };

static bool has_counts(const struct comparison *comparison)
{
    return comparison->base_counts.summary;
}

/* Without samples there is no share to compare, but a side that never waited has a total of 0. */
static bool has_table(const struct comparison *comparison)
{
    return has_counts(comparison) ||
           (comparison_is_of_waits(comparison)
                ? comparison->base->samples || comparison->summary->samples
                : comparison->base->samples && comparison->summary->samples);
}

static char *describe_side(const struct comparison *comparison, bool is_second)
{
    const Pmcd__Summary *summary = is_second ? comparison->summary : comparison->base;
    const Pmcd__Recording *recording = summary->recording;
    const char *file = comparison->sides.files[is_second];
    struct buffer text = {0};
    if (recording->id)
        buffer_printf(&text, "%s%srecording %lld", file ?: "", file ? ", " : "",
                      (long long)recording->id);
    else
        buffer_add_text(&text, recording->target);
    buffer_printf(&text, "%s%s, %s", *recording->name ? " " : "", recording->name,
                  summary_span(summary).text);
    if (recording->exit_code)
        buffer_printf(&text, ", exit status %d", recording->exit_code);
    AUTO_FREE char *raw = text.at;
    return text_clean(raw);
}

static void print_side(const struct comparison *comparison, bool is_second)
{
    AUTO_FREE char *side = describe_side(comparison, is_second);
    print_line("%s %s", is_second ? "After: " : "Before:", side);
    if (has_counts(comparison))
        return;
    AUTO_FREE char *totals = describe_totals(is_second ? comparison->summary : comparison->base);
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

static void print_total(FILE *stream, const struct comparison *comparison)
{
    double growth = comparison_total_growth(comparison), scale = comparison_scaled(comparison, 1);
    fprintf(stream, isinf(growth) ? "new" : "%s%+.1f%%",
            fabs(growth) > comparison_total_noise(comparison) ? "" : "~", growth);
    if (fabs(scale - 1) >= 0.005)
        fprintf(stream, ", with the weights before scaled by %.3g to an equal time", scale);
    fputs("\n", stream);
}

static void print_tree(const struct comparison *comparison)
{
    const struct answer *tree = &comparison->tree;
    size_t width = comparison->options->wide ? SIZE_MAX / 2 : screen_width(USUAL_WIDTH);
    AUTO_BRANCHES branches = {0};
    branches_draw(tree, &branches);
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, ">BEFORE >AFTER >WEIGHT >GROWTH > FUNCTION");
    for (size_t i = 1; i < tree->rows.len; i++) {
        const Pmcd__Row *row = tree->rows.at[i];
        int64_t before = answer_integer(tree, row, "base_total"),
                after = answer_integer(tree, row, "total");
        grid_add_share(&grid, before, comparison->base->total);
        grid_add_share(&grid, after, comparison->summary->total);
        comparison_add_change(comparison, &grid, before, after);
        grid_add(&grid, "%s",
                 answer_integer(tree, row, "blamed")        ? "*"
                 : answer_integer(tree, row, "significant") ? ""
                                                            : "~");
        grid_take(&grid, branches_label(tree, &branches, i, width - MIN(width, TREE_FIGURES)));
    }
    grid_print(&grid, stdout);
    summary_print_more(tree->summary->rows, tree->rows.len);
}

static const char *legend_of(const struct comparison *comparison, const struct answer *answer)
{
    bool is_any_flagged = false;
    vec_each(row, &answer->rows)
        is_any_flagged |= answer_integer(answer, *row, "significant") != 0;
    return comparison_is_of_waits(comparison)
               ? "Waits are measured, not sampled; ~ marks a change too small to matter."
           : is_any_flagged ? "~ marks a change of share that is within sampling noise."
                            : "Every change of share is within sampling noise (~).";
}

void show_text(const struct comparison *comparison)
{
    const Pmcd__Summary *base = comparison->base, *summary = comparison->summary;
    print_side(comparison, false);
    if (!have_same_notices(base, summary))
        summary_print_notices(base);
    print_side(comparison, true);
    summary_print_notices(summary);
    if (!has_table(comparison))
        return;
    if (has_counts(comparison)) {
        putchar('\n');
        grid_print(&comparison->grid, stdout);
        return;
    }
    fputs("Total:  ", stdout);
    print_total(stdout, comparison);
    vec_each(finding, &comparison->blamed) {
        AUTO_FREE char *text = finding_text(finding);
        print_line("Blame:  %s", text);
    }
    putchar('\n');
    if (comparison->tree.summary) {
        print_tree(comparison);
    } else {
        grid_print(&comparison->grid, stdout);
        summary_print_more(comparison->answer.rows.len, comparison->rows);
    }
    puts(legend_of(comparison, comparison->tree.summary ? &comparison->tree : &comparison->answer));
    if (!summary->n_languages == !base->n_languages)
        summary_print_frames(summary);
    else if (text_equal(summary->frames, "native"))
        puts("(only one side has application frames, so native ones are compared)");
}

static void print_findings(FILE *stream, const finding_list *findings, const char *heading)
{
    vec_each(finding, findings) {
        fprintf(stream, "- **%s:** ", heading);
        if (finding->name)
            markdown_print_code(stream, finding->name, false);
        fprintf(stream, "%s%s%s", finding->name ? " " : "", finding->text,
                finding->other_name ? " " : "");
        if (finding->other_name)
            markdown_print_code(stream, finding->other_name, false);
        fputs("\n", stream);
    }
}

static void print_markdown(FILE *stream, const struct comparison *comparison)
{
    fprintf(stream, "### Performance%s\n\n",
            comparison->options->fail_above < 0 ? ""
            : comparison->failures.len          ? ": failed"
                                                : ": passed");
    print_findings(stream, &comparison->failures, "Failed");
    print_findings(stream, &comparison->blamed, "Blame");
    print_findings(stream, &comparison->warnings, "Note");
    for (int is_second = 0; is_second < 2; is_second++) {
        AUTO_FREE char *side = describe_side(comparison, is_second),
                       *totals =
                           describe_totals(is_second ? comparison->summary : comparison->base),
                       *both = mem_printf(has_counts(comparison) ? "%s" : "%s; %s", side, totals);
        fputs(is_second ? "- After: " : "- Before: ", stream);
        markdown_print_code(stream, both, false);
        fputs("\n", stream);
    }
    if (!has_table(comparison))
        return;
    if (!has_counts(comparison)) {
        fputs("- Total: ", stream);
        print_total(stream, comparison);
    }
    fputs("\n", stream);
    markdown_print_grid(stream, &comparison->grid);
    if (!has_counts(comparison) && comparison->answer.rows.len > comparison->rows)
        fprintf(stream, "\n%zu more rows are left out.\n",
                comparison->answer.rows.len - comparison->rows);
    if (!has_counts(comparison))
        fprintf(stream, "\n%s\n", legend_of(comparison, &comparison->answer));
}

int show_markdown(const struct comparison *comparison, struct error *error)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *stream = mem_checked(open_memstream(&text, &size));
    print_markdown(stream, comparison);
    fclose(stream);
    AUTO_OUTPUT(output);
    TRY(output_open(&output, comparison->options->output, false, error));
    output_write(&output, text, size);
    return output_finish(&output, error);
}

static json_object *json_of_findings(const finding_list *findings)
{
    json_object *texts = json_object_new_array();
    vec_each(finding, findings) {
        AUTO_FREE char *text = finding_text(finding);
        json_object_array_add(texts, json_object_new_string(text));
    }
    return texts;
}

void show_json(struct comparison *comparison)
{
    json_object *object = json_of_summary(comparison->summary);
    json_object_object_add(object, "base", json_of_summary(comparison->base));
    json_object_object_add(object, "base_scale",
                           json_object_new_double(comparison_scaled(comparison, 1)));
    if (comparison->options->fail_above >= 0) {
        json_object_object_add(object, "passed",
                               json_object_new_boolean(!comparison->failures.len));
        json_object_object_add(object, "failures", json_of_findings(&comparison->failures));
    }
    if (has_counts(comparison)) {
        json_object_object_add(object, "rows", counts_compare_json(comparison));
        json_print(object);
    } else if (comparison->tree.summary) {
        json_print_with_rows(object, &comparison->tree);
    } else {
        comparison->answer.rows.len = comparison->rows;
        json_print_with_rows(object, &comparison->answer);
    }
}
