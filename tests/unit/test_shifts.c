/* Spikes and shifts are found in noise, and nothing is found in noise alone. */
#include <math.h>

#include "query/shifts.h"
#include "unit/support.h"

enum { STEPS = 720, ROUNDS = 40 };
static unsigned short seed[3] = {1, 2, 3};

static double normal(void)
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

/* So many samples are expected in a step, and the load itself varies by `spread`. */
static double draw(double samples, double spread)
{
    double count = 0;
    for (double left = samples * (1 + spread * normal()); (left += log(1 - erand48(seed))) > 0;)
        count++;
    return count;
}

static shift_list search(const double *rates)
{
    shift_list found = {0};
    shifts_find(&(struct series){rates, STEPS, 1, 2}, &found);
    return found;
}

static void noise_and_daily_cycles_are_no_change(void **state)
{
    (void)state;
    static const double levels[] = {0.2, 2, 19, 100};
    double rates[STEPS];
    for (int round = 0; round < 2 * ROUNDS; round++) {
        double cycle = round % 2 ? 0.5 : 0;
        for (int i = 0; i < STEPS; i++)
            rates[i] = draw(
                levels[round / 2 % LENGTH(levels)] * (1 + cycle * sin(i * 2 * M_PI / 24)), 0.05);
        shift_list found = search(rates);
        assert_int_equal(found.len, 0);
    }
}

static void a_steady_rise_is_no_shift(void **state)
{
    (void)state;
    double rates[STEPS];
    for (int i = 0; i < STEPS; i++)
        rates[i] = 1000 + 3 * i + 5 * normal();
    assert_int_equal(search(rates).len, 0);
}

static void planted_ones_are_found_where_they_are(void **state)
{
    (void)state;
    double rates[STEPS];
    for (int round = 0; round < ROUNDS; round++) {
        size_t spike = 20 + nrand48(seed) % 100, shift = 200 + nrand48(seed) % 400;
        double factor = round % 2 ? 1.2 : 0.8;
        for (size_t i = 0; i < STEPS; i++)
            rates[i] = draw(100 * (i - spike < 2 ? 3 : i >= shift ? factor : 1), 0.05);
        shift_list found = search(rates);
        assert_int_equal(found.len, 2);
        assert_true(found.at[0].is_spike && !found.at[1].is_spike);
        assert_int_equal(found.at[0].first, spike);
        assert_int_equal(found.at[0].end, spike + 2);
        assert_in_range(found.at[1].first, shift - 12, shift + 12);
        assert_true(fabs(found.at[1].after / found.at[1].before - factor) < 0.05);
        vec_free(&found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_and_daily_cycles_are_no_change),
        cmocka_unit_test(a_steady_rise_is_no_shift),
        cmocka_unit_test(planted_ones_are_found_where_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
