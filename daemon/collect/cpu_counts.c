#include "collect/cpu_counts.h"

#include "pmu/record.h"

/* A site's `state`. */
struct cpu_state {
    struct tally seen[EVENT_MAX]; /* raw, as far as it has been entered */
    struct record_origin running; /* who was switched in last */
    bool knows_running, has_gap;
};

static struct cpu_state *state_of(struct site *site)
{
    return site->state ?: (site->state = NEW(struct cpu_state));
}

void cpu_counts_read(struct ledger *ledger, bool is_last)
{
    const struct plan *plan = ledger->contexts->plan;
    vec_each(site, &ledger->contexts->sites) {
        struct tally now[EVENT_MAX], *seen = state_of(*site)->seen;
        site_read(*site, plan, now);
        vec_each(context, &(*site)->open) {
            int channel = context->channel;
            struct tally increment = tally_subtract(now[channel], seen[channel]);
            /* Time without a counter waits for the next stretch with one, which can stand for it.
             */
            if (increment.running_ns <= 0 && !is_last)
                increment = (struct tally){0};
            seen[channel] = tally_add(seen[channel], increment);
            ledger_enter(ledger, channel, (*site)->cpu, NO_TASK,
                         tally_scale(increment, &plan->events.at[channel]));
        }
    }
}

void cpu_counts_read_tasks(struct ledger *ledger)
{
    const struct plan *plan = ledger->contexts->plan;
    vec_each(item, &ledger->contexts->sites) {
        struct site *site = *item;
        struct tally *seen =
            site->state ?: (site->state = mem_zeroed(site->open.len, sizeof(*seen)));
        AUTO_FREE struct perf_reading *readings = mem_zeroed(site->open.len, sizeof(*readings));
        struct tally whole[EVENT_MAX] = {{0}};
        for (size_t i = 0; i < site->open.len; i++)
            if (context_read(&site->open.at[i], &readings[i]))
                tally_merge(&whole[site->open.at[i].channel], &readings[i]);

        for (size_t i = 0; i < site->open.len; i++) {
            const struct context *context = &site->open.at[i];
            if (context->channel < 0)
                continue;
            /* The kernel cannot tell time on another CPU from time without a counter; the sums can.
             */
            struct tally all = whole[context->channel],
                         now = {(int64_t)readings[i].value, 0, (int64_t)readings[i].running_ns};
            if (all.running_ns)
                now.enabled_ns = (int64_t)((__int128)now.running_ns *
                                           MAX(all.enabled_ns, all.running_ns) / all.running_ns);
            now = tally_scale(now, &plan->events.at[context->channel]);
            ledger_enter(ledger, context->channel, context->cpu, NO_TASK,
                         tally_subtract(now, seen[i]));
            seen[i] = now;
        }
    }
}

/* `who` is NULL if it is not known who ran. */
static void credit(struct ledger *ledger, struct site *site, const struct record_origin *who,
                   const struct tally *now)
{
    const struct plan *plan = ledger->contexts->plan;
    struct tally *seen = state_of(site)->seen;
    int64_t task = NO_TASK;
    if (who &&
        (plan_is_per_cpu(plan) || tracker_follows(ledger->tracker, who->pid, who->tid, who->time)))
        task = ledger_task(ledger, tracker_find(ledger->tracker, who->pid, who->tid, who->time),
                           who->time);
    vec_each(context, &site->open) {
        int channel = context->channel;
        if (channel < 0)
            continue;
        /* Members of a group wait for a counter together, the software ones too. */
        struct pmu_event event = plan->events.at[channel];
        event.is_grouped = true;
        if (task || !plan_discards(plan))
            ledger_enter(ledger, channel, site->cpu, task,
                         tally_scale(tally_subtract(now[channel], seen[channel]), &event));
        seen[channel] = now[channel];
    }
}

static void take_reading(struct ledger *ledger, struct site *site, const struct ring_record *record)
{
    struct cpu_state *state = state_of(site);
    struct group_reading reading;
    if (!record_parse_group(record, &reading))
        return;
    struct tally now[EVENT_MAX] = {{0}};
    vec_each(context, &site->open) {
        int64_t value =
            context->channel == CHANNEL_OF_TASKS ? 0 : (int64_t)cursor_u64(&reading.values);
        if (context->channel >= 0)
            now[context->channel] = (struct tally){value, reading.enabled_ns, reading.running_ns};
    }
    /* By its last switch a task has often given up its ids, but it had them when it came in. */
    if (reading.origin.tid > INT32_MAX && state->knows_running)
        reading.origin =
            (struct record_origin){0, state->running.pid, state->running.tid, reading.origin.time};
    if (!reading.values.failed)
        credit(ledger, site, state->has_gap ? NULL : &reading.origin, now);
    state->running = reading.origin;
    state->knows_running = true;
    state->has_gap = false;
}

void cpu_counts_drain_switches(struct ledger *ledger, struct ring *ring, uint64_t head,
                               uint8_t *scratch)
{
    struct site *site = contexts_site_of_cpu(ledger->contexts, ring->cpu);
    struct ring_record record;
    while (ring_next(ring, head, scratch, &record) > 0 && site) {
        struct cpu_state *state = state_of(site);
        if (record.header.type == PERF_RECORD_SAMPLE) {
            take_reading(ledger, site, &record);
        } else if (record.header.type == PERF_RECORD_LOST) {
            ledger_note_lost(ledger, &record);
            state->has_gap = true;
        } else if (record.header.type == PERF_RECORD_SWITCH_CPU_WIDE &&
                   !(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
            state->knows_running = record_parse_origin(&record, &state->running);
        }
    }
    ring_release(ring);
}

void cpu_counts_end_switches(struct ledger *ledger)
{
    enum { LONGEST_REST = 50000000 }; /* any more, and readings were lost with no word of it */
    vec_each(site, &ledger->contexts->sites) {
        struct cpu_state *state = state_of(*site);
        struct tally now[EVENT_MAX];
        site_read(*site, ledger->contexts->plan, now);
        bool is_known = state->knows_running && !state->has_gap &&
                        now[0].enabled_ns - state->seen[0].enabled_ns < LONGEST_REST;
        credit(ledger, *site, is_known ? &state->running : NULL, now);
    }
}
