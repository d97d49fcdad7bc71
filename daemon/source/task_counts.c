#include "source/task_counts.h"

#include "base/clock.h"
#include "pmu/record.h"
#include "track/cgroups.h"

enum { TICKS_TO_REPORT = 4 }; /* after its end; then its report is taken for lost */

struct task_counts {
    struct source source;
    VEC(struct member *) roots; /* one for each site */
    struct map descendants;     /* by tid, until they have reported */
    VEC(uint32_t) new_tids;     /* that may need a counter of their own */
    VEC(uint64_t) heads;
    struct tally exited[MAX_CHANNELS], attributed[MAX_CHANNELS],
        unattributed[MAX_CHANNELS]; /* scaled */
    int64_t began;                  /* 0 until then */
    bool missed_some;               /* so the rest is not the roots' alone */
};

struct member {
    uint32_t tid;
    struct site *site;         /* of a root */
    struct site *own_counters; /* counters for this thread alone, or NULL */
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
    return counts->source.contexts->plan;
}

static struct table *table_of(const struct task_counts *counts)
{
    return &counts->source.pipeline->tracker->table;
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
    site_free(member->own_counters);
    free(member);
}

static void name_member(struct task_counts *counts, struct member *member, struct thread *thread,
                        int64_t time)
{
    member->task_id = pipeline_task(counts->source.pipeline, thread, time);
    member->is_named = true;
}

static void refresh(struct task_counts *counts, struct member *member)
{
    struct thread *thread = table_thread(table_of(counts), member->tid);
    if (thread && !member->ticks_gone) {
        cgroups_follow(&counts->source.pipeline->tracker->context, thread->image,
                       clock_monotonic());
        name_member(counts, member, thread, INT64_MAX);
    }
    member->ticks_gone +=
        thread ? thread->ended || member->ticks_gone : member->is_named || !member->site;
}

static void open_own_counters(struct task_counts *counts, struct member *member)
{
    struct plan *plan = plan_of(counts);
    if (!plan->splits_tasks || plan->follow == FOLLOW_NONE ||
        (plan->is_confined && counts->descendants.count > plan->most_threads))
        return;
    /* If it has exited, its report is on the way. Else it stays in the total only. */
    struct error ignored;
    member->own_counters = site_new(member->tid, -1);
    if (site_open_on_thread(member->own_counters, plan, FOLLOW_NONE, 0, &ignored) < 0 ||
        !track_may_see(&counts->source.pipeline->tracker->context, member->tid))
        site_free(TAKE(member->own_counters));
    else if (!member->site) /* a command itself is counted from its exec */
        site_enable(member->own_counters, true);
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
        increments_add(&counts->source.pipeline->increments, channel, NO_CPU, member->task_id,
                       increment);
    member->has_row |= member->task_id != NO_TASK;
}

/* Every thread that was counted gets a row, even if its share is not known. */
static void show_member(struct task_counts *counts, struct member *member)
{
    for (size_t channel = 0;
         !member->has_row && member->task_id && channel < plan_of(counts)->events.len; channel++)
        increments_add(&counts->source.pipeline->increments, channel, NO_CPU, member->task_id,
                       (struct tally){0});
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
    if (before && before->own_counters) /* the tid is in use again; its report must not meet another
                                           thread's counter */
        site_free(TAKE(before->own_counters));
    if (before)
        return before;
    struct member *member = new_member(counts, tid);
    map_put_pointer(&counts->descendants, tid, 0, member);
    vec_add(&counts->new_tids, tid);
    return member;
}

static void begin(struct source *source, int64_t time)
{
    (void)time;
    struct task_counts *counts = (struct task_counts *)source;
    const struct plan *plan = plan_of(counts);
    AUTO_MAP is_root = {0};
    vec_each(site, &counts->source.contexts->sites) {
        struct member *root = new_member(counts, (*site)->tid);
        root->site = *site;
        vec_add(&counts->roots, root);
        map_put(&is_root, root->tid, 0, 1);
        refresh(counts, root);
        open_own_counters(counts, root);
    }
    /* Threads that appeared while we attached have inherited their counters. */
    if (plan->scope == SCOPE_PROCESSES && plan->follow != FOLLOW_NONE) {
        map_each(slot, &table_of(counts)->threads)
            if (!((struct thread *)slot->pointer)->ended && !map_get(&is_root, slot->a, 0))
                add_descendant(counts, slot->a);
    }
    counts->began = clock_monotonic();
}

static void note_fork(struct source *source, const struct task_event *fork)
{
    struct task_counts *counts = (struct task_counts *)source;
    if (counts->began && plan_of(counts)->follow != FOLLOW_NONE)
        add_descendant(counts, fork->tid);
}

