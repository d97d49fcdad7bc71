#include "collect/pace.h"

/* A tick wakes three threads and an inspector, so it is rarer while no task comes or goes. */
static const int64_t quiet_tick = 500 * MILLISECOND, quiet_after = 2 * SECOND;
/* With the waits for rules and for names, a sample is still committed within 2 s. */
static const int64_t low_rate_tick = 1400 * MILLISECOND;
/* In a storm of forks we rest between passes, but should still see files while their users live. */
static const int64_t shortest_pause = 4 * MILLISECOND, longest_pause = 25 * MILLISECOND;
/* So we do with this many CPUs' rings: each wakes us by itself, and a pass visits them all. */
enum { MANY_CPUS = 64 };

/* What lives for less than a sampling period leaves a sample at most, and often none. */
static int64_t pause_for(const struct plan *plan)
{
    if (plan_has_low_rate(plan))
        return longest_pause;
    bool is_timed = plan_samples(plan) && plan_is_per_cpu(plan);
    return MAX(is_timed ? SECOND / (int64_t)plan_hz(plan) : 0, shortest_pause);
}

void pace_set(struct pace *pace, const run_list *runs)
{
    pace->pause = longest_pause;
    pace->has_low_rate = true;
    pace->has_many_rings = false;
    vec_each(run, runs) {
        pace->pause = MIN(pace->pause, pause_for(&(*run)->plan));
        pace->has_low_rate &= plan_has_low_rate(&(*run)->plan);
        pace->has_many_rings |= (*run)->contexts.cpus.len >= MANY_CPUS;
    }
}

void pace_note_pass(struct pace *pace, int64_t time, bool had_task_events)
{
    if (!had_task_events && (pace->has_low_rate || !pace->has_many_rings))
        return;
    if (pace->has_low_rate || time - pace->last_task_event < pace->pause + shortest_pause)
        pace->paused_until = time + pace->pause;
    pace->last_task_event = time;
}

int64_t pace_tick_interval(const struct pace *pace, const run_list *runs, int64_t now)
{
    bool is_quiet = true;
    vec_each(run, runs)
        is_quiet &=
            plan_samples(&(*run)->plan) && now - (*run)->task_rings.last_event > quiet_after;
    return pace->has_low_rate ? low_rate_tick : is_quiet ? quiet_tick : PACE_TICK;
}
