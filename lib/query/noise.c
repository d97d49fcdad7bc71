#include "query/noise.h"

#include <math.h>

#include "base/clock.h"
#include "query/matching.h"
#include "query/wait_time.h"

/* The chance that any row at all is flagged, when both sides sample the very same behaviour. */
static const double false_alarms = 0.001;
/* With many samples every trifle is certain, such as the interrupts that a busier machine takes. */
static const double least_change = 0.005;
static const int64_t least_wait = MILLISECOND;

/* Where weights vary, the heavy samples decide, and there are fewer of those. */
static double effective_samples(const struct profile *profile)
{
    double total = (double)profile->summary.total;
    return profile->squared_weights
               ? MIN(total * total / profile->squared_weights, (double)profile->summary.samples)
               : 0;
}

struct noise_test noise_test_of(const struct profile *profile, const struct profile *base,
                                size_t rows)
{
    struct noise_test test = {{(double)profile->summary.total, (double)base->summary.total},
                              {effective_samples(profile), effective_samples(base)},
                              matching_scale(&profile->summary, &base->summary),
                              .z = 3,
                              .is_measured = wait_time_applies(&profile->selection)};
    while (erfc(test.z / M_SQRT2) * (double)rows > false_alarms)
        test.z += 0.01;
    return test;
}

static double noise_of_shares(const struct noise_test *test, const double share[SIDES])
{
    const double *count = test->samples;
    double pooled = (share[SIDE_MAIN] * count[SIDE_MAIN] + share[SIDE_BASE] * count[SIDE_BASE]) /
                    (count[SIDE_MAIN] + count[SIDE_BASE]);
    double spread = 1 / count[SIDE_MAIN] + 1 / count[SIDE_BASE];
    /* Where one side is much the smaller, the pooled share understates its luck. */
    double apart = share[SIDE_MAIN] * (1 - share[SIDE_MAIN]) / count[SIDE_MAIN] +
                   share[SIDE_BASE] * (1 - share[SIDE_BASE]) / count[SIDE_BASE];
    double error = sqrt(MAX(MAX(pooled * (1 - pooled) * spread, apart), 0));
    /* The second term allows for whole samples, which matters where there are few. */
    return MAX(test->z * error + spread, least_change);
}

struct change noise_judge(const struct noise_test *test, const uint64_t weight[SIDES],
                          double samples)
{
    const double scale[SIDES] = {[SIDE_MAIN] = 1, [SIDE_BASE] = test->scale};
    double share[SIDES], variance = 0;
    for (int side = 0; side < SIDES; side++) {
        share[side] = test->total[side] ? (double)weight[side] / test->total[side] : 0;
        if (test->samples[side])
            variance += pow(scale[side], 2) * (double)weight[side] * test->total[side] /
                        test->samples[side];
    }
    struct change change = {share[SIDE_MAIN] - share[SIDE_BASE], 1,
                            (double)weight[SIDE_MAIN] - test->scale * (double)weight[SIDE_BASE]};
    if (test->is_measured) {
        double whole = MAX(test->total[SIDE_MAIN], test->scale * test->total[SIDE_BASE]);
        change.noise = least_change;
        change.is_significant = change.weight_agrees =
            fabs(change.of_weight) > MAX(least_change * whole, (double)least_wait);
    } else if (test->samples[SIDE_MAIN] && test->samples[SIDE_BASE] &&
               samples >= NOISE_FEWEST_SAMPLES) {
        change.noise = noise_of_shares(test, share);
        change.is_significant = fabs(change.of_share) > change.noise;
        change.weight_agrees = copysign(1, change.of_share) * change.of_weight > 2 * sqrt(variance);
    }
    return change;
}
