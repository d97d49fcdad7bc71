#include "pmcctl/commands/diff/counts.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

static const int64_t least_time_to_fail = MILLISECOND;

struct pair {
    char *event, *unit;
    int64_t before, after;
};
typedef VEC(struct pair) pair_list;

static void pairs_release(pair_list *pairs)
{
    vec_each(pair, pairs) {
        free(pair->event);
        free(pair->unit);
    }
    vec_free(pairs);
}

/* The events that both sides have counted. */
static pair_list find_pairs(const struct comparison *comparison)
{
    const struct answer *base = &comparison->base_counts, *other = &comparison->answer;
    pair_list pairs = {0};
    vec_each(after, &other->rows) {
        vec_each(before, &base->rows) {
            AUTO_FREE char *ours = answer_text(other, *after, "event"),
                           *theirs = answer_text(base, *before, "event");
            if (text_equal(ours, theirs) && answer_value(base, *before, "value") &&
                answer_value(other, *after, "value"))
                vec_add(&pairs, {TAKE(ours), answer_text(other, *after, "unit"),
                                 answer_integer(base, *before, "value"),
                                 answer_integer(other, *after, "value")});
        }
    }
    return pairs;
}

static bool is_time(const struct pair *pair)
{
    return text_equal(pair->unit, "nanoseconds");
}

static double growth_of(const struct comparison *comparison, const struct pair *pair)
{
    return comparison_growth(comparison_scaled(comparison, pair->before), (double)pair->after);
}

static void add_row(struct comparison *comparison, const struct pair *pair, double growth)
{
    struct short_text (*describe)(int64_t) = is_time(pair) ? units_duration : units_count;
    grid_add(&comparison->grid, "%s", describe(pair->before).text);
    grid_add(&comparison->grid, "%s", describe(pair->after).text);
    grid_add(&comparison->grid, isinf(growth) ? "new" : "%+.1f%%", growth);
    grid_add(&comparison->grid, "%s", pair->event);
}

static bool is_of_scheduler(const struct pair *pair)
{
    return text_starts(pair->event, "context-switches") ||
           text_starts(pair->event, "cpu-migrations");
}

static void judge(struct comparison *comparison, const pair_list *pairs)
{
    double percent = comparison->options->fail_above;
    bool has_others = false;
    vec_each(pair, pairs)
        has_others |= !is_of_scheduler(pair);
    vec_each(pair, pairs) {
        double before = comparison_scaled(comparison, pair->before),
               growth = growth_of(comparison, pair);
        /* A count is exact, but a few more of anything mean nothing. */
        double least = is_time(pair) ? (double)least_time_to_fail : 3 * sqrt(before + 1);
        if ((!has_others || !is_of_scheduler(pair)) && growth > percent &&
            (double)pair->after - before > least)
            findings_add(&comparison->failures, pair->event, NULL,
                         isinf(growth) ? "is new" : "grew by %.1f%%, more than %g%%", growth,
                         percent);
    }
}

static int fetch(struct answer *answer, struct source *source, Pmcd__Filter *filter,
                 struct error *error)
{
    Pmcd__Counts request = PMCD__COUNTS__INIT;
    request.filter = filter;
    return answer_fetch(answer, source, WIRE_REQUEST(COUNTS, counts, &request), error);
}

int counts_compare(struct comparison *comparison, struct error *error)
{
    const struct options *options = comparison->options;
    struct sides *sides = &comparison->sides;
    if (options->tree || options->by)
        return fail_usage(error,
                          "counts are compared by their totals" CURE "leave out --tree and --by");
    TRY(fetch(&comparison->base_counts, sides_base_source(sides), &sides->base, error));
    TRY(fetch(&comparison->answer, &sides->source, &sides->filter, error));
    const Pmcd__Summary *base = comparison->base = comparison->base_counts.summary,
                        *summary = comparison->summary = comparison->answer.summary;

    CLEANUP(pairs_release) pair_list pairs = find_pairs(comparison);
    if (!pairs.len)
        return fail(error, ENOENT, "no event was counted on both sides" CURE "%s",
                    *summary->hint ? summary->hint
                    : *base->hint  ? base->hint
                                   : "name the same ones with 'stat -e'");
    grid_add_columns(&comparison->grid, ">BEFORE >AFTER >GROWTH EVENT");
    vec_each(pair, &pairs)
        add_row(comparison, pair, growth_of(comparison, pair));
    struct pair elapsed = {"elapsed", "nanoseconds", base->until_ns - base->since_ns,
                           summary->until_ns - summary->since_ns};
    add_row(comparison, &elapsed, comparison_growth((double)elapsed.before, (double)elapsed.after));
    if (options->fail_above < 0)
        return 0;
    judge(comparison, &pairs);
    if (!comparison->failures.len && growth_of(comparison, &elapsed) > options->fail_above)
        findings_add(&comparison->warnings, NULL, NULL,
                     "the elapsed time grew by %.1f%%, which is not judged since it depends on the "
                     "machine's load; 'record --off-cpu' judges waits",
                     growth_of(comparison, &elapsed));
    return 0;
}

json_object *counts_compare_json(const struct comparison *comparison)
{
    CLEANUP(pairs_release) pair_list pairs = find_pairs(comparison);
    json_object *rows = json_object_new_array();
    vec_each(pair, &pairs) {
        json_object *row = json_object_new_object();
        json_put_text(row, "event", pair->event);
        json_put_text(row, "unit", pair->unit);
        json_put_integer(row, "value", pair->after);
        json_put_integer(row, "base_value", pair->before);
        json_object_array_add(rows, row);
    }
    return rows;
}
