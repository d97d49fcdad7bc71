#include "query/diff.h"

#include <math.h>

#include "query/calltree.h"
#include "query/matching.h"
#include "query/ranking.h"
#include "query/rows.h"

/* The chance that any row at all is flagged, when both sides sample the very same behaviour. */
static const double false_alarms = 0.001;
/* With many samples every trifle is certain, such as the interrupts that a busier machine takes. */
static const double least_change = 0.005;
/* Fewer, on both sides together, can show nothing, and should not make the others' test harder. */
enum { FEWEST_SAMPLES = 10 };

struct pair {
    const char *name, *module, *language;
    uint64_t self[SIDES], total[SIDES], samples[SIDES];
    double change, noise; /* of its share */
    bool weight_agrees;   /* it moved the same way, and beyond its own noise */
};

struct diff {
    struct profile sides[SIDES];
    struct intern names;
    VEC(struct pair) pairs;
    struct map numbers; /* a name, and an application function's file -> index + 1 */
};

/* Every wait ends in the scheduler and a mark, so it is put on the user code that was waiting. */
static void blame_waiters(struct profile *profile)
{
    vec_each(entry, &profile->entries) {
        uint32_t node = profile->nodes.at[entry->node].parent;
        while (node && profile_location(profile, node)->in_kernel)
            node = profile->nodes.at[node].parent;
        entry->node = node ?: entry->node;
    }
}

static void add_side(struct diff *diff, enum side side, Pmcd__Report__By by)
{
    if (strcmp(diff->sides[side].summary.event, SCHEMA_OFF_CPU) == 0)
        blame_waiters(&diff->sides[side]);
    AUTO_RANKS ranks = {0};
    ranking_make(&diff->sides[side], by, &ranks);
    vec_each(rank, &ranks) {
        AUTO_FREE char *matched =
            by == PMCD__REPORT__BY__FUNCTION
                ? matching_name(&diff->sides[side], &diff->sides[!side], rank->location)
                : NULL;
        const char *language = rank_language(rank);
        uint32_t name = intern_text(&diff->names, matched ?: rank->name ?: "[unknown]"),
                 file = language ? intern_text(&diff->names, rank->module ?: "") : 0;
        if (!map_get(&diff->numbers, name, file)) {
            vec_add(&diff->pairs, {intern_get(&diff->names, name), rank->module, language});
            map_put(&diff->numbers, name, file, diff->pairs.len);
        }
        struct pair *pair = &diff->pairs.at[map_get(&diff->numbers, name, file) - 1];
        pair->self[side] += rank->self;
        pair->samples[side] += rank->samples;
        /* Copies of one function can call each other, so their totals do not add up. */
        pair->total[side] = MAX(MAX(pair->total[side], rank->total), pair->self[side]);
    }
}

/* How many standard errors it takes, so that all the tests together keep to `false_alarms`. */
static double threshold(size_t tests)
{
    double z = 3;
    while (erfc(z / M_SQRT2) * (double)tests > false_alarms)
        z += 0.01;
    return z;
}

/* Where weights vary, the heavy samples decide, and there are fewer of those. */
static double effective_samples(const struct profile *profile)
{
    double total = (double)profile->summary.total;
    return profile->squared_weights
               ? MIN(total * total / profile->squared_weights, (double)profile->summary.samples)
               : 0;
}

static bool is_testable(const struct pair *pair)
{
    return pair->samples[SIDE_MAIN] + pair->samples[SIDE_BASE] >= FEWEST_SAMPLES;
}

