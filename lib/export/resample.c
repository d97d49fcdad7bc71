#include "export/resample.h"

#include "wire/describe.h"

struct candidate {
    const struct entry *entry;
    int64_t span_ns; /* over which its weight came about, up to its time */
};

static int compare_candidates(const void *a, const void *b)
{
    const struct entry *first = ((const struct candidate *)a)->entry,
                       *second = ((const struct candidate *)b)->entry;
    int by_stack = COMPARE(first->task, second->task) ?: COMPARE(first->node, second->node);
    return by_stack ?: COMPARE(first, second);
}

static int compare_draws(const void *a, const void *b)
{
    const struct draw *first = a, *second = b;
    return COMPARE(first->time_ns, second->time_ns) ?: COMPARE(first->entry, second->entry);
}

/* Samples of the same thread and stack are neighbours, so that their roundings cancel. */
static struct candidate *list_candidates(const struct profile *profile)
{
    struct candidate *candidates = mem_zeroed(profile->entries.len, sizeof(*candidates));
    bool is_time = strcmp(profile->summary.unit, "nanoseconds") == 0;
    AUTO_MAP latest = {0}; /* by thread, the time of its sample before */
    vec_each(entry, &profile->entries) {
        int64_t thread = profile->selection.tasks.at[entry->task].thread_id;
        uint64_t before = map_get(&latest, thread, 0), span = before    ? entry->time_ns - before
                                                              : is_time ? entry->weight
                                                                        : 0;
        candidates[entry - profile->entries.at] =
            (struct candidate){entry, (int64_t)(is_time ? MIN(span, entry->weight) : span)};
        map_put(&latest, thread, 0, entry->time_ns);
    }
    qsort(candidates, profile->entries.len, sizeof(*candidates), compare_candidates);
    return candidates;
}

static uint64_t scale(uint64_t value, uint64_t times, uint64_t over)
{
    return (uint64_t)((unsigned __int128)value * times / over);
}

int resample(const struct profile *profile, draw_list *draws)
{
    uint64_t total = profile->summary.total, count = describe_equal_samples(&profile->summary);
    if (!total)
        return 0;
    TRY(query_check_view(profile->selection.query,
                         count * sizeof(struct draw) +
                             profile->entries.len * sizeof(struct candidate)));
    AUTO_FREE struct candidate *candidates = list_candidates(profile);
    uint64_t reached = 0;
    for (size_t i = 0; i < profile->entries.len; i++) {
        const struct entry *entry = candidates[i].entry;
        reached += entry->weight;
        uint64_t first = draws->len, end = MIN(scale(reached, count, total), count);
        for (uint64_t n = first; n < end; n++)
            vec_add(draws, {entry->time_ns -
                                (int64_t)scale(candidates[i].span_ns, end - 1 - n, end - first),
                            scale(total, n + 1, count) - scale(total, n, count), entry});
    }
    vec_sort(draws, compare_draws);
    return 0;
}
