#include "collect/task_counts.h"

#include "base/clock.h"
#include "track/census.h"

enum { TICKS_TO_REPORT = 4 }; /* after its end; then its report is taken for lost */

struct member {
    uint32_t tid;
    struct site *site; /* of a root */
    struct site *twin;
    int64_t task_id;
    bool is_named, has_row;
    unsigned ticks_gone, reports;
    struct member_tallies {
        struct tally credited; /* scaled */
        struct tally reported; /* raw: its own, or for a root all its descendants' */
    } of[];
};

static struct plan *plan_of(const struct task_counts *counts)
{
    return counts->ledger->contexts->plan;
}

static struct member *new_member(const struct task_counts *counts, uint32_t tid)
{
    struct member *member =
        mem_zeroed(1, sizeof(*member) + plan_of(counts)->events.len * sizeof(*member->of));
    member->tid = tid;
    return member;
}

static void free_member(struct member *member)
{
    site_free(member->twin);
    free(member);
}

static void name_member(struct task_counts *counts, struct member *member, struct thread *thread,
                        int64_t time)
{
    member->task_id = ledger_task(counts->ledger, thread, time);
    member->is_named = true;
}

static void refresh(struct task_counts *counts, struct member *member)
{
    struct thread *thread = table_thread(&counts->ledger->tracker->table, member->tid);
    if (thread && !member->ticks_gone) {
        census_follow_cgroup(&counts->ledger->tracker->table, thread->image, clock_monotonic());
        name_member(counts, member, thread, INT64_MAX);
    }
    member->ticks_gone +=
        thread ? thread->ended || member->ticks_gone : member->is_named || !member->site;
}

static void open_twin(struct task_counts *counts, struct member *member)
{
    struct plan *plan = plan_of(counts);
    if (!plan->splits_tasks || plan->follow == FOLLOW_NONE ||
        (plan->is_confined && counts->descendants.count > plan->most_threads))
        return;
    /* If it has exited, its report is on the way. Else it stays in the total only. */
    struct error ignored;
    member->twin = site_new(member->tid, -1);
    if (site_open_on_thread(member->twin, plan, FOLLOW_NONE, 0, &ignored) < 0 ||
        !table_may_see(&counts->ledger->tracker->table, member->tid))
        site_free(TAKE(member->twin));
    else if (!member->site) /* a command itself is counted from its exec */
        site_enable(member->twin, true);
}

static void credit(struct task_counts *counts, struct member *member, size_t channel,
                   struct tally so_far)
{
    struct tally increment = tally_subtract(so_far, member->of[channel].credited);
    if (!member->is_named || tally_is_zero(increment))
        return;
    member->of[channel].credited = so_far;
    counts->attributed[channel] = tally_add(counts->attributed[channel], increment);
    if (member->task_id)
        ledger_enter(counts->ledger, channel, NO_CPU, member->task_id, increment);
    member->has_row |= member->task_id != NO_TASK;
}

/* Every thread that was counted gets a row, even if its share is not known. */
static void show_member(struct task_counts *counts, struct member *member)
{
    for (size_t channel = 0;
         !member->has_row && member->task_id && channel < plan_of(counts)->events.len; channel++)
        ledger_enter(counts->ledger, channel, NO_CPU, member->task_id, (struct tally){0});
}

static void retire(struct task_counts *counts, struct member *member)
{
    show_member(counts, member);
    map_remove(&counts->descendants, member->tid, 0);
    free_member(member);
}

static struct member *add_descendant(struct task_counts *counts, uint32_t tid)
{
    struct member *before = map_get_pointer(&counts->descendants, tid, 0);
    if (before &&
        before->twin) /* the tid is in use again; its report must not meet a stranger's twin */
        site_free(TAKE(before->twin));
    if (before)
        return before;
    struct member *member = new_member(counts, tid);
    map_put_pointer(&counts->descendants, tid, 0, member);
    vec_add(&counts->newcomers, tid);
    return member;
}

