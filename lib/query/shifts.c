#include "query/shifts.h"

#include <math.h>

#include "base/scope.h"

enum { LONGEST_SPIKE = 30 /* steps */ };
/* In standard deviations. So many make chance negligible over a thousand steps of many services. */
static const double significant = 6;
static const double least_spike = 0.5, least_shift = 0.1; /* of the level */

struct search {
    const struct series *series;
    size_t run;    /* what lasts longer is a shift */
    double spread; /* between neighbouring steps, which neither a spike nor a shift changes */
    double *sums;  /* of the rates before each step, without the spikes */
    double *squares, *moments;
    VEC(size_t) cuts;
};

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median_of(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_doubles);
    return values[count / 2];
}

static double find_spread(const struct series *series)
{
    const double deviations_in_median = 0.954; /* of the difference of two normal values */
    AUTO_FREE double *differences = mem_zeroed(series->count, sizeof(*differences));
    for (size_t i = 1; i < series->count; i++)
        differences[i - 1] = fabs(series->rates[i] - series->rates[i - 1]);
    return median_of(differences, series->count - 1) / deviations_in_median;
}

/* It is never less than what sampling alone makes. */
static double noise_at(const struct search *search, double level)
{
    double sample = search->series->sample;
    return fmax(search->spread, sqrt(fmax(level, sample) * sample));
}

/* The median of the steps around one, and their median distance from that. */
static double level_around(const struct search *search, size_t step, double *distance)
{
    double near[2 * LONGEST_SPIKE + 1];
    size_t first = step - MIN(step, search->run),
           count = MIN(step + search->run + 1, search->series->count) - first;
    memcpy(near, search->series->rates + first, count * sizeof(*near));
    double level = median_of(near, count);
    for (size_t i = 0; i < count; i++)
        near[i] = fabs(near[i] - level);
    *distance = median_of(near, count);
    return level;
}

static void note_spike(const struct search *search, size_t step, double level, shift_list *found,
                       size_t earlier)
{
    if (found->len == earlier || vec_last(found)->end != step)
        vec_add(found, {true, step - MIN(step, search->run), step, step, level});
    struct shift *spike = vec_last(found);
    spike->after +=
        (search->series->rates[step] - spike->after) / (double)(++spike->end - spike->first);
}

static void take_out_spikes(struct search *search, shift_list *found)
{
    const struct series *series = search->series;
    size_t earlier = found->len;
    for (size_t i = 0; i < series->count; i++) {
        double rate = series->rates[i], distance = 0,
               level = rate > series->smallest ? level_around(search, i, &distance) : rate;
        /* The top of a daily wave is none, and small counts have a long tail. */
        double least = significant * noise_at(search, level) + 2 * distance + 3 * series->sample;
        if (rate - level > fmax(fmax(least, least_spike * level), series->smallest)) {
            note_spike(search, i, level, found, earlier);
            rate = level;
        }
        search->sums[i + 1] = search->sums[i] + rate;
        search->squares[i + 1] = search->squares[i] + rate * rate;
        search->moments[i + 1] = search->moments[i] + rate * (double)i;
    }
}

static double mean_of(const struct search *search, size_t first, size_t end)
{
    return (search->sums[end] - search->sums[first]) / (double)(end - first);
}

/* The part of the squared deviations that two levels explain, and one does not. */
static double explained_by_cut(const struct search *search, size_t first, size_t cut, size_t end)
{
    double difference = mean_of(search, cut, end) - mean_of(search, first, cut);
    return difference * difference * (double)(cut - first) * (double)(end - cut) /
           (double)(end - first);
}

static double explained_by_slope(const struct search *search, size_t first, size_t end)
{
    double count = (double)(end - first), middle = (double)(first + end - 1) / 2,
           covariance = search->moments[end] - search->moments[first] -
                        middle * (search->sums[end] - search->sums[first]);
    return covariance * covariance * 12 / (count * (count * count - 1));
}

static void cut_up(struct search *search, size_t first, size_t end)
{
    size_t best = 0;
    double most = pow(significant * noise_at(search, mean_of(search, first, end)), 2);
    for (size_t cut = first + search->run; cut + search->run <= end; cut++) {
        double explained = explained_by_cut(search, first, cut, end);
        best = explained > most ? cut : best;
        most = fmax(most, explained);
    }
    if (!best)
        return;
    cut_up(search, first, best);
    vec_add(&search->cuts, best);
    cut_up(search, best, end);
}

/* A load that rises and falls over the day is cut up too, but a slope fits each piece better. */
static void judge_cut(const struct search *search, size_t first, size_t cut, size_t end,
                      shift_list *found)
{
    double before = mean_of(search, first, cut), after = mean_of(search, cut, end),
           count = (double)(end - first), explained = explained_by_cut(search, first, cut, end);
    double variance = fmax((search->squares[end] - search->squares[first] -
                            count * pow(mean_of(search, first, end), 2) - explained) /
                               count,
                           0);
    if (fabs(after - before) >
            fmax(least_shift * fmax(before, after), search->series->smallest / 5) &&
        explained > significant * significant * variance &&
        explained > explained_by_slope(search, first, end) + variance)
        vec_add(found, {false, first, cut, end, before, after});
}

void shifts_find(const struct series *series, shift_list *found)
{
    enum { SHORTEST_RUN = 4 };
    if (series->count <= SHORTEST_RUN)
        return;
    size_t room = series->count + 1;
    AUTO_FREE double *sums = mem_zeroed(3 * room, sizeof(*sums));
    struct search search = {series,
                            MAX(MIN(series->count / 8, LONGEST_SPIKE), SHORTEST_RUN),
                            find_spread(series),
                            sums,
                            sums + room,
                            sums + 2 * room};
    take_out_spikes(&search, found);
    vec_add(&search.cuts, 0);
    cut_up(&search, 0, series->count);
    vec_add(&search.cuts, series->count);
    for (const size_t *cut = search.cuts.at + 1; cut < vec_last(&search.cuts); cut++)
        judge_cut(&search, cut[-1], cut[0], cut[1], found);
    vec_free(&search.cuts);
}
