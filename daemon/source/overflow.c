#include "source/overflow.h"

#include "base/clock.h"

static struct lost_records count_up_to(struct overflow *overflow, uint64_t total, int64_t time)
{
    if (total <= overflow->counted)
        return (struct lost_records){0};
    struct lost_records lost = {.count = total - overflow->counted,
                                .since =
                                    overflow->room_time ? MIN(overflow->last_time, time) : time,
                                .until = MIN(overflow->room_time ?: time, time),
                                .ring_was_full = overflow->room_time};
    overflow->counted = total;
    return lost;
}

struct lost_records overflow_note(struct overflow *overflow, const struct ring *ring,
                                  const struct ring_record *record)
{
    int64_t time = MAX(record_time(record), overflow->last_time);
    struct lost_records lost = {0};
    if (record->header.type == PERF_RECORD_LOST)
        lost = count_up_to(overflow, overflow->reported += record_lost_count(record), time);
    overflow->last_time = time;
    if (time > overflow->room_time)
        overflow->room_time = 0;
    /* Room for two, since the kernel may write another before the caller releases this one. */
    if (ring_has_filled(ring, 2 * overflow->largest_record)) {
        overflow->room_time = clock_monotonic();
        overflow->needs_total = true;
    }
    return lost;
}

struct lost_records overflow_settle(struct overflow *overflow, uint64_t total, int64_t time)
{
    overflow->needs_total = false;
    return count_up_to(overflow, total, time);
}
