#include "pmcctl/commands/diff/comparison.h"

#include <math.h>

#include "base/name.h"
#include "base/text.h"
#include "query/matching.h"
#include "wire/describe.h"

enum { WIDEST_NAME = 200 };

void findings_add(finding_list *findings, const char *name, const char *other_name,
                  const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    vec_add(findings, {name ? name_shorten(name, WIDEST_NAME) : NULL, mem_strdup(text),
                       other_name ? name_shorten(other_name, WIDEST_NAME) : NULL});
}

char *finding_text(const struct finding *finding)
{
    return mem_printf("%s%s%s%s%s", finding->name ?: "", finding->name ? " " : "", finding->text,
                      finding->other_name ? " " : "", finding->other_name ?: "");
}

static void findings_release(finding_list *findings)
{
    vec_each(finding, findings) {
        free(finding->name);
        free(finding->text);
        free(finding->other_name);
    }
    vec_free(findings);
}

void comparison_release(struct comparison *comparison)
{
    findings_release(&comparison->blamed);
    findings_release(&comparison->failures);
    findings_release(&comparison->warnings);
    grid_release(&comparison->grid);
    answer_release(&comparison->answer);
    answer_release(&comparison->base_counts);
    answer_release(&comparison->tree);
    sides_close(&comparison->sides);
}

double comparison_growth(double before, double after)
{
    return before ? 100 * (after - before) / before : after ? INFINITY : 0;
}

double comparison_scaled(const struct comparison *comparison, int64_t weight)
{
    return (double)weight * matching_scale(comparison->summary, comparison->base);
}

double comparison_total_growth(const struct comparison *comparison)
{
    return comparison_growth(comparison_scaled(comparison, (int64_t)comparison->base->total),
                             (double)comparison->summary->total);
}

bool comparison_is_of_waits(const struct comparison *comparison)
{
    return text_equal(comparison->summary->event, SCHEMA_OFF_CPU);
}

double comparison_total_noise(const struct comparison *comparison)
{
    if (comparison_is_of_waits(comparison))
        return 0;
    return 300 *
           sqrt(1 / (double)comparison->summary->samples + 1 / (double)comparison->base->samples);
}

void comparison_add_change(const struct comparison *comparison, struct grid *grid, int64_t before,
                           int64_t after)
{
    double scaled = comparison_scaled(comparison, before);
    int64_t gain = llround((double)after - scaled);
    grid_add(grid, "%s%s", gain < 0 ? "-" : "+",
             describe_weight(comparison->summary, llabs(gain)).text);
    grid_add(grid,
             !before  ? "new"
             : !after ? "gone"
                      : "%+.0f%%",
             comparison_growth(scaled, (double)after));
}

/* A row of a module or of a line is named after its file already. */
char *comparison_name(const struct answer *answer, const Pmcd__Row *row, size_t file_width)
{
    AUTO_FREE char *name = answer_text(answer, row, "name"),
                   *module = answer_text(answer, row, "module");
    return strstr(name, module) ? TAKE(name) : answer_name_with_file(answer, row, file_width);
}
