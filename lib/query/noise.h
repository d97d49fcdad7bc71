/* Whether a difference between two profiles is more than their sampling can explain. */
#pragma once

#include "query/calltree.h"

/* Fewer, on both sides together, can show nothing, and should not make the others' test harder. */
enum { NOISE_FEWEST_SAMPLES = 10 };

struct noise_test {
    double total[SIDES], samples[SIDES];
    double scale;     /* see matching_scale */
    double z;         /* how many standard errors it takes */
    bool is_measured; /* every wait is timed, so there is no sampling noise */
};

/* For a table with so many rows that have enough samples. */
struct noise_test noise_test_of(const struct profile *profile, const struct profile *base,
                                size_t rows);

struct change {
    double of_share, noise; /* both from 0 to 1 */
    double of_weight;       /* from the scaled base */
    bool is_significant;
    bool weight_agrees; /* it moved the same way as the share, and beyond its own noise */
};

/* `samples` are those of both sides. */
struct change noise_judge(const struct noise_test *test, const uint64_t weight[SIDES],
                          double samples);
