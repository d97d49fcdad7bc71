#include "pmu/slots.h"

static int find_slots(const pmu_event_list *events, size_t first)
{
    enum { SLOTS = 0x400 };
    for (size_t at = first; at < events->len; at++)
        vec_each(variant, &events->at[at].variants)
            if (variant->attr.type == PERF_TYPE_RAW && variant->attr.config == SLOTS)
                return (int)at;
    return -1;
}

static size_t leader_of(const pmu_event_list *events, size_t index)
{
    while (events->at[index].follows_leader)
        index--;
    return index;
}

static void move_to_front(pmu_event_list *events, size_t index, size_t leader)
{
    struct pmu_event event = pmu_event_take(events, index);
    event.follows_leader = false;
    events->at[leader].follows_leader = true;
    pmu_event_put(events, leader, event);
}

static int add_slots(struct plan *plan, size_t user, struct error *error)
{
    pmu_event_list *events = &plan->events;
    bool is_optional = events->at[user].is_optional;
    const struct perf_event_attr *modes = &vec_last(&events->at[user].variants)->attr;
    TRY(pmu_event_parse(modes->exclude_kernel ? "slots:u"
                        : modes->exclude_user ? "slots:k"
                                              : "slots",
                        SYSFS_PMUS, events, error));
    vec_last(events)->is_optional = is_optional;
    if (find_slots(events, events->len - 1) < 0)
        return fail(error, ENOTSUP, "this PMU's event slots is not the one that top-down needs");
    plan_notice(plan, "also counting slots, since top-down events are shares of them");
    move_to_front(events, events->len - 1, leader_of(events, user));
    return 0;
}

/* Returns whether the events have moved, or a failure. */
static int place(struct plan *plan, size_t first, size_t user, struct error *error)
{
    pmu_event_list *events = &plan->events;
    int slots = find_slots(events, first);
    if (slots < 0)
        return add_slots(plan, user, error) ?: true;
    if (events->at[slots].follows_leader) {
        move_to_front(events, slots, leader_of(events, slots));
        return true;
    }
    if (leader_of(events, user) == (size_t)slots)
        return false;
    struct pmu_event event = pmu_event_take(events, user);
    slots -= user < (size_t)slots;
    event.follows_leader = true;
    pmu_event_put(events, slots + pmu_event_group_size(events, slots), event);
    return true;
}

int slots_lead(struct plan *plan, size_t first, struct error *error)
{
    for (size_t at = first; at < plan->events.len;) {
        int has_moved = plan->events.at[at].needs_slots ? place(plan, first, at, error) : false;
        TRY(has_moved);
        at = has_moved ? first : at + 1;
    }
    return 0;
}
