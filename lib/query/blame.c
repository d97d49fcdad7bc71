#include "query/blame.h"

#include <math.h>

#include "base/text.h"
#include "query/noise.h"
#include "query/waiters.h"

/* When one function gets faster, all the others gain share without having changed. */
static const double least_growth = 0.05;
static const double least_share_elsewhere = 0.005;

struct blame {
    const struct calltree *tree;
    struct noise_test test;
    struct {
        double growth, growth_of_callees; /* both count only calls that grew beyond noise */
    } * calls;
    uint64_t (*labels)[SIDES]; /* the total of each, under all callers */
};

static double count_samples(const struct noise_test *test, const uint64_t weight[SIDES])
{
    double samples = 0;
    for (int side = 0; side < SIDES; side++)
        samples += (double)weight[side] * test->samples[side] / MAX(test->total[side], 1);
    return samples;
}

/* 1 for twice as much. */
static double relative_growth(const struct blame *blame, const uint64_t weight[SIDES])
{
    return weight[SIDE_BASE]
               ? (double)weight[SIDE_MAIN] / (blame->test.scale * (double)weight[SIDE_BASE]) - 1
               : INFINITY;
}

static bool is_unchanged_elsewhere(const struct blame *blame, const struct call_node *call)
{
    uint64_t elsewhere[SIDES];
    for (int side = 0; side < SIDES; side++)
        elsewhere[side] = blame->labels[call->label][side] - call->total[side];
    return (double)elsewhere[SIDE_BASE] > least_share_elsewhere * blame->test.total[SIDE_BASE] &&
           relative_growth(blame, elsewhere) < relative_growth(blame, call->total) / 2;
}

/* Then the caller does more of everything. */
static bool has_grown_like_rest_of_caller(const struct blame *blame, const struct call_node *call)
{
    const struct call_node *caller = &blame->tree->calls.at[call->parent];
    uint64_t rest[SIDES];
    for (int side = 0; side < SIDES; side++)
        rest[side] = caller->total[side] - call->total[side];
    return blame->calls[call->parent].growth && rest[SIDE_MAIN] > caller->total[SIDE_MAIN] / 10 &&
           relative_growth(blame, rest) >= relative_growth(blame, call->total) / 2;
}

static bool is_own_code(const struct blame *blame, uint32_t number)
{
    const struct call_label *label = &blame->tree->labels.at[blame->tree->calls.at[number].label];
    return label->kind == CALL_USER && *label->name != '[' &&
           !(blame->test.is_measured && !label->language &&
             waiters_is_standard_library(label->name, label->module ?: ""));
}

static uint32_t find_culprit(const struct blame *blame, uint32_t number)
{
    for (;;) {
        const struct call_node *call = &blame->tree->calls.at[number];
        bool is_called_more =
            !blame->test.is_measured &&
            (is_unchanged_elsewhere(blame, call) || has_grown_like_rest_of_caller(blame, call));
        if (!call->parent || (is_own_code(blame, number) && !is_called_more))
            return number;
        number = call->parent;
    }
}

static void judge_calls(struct blame *blame, struct verdict *verdicts)
{
    const struct calltree *tree = blame->tree;
    for (size_t number = 1; number < tree->calls.len; number++) {
        const struct call_node *call = &tree->calls.at[number];
        struct change change =
            noise_judge(&blame->test, call->total, count_samples(&blame->test, call->total));
        verdicts[number].is_significant = change.is_significant;
        if (change.is_significant && change.weight_agrees &&
            relative_growth(blame, call->total) > least_growth) {
            blame->calls[number].growth = change.of_weight;
            blame->calls[call->parent].growth_of_callees += change.of_weight;
        }
        for (int side = 0; side < SIDES; side++)
            blame->labels[call->label][side] += call->total[side];
    }
}

struct verdict *blame_calls(const struct calltree *tree, const struct profile *profile,
                            const struct profile *base)
{
    struct blame blame = {tree, noise_test_of(profile, base, 0),
                          mem_zeroed(tree->calls.len, sizeof(*blame.calls)),
                          mem_zeroed(tree->labels.len, sizeof(*blame.labels))};
    size_t tests = 0;
    for (size_t i = 0; i < tree->calls.len; i++)
        tests += count_samples(&blame.test, tree->calls.at[i].total) >= NOISE_FEWEST_SAMPLES;
    blame.test = noise_test_of(profile, base, tests);
    struct verdict *verdicts = mem_zeroed(tree->calls.len, sizeof(*verdicts));
    judge_calls(&blame, verdicts);

    for (uint32_t number = 1; number < tree->calls.len; number++) {
        double growth = blame.calls[number].growth;
        /* Waiting for a CPU is the machine's doing. */
        if (waiters_is_for_cpu(tree->labels.at[tree->calls.at[number].label].name))
            continue;
        if (!growth || blame.calls[number].growth_of_callees >= growth / 2)
            continue;
        uint32_t culprit = find_culprit(&blame, number);
        struct verdict *verdict = &verdicts[culprit];
        /* Where all that it does has grown, a callee with a small part of that explains nothing. */
        if (culprit != number && is_own_code(&blame, number) &&
            growth >= blame.calls[culprit].growth / 4 &&
            growth > blame.calls[verdict->grown_callee].growth)
            verdict->grown_callee = number;
        verdict->is_blamed = true;
    }
    free(blame.calls);
    free(blame.labels);
    return verdicts;
}