static void mark(struct source *source)
{
    struct task_counts *counts = (struct task_counts *)source;
    counts->heads.len = 0;
    vec_each(site, &counts->source.contexts->sites)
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
                tracker_find(counts->source.pipeline->tracker, who->pid, who->tid, who->time),
                who->time);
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
            pipeline_count_lost_metadata(counts->source.pipeline, LOSS_COUNT_RECORDS,
                                         record_lost_count(&record), record_time(&record));
            counts->missed_some = true;
        } else if (record_parse_exit_reading(&record, &report) &&
                   report.origin.time >= counts->began) {
            take_report(counts, root, context, &report);
        }
    }
    ring_release(&context->exits);
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    (void)until, (void)is_last;
    uint8_t *scratch = source->pipeline->shared->scratch;
    struct task_counts *counts = (struct task_counts *)source;
    size_t ring = 0;
    vec_each(root, &counts->roots)
        vec_each(context, &(*root)->site->open)
            if (context->exits.control)
                drain_reports(counts, *root, context, counts->heads.at[ring++], scratch);

    vec_each(tid, &counts->new_tids) {
        struct member *member = map_get_pointer(&counts->descendants, *tid, 0);
        const struct thread *thread = table_thread(table_of(counts), *tid);
        if (member && !member->own_counters && !member->reports && !(thread && thread->ended))
            open_own_counters(counts, member);
    }
    counts->new_tids.len = 0;
}

/* Keeps up with the threads' names, before the table forgets those that ended. */
static void tick(struct source *source)
{
    struct task_counts *counts = (struct task_counts *)source;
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

static void read_own_counters(struct task_counts *counts, struct member *member)
{
    const struct plan *plan = plan_of(counts);
    struct tally raw[MAX_CHANNELS];
    if (!member->own_counters)
        return;
    site_read(member->own_counters, plan, raw);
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
        read_own_counters(counts, slot->pointer);

    struct tally total[MAX_CHANNELS];
    memcpy(total, counts->exited, sizeof(total));
    vec_each(item, &counts->roots) {
        struct member *root = *item;
        struct tally raw[MAX_CHANNELS];
        if (!rest_is_roots)
            read_own_counters(counts, root);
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
            increments_add(&counts->source.pipeline->increments, channel, NO_CPU, NO_TASK,
                           increment);
    }
}

static void read_counters(struct source *source, bool is_last)
{
    struct task_counts *counts = (struct task_counts *)source;
    vec_each(root, &counts->roots)
        if (!(*root)->ticks_gone)
            refresh(counts, *root);
    map_each(slot, &counts->descendants)
        if (!((struct member *)slot->pointer)->ticks_gone)
            refresh(counts, slot->pointer);
    if (plan_counts_on_threads(plan_of(counts)))
        read_members(counts);
    if (!is_last)
        return;
    vec_each(root, &counts->roots)
        show_member(counts, *root);
    map_each(slot, &counts->descendants)
        show_member(counts, slot->pointer);
}

static void stop(struct source *source)
{
    struct task_counts *counts = (struct task_counts *)source;
    vec_each(root, &counts->roots)
        if ((*root)->own_counters)
            site_enable((*root)->own_counters, false);
    map_each(slot, &counts->descendants)
        if (((struct member *)slot->pointer)->own_counters)
            site_enable(((struct member *)slot->pointer)->own_counters, false);
}

static void free_counts(struct source *source)
{
    struct task_counts *counts = (struct task_counts *)source;
    vec_each(root, &counts->roots)
        free_member(*root);
    map_each(slot, &counts->descendants)
        free_member(slot->pointer);
    vec_free(&counts->roots);
    map_free(&counts->descendants);
    vec_free(&counts->new_tids);
    vec_free(&counts->heads);
    free(counts);
}

static void list_descriptors(const struct source *source, fd_list *fds)
{
    vec_each(site, &source->contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->exits.control)
                vec_add(fds, context->exits.fd);
}

static void note_lost_tasks(struct source *source)
{
    ((struct task_counts *)source)->missed_some = true;
}

struct source *task_counts_new(struct source base)
{
    static const struct source_ops ops = {.descriptors = list_descriptors,
                                          .begin = begin,
                                          .mark = mark,
                                          .drain = drain,
                                          .tick = tick,
                                          .read_counters = read_counters,
                                          .stop = stop,
                                          .free = free_counts,
                                          .note_fork = note_fork,
                                          .note_lost_tasks = note_lost_tasks};
    return source_new(sizeof(struct task_counts), base, &ops);
}
