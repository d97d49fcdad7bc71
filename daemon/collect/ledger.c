#include "collect/ledger.h"

#include "pmu/record.h"

void ledger_enter(struct ledger *ledger, size_t channel, int cpu, int64_t task_id,
                  struct tally increment)
{
    uint64_t key = (uint64_t)(cpu + 1) << 8 | channel;
    if (!map_get(&ledger->numbers, task_id, key)) {
        vec_add(&ledger->pending, {.task_id = task_id, .cpu = cpu, .channel = channel});
        map_put(&ledger->numbers, task_id, key, ledger->pending.len);
    }
    struct count_row *row = &ledger->pending.at[map_get(&ledger->numbers, task_id, key) - 1];
    row->value += increment.value;
    row->enabled_ns += increment.enabled_ns;
    row->running_ns += increment.running_ns;
    ledger->totals[channel] = tally_add(ledger->totals[channel], increment);
}

int64_t ledger_task(struct ledger *ledger, struct thread *thread, int64_t time)
{
    if (!plan_admits(ledger->contexts->plan, thread_name_at(thread, time)->comm))
        return NO_TASK;
    return table_task_id(&ledger->tracker->table, thread, time, *ledger->batch);
}

void ledger_note_lost(struct ledger *ledger, const struct ring_record *record)
{
    losses_add(&(*ledger->batch)->losses, LOSS_COUNT_RECORDS, record_lost_count(record),
               record_time(record) + ledger->tracker->table.wall_offset);
}

void ledger_close_reading(struct ledger *ledger, int64_t unix_ns)
{
    /* Every reading shows every event, so that an interval in which nothing ran is there too. */
    bool has_row[EVENT_MAX] = {false};
    vec_each(row, &ledger->pending)
        has_row[row->channel] = true;
    for (size_t channel = 0; channel < ledger->contexts->plan->events.len; channel++)
        if (!has_row[channel])
            ledger_enter(ledger, channel, NO_CPU, NO_TASK, (struct tally){0});

    vec_each(row, &ledger->pending) {
        row->time_ns = unix_ns;
        vec_add(&(*ledger->batch)->counts, *row);
    }
    ledger_free(ledger);
}

void ledger_carry_over(struct ledger *ledger, const struct tally sums[EVENT_MAX])
{
    for (size_t channel = 0; channel < EVENT_MAX; channel++) {
        if (tally_is_zero(sums[channel]))
            continue;
        ledger_enter(ledger, channel, NO_CPU, NO_TASK, sums[channel]);
        ledger->totals[channel] = tally_subtract(ledger->totals[channel], sums[channel]);
    }
}

void ledger_free(struct ledger *ledger)
{
    vec_free(&ledger->pending);
    map_free(&ledger->numbers);
}