void task_counts_begin(struct task_counts *counts)
{
    const struct plan *plan = plan_of(counts);
    AUTO_MAP is_root = {0};
    vec_each(site, &counts->ledger->contexts->sites) {
        struct member *root = new_member(counts, (*site)->tid);
        root->site = *site;
        vec_add(&counts->roots, root);
        map_put(&is_root, root->tid, 0, 1);
        refresh(counts, root);
        open_twin(counts, root);
    }
    /* Threads that appeared while we attached have inherited their counters. */
    if (plan->scope == SCOPE_PROCESSES && plan->follow != FOLLOW_NONE) {
        map_each(slot, &counts->ledger->tracker->table.threads)
            if (!((struct thread *)slot->pointer)->ended && !map_get(&is_root, slot->a, 0))
                add_descendant(counts, slot->a);
    }
    counts->began = clock_monotonic();
}

void task_counts_note_fork(struct task_counts *counts, const struct task_event *fork)
{
    if (counts->began && plan_of(counts)->follow != FOLLOW_NONE)
        add_descendant(counts, fork->tid);
}

void task_counts_note_heads(struct task_counts *counts)
{
    counts->heads.len = 0;
    vec_each(site, &counts->ledger->contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->exits.control)
                vec_add(&counts->heads, ring_head(&context->exits));
}

static unsigned reports_expected(const struct site *site)
{
    unsigned count = 0;
    vec_each(context, &site->open)
        count += context->exits.control != NULL;
    return count;
}

static void add_share(struct task_counts *counts, struct member *root, struct member *member,
                      size_t channel, struct tally share)
{
    const struct pmu_event *event = &plan_of(counts)->events.at[channel];
    struct tally *reported = &member->of[channel].reported, before = tally_scale(*reported, event);
    *reported = tally_add(*reported, share);
    root->of[channel].reported = tally_add(root->of[channel].reported, share);
    counts->exited[channel] =
        tally_add(counts->exited[channel], tally_subtract(tally_scale(*reported, event), before));
}

static void take_report(struct task_counts *counts, struct member *root,
                        const struct context *context, const struct exit_reading *report)
{
    const struct plan *plan = plan_of(counts);
    const struct record_origin *who = &report->origin;
    struct member *member =
        map_get_pointer(&counts->descendants, who->tid, 0) ?: add_descendant(counts, who->tid);
    struct tally share = {(int64_t)report->reading.value,
                          context->is_first ? (int64_t)report->reading.enabled_ns : 0,
                          (int64_t)report->reading.running_ns};
    add_share(counts, root, member, context->channel, share);
    if (&plan->events.at[context->channel] == plan->timekeeper)
        add_share(counts, root, member, plan->clock - plan->events.at, tally_as_clock(share));
    if (++member->reports < reports_expected(root->site))
        return;

    name_member(counts, member,
                tracker_find(counts->ledger->tracker, who->pid, who->tid, who->time), who->time);
    for (size_t channel = 0; channel < plan->events.len; channel++)
        credit(counts, member, channel,
               tally_scale(member->of[channel].reported, &plan->events.at[channel]));
    retire(counts, member);
}

static void drain_reports(struct task_counts *counts, struct member *root, struct context *context,
                          uint64_t head, uint8_t *scratch)
{
    struct ring_record record;
    struct exit_reading report;
    if (head == context->exits.tail)
        return;
    while (ring_next(&context->exits, head, scratch, &record) > 0) {
        if (record.header.type == PERF_RECORD_LOST) {
            ledger_note_lost(counts->ledger, &record);
            counts->missed_some = true;
        } else if (record_parse_exit_reading(&record, &report) &&
                   report.origin.time >= counts->began) {
            take_report(counts, root, context, &report);
        }
    }
    ring_release(&context->exits);
}

void task_counts_drain(struct task_counts *counts, uint8_t *scratch)
{
    size_t ring = 0;
    vec_each(root, &counts->roots)
        vec_each(context, &(*root)->site->open)
            if (context->exits.control)
                drain_reports(counts, *root, context, counts->heads.at[ring++], scratch);

    vec_each(tid, &counts->newcomers) {
        struct member *member = map_get_pointer(&counts->descendants, *tid, 0);
        const struct thread *thread = table_thread(&counts->ledger->tracker->table, *tid);
        if (member && !member->twin && !member->reports && !(thread && thread->ended))
            open_twin(counts, member);
    }
    counts->newcomers.len = 0;
}