static void judge(const struct diff *diff, struct pair *pair, double z)
{
    double count[SIDES], share[SIDES], variance = 0;
    const double scale[SIDES] = {[SIDE_MAIN] = 1,
                                 [SIDE_BASE] = matching_scale(&diff->sides[SIDE_MAIN].summary,
                                                              &diff->sides[SIDE_BASE].summary)};
    for (int side = 0; side < SIDES; side++) {
        double total = (double)diff->sides[side].summary.total;
        count[side] = effective_samples(&diff->sides[side]);
        share[side] = total ? (double)pair->self[side] / total : 0;
        if (count[side])
            variance += pow(scale[side], 2) * (double)pair->self[side] * total / count[side];
    }
    pair->change = share[SIDE_MAIN] - share[SIDE_BASE];
    pair->noise = 1;
    if (!count[SIDE_MAIN] || !count[SIDE_BASE] || !is_testable(pair))
        return;
    double pooled = (share[SIDE_MAIN] * count[SIDE_MAIN] + share[SIDE_BASE] * count[SIDE_BASE]) /
                    (count[SIDE_MAIN] + count[SIDE_BASE]);
    double spread = 1 / count[SIDE_MAIN] + 1 / count[SIDE_BASE];
    /* Where one side is much the smaller, the pooled share understates its luck. */
    double apart = share[SIDE_MAIN] * (1 - share[SIDE_MAIN]) / count[SIDE_MAIN] +
                   share[SIDE_BASE] * (1 - share[SIDE_BASE]) / count[SIDE_BASE];
    double error = sqrt(MAX(MAX(pooled * (1 - pooled) * spread, apart), 0));
    /* The second term allows for whole samples, which matters where there are few. */
    pair->noise = MAX(z * error + spread, least_change);
    double growth =
        (double)pair->self[SIDE_MAIN] - scale[SIDE_BASE] * (double)pair->self[SIDE_BASE];
    pair->weight_agrees = copysign(1, pair->change) * growth > 2 * sqrt(variance);
}

static bool is_significant(const struct pair *pair)
{
    return fabs(pair->change) > pair->noise;
}

/* One function's gain is the others' loss of share. Its weight tells which was the cause. */
static double importance(const struct pair *pair)
{
    return fabs(pair->change) * (is_significant(pair) && pair->weight_agrees ? 2 : 1);
}

static int compare_pairs(const void *a, const void *b)
{
    const struct pair *first = a, *second = b;
    int order = COMPARE(is_significant(second), is_significant(first))
                    ?: COMPARE(importance(second), importance(first));
    return order ?: COMPARE(second->change, first->change) ?: strcmp(first->name, second->name);
}

static int send_pairs(const struct diff *diff, const struct query *query, size_t count)
{
    AUTO_ROWS rows;
    TRY(rows_begin(&rows, query,
                   "name module self total samples base_self base_total base_samples share_change "
                   "noise significant language"));
    for (size_t i = 0; i < count; i++) {
        const struct pair *pair = &diff->pairs.at[i];
        rows_add_text(&rows, pair->name);
        rows_add_text(&rows, pair->module);
        for (int side = 0; side < SIDES; side++) {
            rows_add_integer(&rows, (int64_t)pair->self[side]);
            rows_add_integer(&rows, (int64_t)pair->total[side]);
            rows_add_integer(&rows, (int64_t)pair->samples[side]);
        }
        rows_add_real(&rows, pair->change);
        rows_add_real(&rows, pair->noise);
        rows_add_integer(&rows, is_significant(pair));
        rows_add_text(&rows, pair->language);
        TRY(rows_end_row(&rows));
    }
    return rows_end(&rows);
}

static void diff_release(struct diff *diff)
{
    for (int side = 0; side < SIDES; side++)
        profile_release(&diff->sides[side]);
    intern_free(&diff->names);
    vec_free(&diff->pairs);
    map_free(&diff->numbers);
}

int diff_serve(const struct query *query, const Pmcd__Diff *request)
{
    int detail = ranking_detail(request->by, query->error);
    TRY(detail);
    CLEANUP(diff_release) struct diff diff = {0};
    struct profile *profile = &diff.sides[SIDE_MAIN];
    TRY(profile_load_pair(profile, &diff.sides[SIDE_BASE], query, request->filter,
                          request->base_filter, detail));
    TRY(matching_check(profile, &diff.sides[SIDE_BASE]));
    add_side(&diff, SIDE_MAIN, request->by);
    add_side(&diff, SIDE_BASE, request->by);

    size_t kept = 0, tests = 0;
    vec_each(pair, &diff.pairs) {
        tests += is_testable(pair);
        if (pair->samples[SIDE_MAIN] || pair->samples[SIDE_BASE])
            diff.pairs.at[kept++] = *pair;
    }
    profile->summary.rows = diff.pairs.len = kept;
    double z = threshold(tests);
    vec_each(pair, &diff.pairs)
        judge(&diff, pair, z);
    vec_sort(&diff.pairs, compare_pairs);
    TRY(profile_send_summary(profile));
    return send_pairs(&diff, query, request->limit ? MIN(request->limit, kept) : kept);
}
