#include "query/diff.h"

#include <math.h>

#include "query/matching.h"
#include "query/noise.h"
#include "query/ranking.h"
#include "query/rows.h"
#include "query/wait_time.h"
#include "query/waiters.h"

struct pair {
    const char *name, *module, *language;
    uint64_t self[SIDES], total[SIDES], samples[SIDES];
    uint64_t preempted[SIDES]; /* of `self` */
    struct change change;
    double importance;
};

struct diff {
    struct profile sides[SIDES];
    struct grouping grouping;
    bool has_waits;
    struct intern names;
    VEC(struct pair) pairs;
    struct map numbers; /* a name, and an application function's file -> index + 1 */
};

static struct pair *find_pair(struct diff *diff, enum side side, const struct rank *rank)
{
    AUTO_FREE char *matched =
        grouping_is(&diff->grouping, PMCD__REPORT__BY__FUNCTION)
            ? matching_name(&diff->sides[side], &diff->sides[!side], rank->location)
            : NULL;
    const char *language = rank_language(rank);
    uint32_t name = intern_text(&diff->names, matched ?: rank->name ?: "[unknown]"),
             file = language ? intern_text(&diff->names, rank->module ?: "") : 0;
    if (!map_get(&diff->numbers, name, file)) {
        vec_add(&diff->pairs, {intern_get(&diff->names, name), rank->module, language});
        map_put(&diff->numbers, name, file, diff->pairs.len);
    }
    return &diff->pairs.at[map_get(&diff->numbers, name, file) - 1];
}

static int add_side(struct diff *diff, enum side side, enum waiter waiter)
{
    struct profile *profile = &diff->sides[side];
    AUTO_FREE struct wait_cause *causes = diff->has_waits ? waiters_blame(profile, waiter) : NULL;
    AUTO_FREE uint32_t *numbers = mem_zeroed(profile->entries.len, sizeof(*numbers));
    AUTO_RANKS ranks = {0};
    TRY(ranking_make(profile, &diff->grouping, &ranks, numbers));
    AUTO_FREE uint64_t *preempted = mem_zeroed(ranks.len, sizeof(*preempted));
    for (size_t i = 0; causes && i < profile->entries.len; i++)
        preempted[numbers[i]] += causes[i].is_preempted ? profile->entries.at[i].weight : 0;

    vec_each(rank, &ranks) {
        struct pair *pair = find_pair(diff, side, rank);
        pair->self[side] += rank->self;
        pair->samples[side] += rank->samples;
        pair->preempted[side] += preempted[rank->number];
        /* Copies of one function can call each other, so their totals do not add up. */
        pair->total[side] = MAX(MAX(pair->total[side], rank->total), pair->self[side]);
    }
    return 0;
}

static uint64_t count_samples(const struct pair *pair)
{
    return pair->samples[SIDE_MAIN] + pair->samples[SIDE_BASE];
}

static int compare_pairs(const void *a, const void *b)
{
    const struct pair *first = a, *second = b;
    int order = COMPARE(second->change.is_significant, first->change.is_significant)
                    ?: COMPARE(second->importance, first->importance);
    return order ?: COMPARE(second->change.of_share, first->change.of_share) ?: strcmp(first->name, second->name);
}

static void judge_pairs(struct diff *diff)
{
    size_t kept = 0, tests = 0;
    vec_each(pair, &diff->pairs) {
        tests += count_samples(pair) >= NOISE_FEWEST_SAMPLES;
        if (count_samples(pair))
            diff->pairs.at[kept++] = *pair;
    }
    diff->pairs.len = kept;
    struct noise_test test = noise_test_of(&diff->sides[SIDE_MAIN], &diff->sides[SIDE_BASE], tests);
    vec_each(pair, &diff->pairs) {
        struct change change = pair->change =
            noise_judge(&test, pair->self, (double)count_samples(pair));
        /* One function's gain is the others' loss of share. Its weight tells which was the cause.
         */
        pair->importance =
            test.is_measured
                ? fabs(change.of_weight)
                : fabs(change.of_share) * (change.is_significant && change.weight_agrees ? 2 : 1);
    }
    vec_sort(&diff->pairs, compare_pairs);
}

static int send_pairs(const struct diff *diff, const struct query *query, size_t count)
{
    AUTO_ROWS rows;
    AUTO_FREE char *columns =
        mem_printf("name module self total samples base_self base_total base_samples share_change "
                   "noise significant language weight_change%s",
                   diff->has_waits ? " preempted base_preempted" : "");
    TRY(rows_begin(&rows, query, columns));
    for (size_t i = 0; i < count; i++) {
        const struct pair *pair = &diff->pairs.at[i];
        rows_add_text(&rows, pair->name);
        rows_add_text(&rows, pair->module);
        for (int side = 0; side < SIDES; side++) {
            rows_add_integer(&rows, (int64_t)pair->self[side]);
            rows_add_integer(&rows, (int64_t)pair->total[side]);
            rows_add_integer(&rows, (int64_t)pair->samples[side]);
        }
        rows_add_real(&rows, pair->change.of_share);
        rows_add_real(&rows, pair->change.noise);
        rows_add_integer(&rows, pair->change.is_significant);
        rows_add_text(&rows, pair->language);
        rows_add_integer(&rows, llround(pair->change.of_weight));
        for (int side = 0; diff->has_waits && side < SIDES; side++)
            rows_add_integer(&rows, (int64_t)pair->preempted[side]);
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
    CLEANUP(diff_release) struct diff diff = {0};
    TRY(GROUPING_OF(request, &diff.grouping, query->error));
    if (grouping_has(&diff.grouping, PMCD__REPORT__BY__TIME))
        return fail(query->error, EINVAL,
                    "two sides have no times in common" CURE "compare two windows, by another key");
    struct profile *profile = &diff.sides[SIDE_MAIN];
    TRY(profile_load_pair(profile, &diff.sides[SIDE_BASE], query, request->filter,
                          request->base_filter, ranking_detail(&diff.grouping)));
    TRY(matching_check(profile, &diff.sides[SIDE_BASE]));
    diff.has_waits = waiters_apply(&profile->selection, true);
    for (enum side side = 0; side < SIDES; side++)
        TRY(add_side(&diff, side, request->by_waiter ? WAITER_CALLER : WAITER_INNERMOST));
    judge_pairs(&diff);

    profile->summary.rows = diff.pairs.len;
    profile->summary.base_scale = matching_scale(&profile->summary, &diff.sides[SIDE_BASE].summary);
    TRY(profile_send_summary(profile));
    return send_pairs(&diff, query, MIN(diff.pairs.len, request->limit ?: SIZE_MAX));
}