void task_counts_tick(struct task_counts *counts)
{
    VEC(struct member *) silent = {0};
    vec_each(root, &counts->roots)
        refresh(counts, *root);
    map_each(slot, &counts->descendants) {
        struct member *member = slot->pointer;
        refresh(counts, member);
        if (member->ticks_gone > TICKS_TO_REPORT)
            vec_add(&silent, member);
    }
    vec_each(member, &silent)
        retire(counts, *member);
    counts->missed_some |= silent.len > 0;
    vec_free(&silent);
}

static void read_twin(struct task_counts *counts, struct member *member)
{
    const struct plan *plan = plan_of(counts);
    struct tally raw[EVENT_MAX];
    if (!member->twin)
        return;
    site_read(member->twin, plan, raw);
    for (size_t channel = 0; channel < plan->events.len; channel++) {
        struct tally so_far = tally_scale(raw[channel], &plan->events.at[channel]);
        /* It starts a little late, so it must not undo what is known better. */
        if (so_far.enabled_ns > member->of[channel].credited.enabled_ns)
            credit(counts, member, channel, so_far);
    }
}

static void read_members(struct task_counts *counts)
{
    const struct plan *plan = plan_of(counts);
    bool rest_is_roots = !counts->descendants.count && !counts->missed_some;
    map_each(slot, &counts->descendants)
        read_twin(counts, slot->pointer);

    struct tally total[EVENT_MAX];
    memcpy(total, counts->exited, sizeof(total));
    vec_each(item, &counts->roots) {
        struct member *root = *item;
        struct tally raw[EVENT_MAX];
        if (!rest_is_roots)
            read_twin(counts, root);
        site_read(root->site, plan, raw);
        for (size_t channel = 0; channel < plan->events.len; channel++) {
            struct tally rest =
                tally_scale(tally_subtract(raw[channel], root->of[channel].reported),
                            &plan->events.at[channel]);
            total[channel] = tally_add(total[channel], rest);
            if (rest_is_roots)
                credit(counts, root, channel, rest);
        }
    }
    for (size_t channel = 0; channel < plan->events.len && !plan->only; channel++) {
        struct tally now = tally_subtract(total[channel], counts->attributed[channel]);
        struct tally increment = tally_subtract(now, counts->unattributed[channel]);
        counts->unattributed[channel] = now;
        if (!tally_is_zero(increment))
            ledger_enter(counts->ledger, channel, NO_CPU, NO_TASK, increment);
    }
}

void task_counts_read(struct task_counts *counts, bool is_last)
{
    vec_each(root, &counts->roots)
        if (!(*root)->ticks_gone)
            refresh(counts, *root);
    map_each(slot, &counts->descendants)
        if (!((struct member *)slot->pointer)->ticks_gone)
            refresh(counts, slot->pointer);
    if (plan_of(counts)->method == METHOD_COUNT_TASKS)
        read_members(counts);
    if (!is_last)
        return;
    vec_each(root, &counts->roots)
        show_member(counts, *root);
    map_each(slot, &counts->descendants)
        show_member(counts, slot->pointer);
}

void task_counts_halt(struct task_counts *counts)
{
    vec_each(root, &counts->roots)
        if ((*root)->twin)
            site_enable((*root)->twin, false);
    map_each(slot, &counts->descendants)
        if (((struct member *)slot->pointer)->twin)
            site_enable(((struct member *)slot->pointer)->twin, false);
}

void task_counts_free(struct task_counts *counts)
{
    vec_each(root, &counts->roots)
        free_member(*root);
    map_each(slot, &counts->descendants)
        free_member(slot->pointer);
    vec_free(&counts->roots);
    map_free(&counts->descendants);
    vec_free(&counts->newcomers);
    vec_free(&counts->heads);
}
