#include "pipeline/increments.h"

enum { CHANNEL_BITS = 8 };
_Static_assert(MAX_CHANNELS <= 1 << CHANNEL_BITS, "a channel must fit its place in a key");

void increments_add(struct increments *increments, size_t channel, int cpu, int64_t task_id,
                    struct tally increment)
{
    uint64_t key = (uint64_t)(cpu + 1) << CHANNEL_BITS | channel;
    if (!map_get(&increments->numbers, task_id, key)) {
        vec_add(&increments->pending, {.task_id = task_id, .cpu = cpu, .channel = channel});
        map_put(&increments->numbers, task_id, key, increments->pending.len);
    }
    struct count_row *row =
        &increments->pending.at[map_get(&increments->numbers, task_id, key) - 1];
    row->value += increment.value;
    row->enabled_ns += increment.enabled_ns;
    row->running_ns += increment.running_ns;
    increments->totals[channel] = tally_add(increments->totals[channel], increment);
}

void increments_close_reading(struct increments *increments, size_t channels, int64_t unix_ns,
                              struct batch *batch)
{
    /* Every reading shows every event, so that an interval in which nothing ran is there too. */
    bool has_row[MAX_CHANNELS] = {false};
    vec_each(row, &increments->pending)
        has_row[row->channel] = true;
    for (size_t channel = 0; channel < channels; channel++)
        if (!has_row[channel])
            increments_add(increments, channel, NO_CPU, NO_TASK, (struct tally){0});

    vec_each(row, &increments->pending) {
        row->time_ns = unix_ns;
        vec_add(&batch->counts, *row);
    }
    increments_release(increments);
}

void increments_carry_over(struct increments *increments, const struct tally sums[MAX_CHANNELS])
{
    for (size_t channel = 0; channel < MAX_CHANNELS; channel++) {
        if (tally_is_zero(sums[channel]))
            continue;
        increments_add(increments, channel, NO_CPU, NO_TASK, sums[channel]);
        increments->totals[channel] = tally_subtract(increments->totals[channel], sums[channel]);
    }
}

void increments_release(struct increments *increments)
{
    vec_free(&increments->pending);
    map_free(&increments->numbers);
}
