#include "collect/pace.h"

/* A tick wakes three threads and an inspector, so it is rarer while no task comes or goes. */
static const int64_t calm_tick = 500 * MILLISECOND, calm_after = 2 * SECOND;
/* With the waits for rules and for names, a sample is still committed within 2 s. */
static const int64_t leisurely_tick = 1400 * MILLISECOND;
/* In a storm of forks we rest between turns, but should still see files while their users live. */
static const int64_t shortest_pause = 4 * MILLISECOND, longest_pause = 25 * MILLISECOND;
/* So we do with this many CPUs' rings: each wakes us by itself, and a turn visits them all. */
enum { MANY_CPUS = 64 };

/* What lives for less than a sampling period leaves a sample at most, and often none. */
static int64_t pause_for(const struct plan *plan)
{
    if (plan_is_leisurely(plan))
        return longest_pause;
    bool is_timed = plan->method == METHOD_SAMPLE && plan_is_per_cpu(plan);
    return MAX(is_timed ? SECOND / (int64_t)plan_hz(plan) : 0, shortest_pause);
}

void pace_set(struct pace *pace, const run_list *runs)
{
    pace->pause = longest_pause;
    pace->is_leisurely = true;
    pace->has_many_rings = false;
    vec_each(run, runs) {
        pace->pause = MIN(pace->pause, pause_for(&(*run)->plan));
        pace->is_leisurely &= plan_is_leisurely(&(*run)->plan);
        pace->has_many_rings |= (*run)->contexts.cpus.len >= MANY_CPUS;
    }
}

void pace_note_turn(struct pace *pace, int64_t time, bool was_lively)
{
    if (!was_lively && (pace->is_leisurely || !pace->has_many_rings))
        return;
    if (pace->is_leisurely || time - pace->last_lively < pace->pause + shortest_pause)
        pace->paused_until = time + pace->pause;
    pace->last_lively = time;
}

int64_t pace_tick_interval(const struct pace *pace, const run_list *runs, int64_t now)
{
    bool is_calm = true;
    vec_each(run, runs)
        is_calm &= (*run)->plan.method == METHOD_SAMPLE && now - (*run)->last_news > calm_after;
    return pace->is_leisurely ? leisurely_tick : is_calm ? calm_tick : PACE_TICK;
}
