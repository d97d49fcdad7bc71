#include "collect/waits.h"

#include "base/clock.h"
#include "track/procfs.h"

enum { SLICES_PER_SECOND = 500 }; /* with more threads waiting, slices get longer than a second */

struct wait {
    unsigned references;
    uint32_t pid, tid;
    int cpu;
    int64_t began, stored_until, ended; /* `ended` is 0 while it lasts */
    bool is_preempted;
    enum cut cut;
    VEC(struct code_address)
    frames; /* references, after a place for the reason; empty until unwound */
};

struct turn {
    int64_t time;
    uint32_t tid;
    enum { TURN_OUT, TURN_PREEMPTED, TURN_IN } kind;
    struct wait *wait; /* of TURN_OUT; a reference */
};

static void drop(struct wait *wait)
{
    if (!wait || --wait->references)
        return;
    for (size_t i = 1; i < wait->frames.len; i++)
        module_unref(wait->frames.at[i].module);
    vec_free(&wait->frames);
    free(wait);
}

static struct module *reason_of(struct waits *waits, const struct wait *wait)
{
    struct module **reason = wait->is_preempted ? &waits->preempted : &waits->sleeping;
    if (!*reason) {
        *reason = module_new(MODULE_UNKNOWN, "[" SCHEMA_OFF_CPU "]", -1);
        (*reason)->symbol = mem_strdup(wait->is_preempted ? "[preempted]" : "[sleeping]");
    }
    return *reason;
}

static void store(struct waits *waits, struct wait *wait, int64_t until)
{
    if (!wait->frames.len || until <= wait->stored_until)
        return;
    struct table *table = &waits->tracker->table;
    struct batch *batch = *waits->batch;
    struct thread *thread = tracker_find(waits->tracker, wait->pid, wait->tid, until - 1);
    struct sample_row row = {.time_ns = until + table->wall_offset,
                             .task_id = table_task_id(table, thread, until - 1, batch),
                             .weight = until - wait->stored_until,
                             .cpu = wait->cpu,
                             .channel = waits->plan->off_cpu - waits->plan->events.at,
                             .cut = wait->cut};
    wait->frames.at[0].module = reason_of(waits, wait);
    batch->taken++;
    batch_add_sample(batch, row, wait->frames.at, wait->frames.len);
    waits->weight += row.weight;
    wait->stored_until = until;
}

struct wait *waits_note_out(struct waits *waits, const struct record_origin *who, int cpu)
{
    struct wait *wait = NEW(struct wait);
    *wait = (struct wait){2, who->pid, who->tid, cpu, who->time, who->time};
    vec_add(&waits->turns, {who->time, who->tid, TURN_OUT, wait});
    return wait;
}

void waits_give_stack(struct waits *waits, struct wait *wait, const struct trace *trace)
{
    wait->cut = trace->cut;
    vec_reserve(&wait->frames, trace->count + 1);
    vec_add(&wait->frames, {0});
    for (size_t i = 0; i < trace->count; i++)
        vec_add(&wait->frames, {module_ref(trace->frames[i].module), trace->frames[i].offset});
    if (wait->ended)
        store(waits, wait, wait->ended);
    drop(wait);
}

void waits_note_switch(struct waits *waits, const struct ring_record *record)
{
    struct record_origin who;
    bool is_out = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    if (record_parse_origin(record, &who) && who.tid &&
        (!is_out || (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)))
        vec_add(&waits->turns, {who.time, who.tid, is_out ? TURN_PREEMPTED : TURN_IN});
}

/* Only its last instruction can be had without reading its memory. */
static void open_blocked(struct waits *waits, const struct thread *thread, int64_t time,
                         struct trace *trace)
{
    const struct table *table = &waits->tracker->table;
    struct proc_stat stat;
    if (procfs_stat(table->proc, thread->row.tid, &stat) < 0 || stat.dead || stat.state == 'R')
        return;
    uint64_t address = procfs_blocked_at(table->proc, thread->row.tid);
    trace->count = 0;
    if (address)
        unwind_chain(cursor_over(&address, sizeof(address)), &thread->image->space, time, trace);
    trace->cut = CUT_BLOCKED;
    struct record_origin who = {0, thread->image->row.pid, thread->row.tid, time};
    waits_give_stack(waits, waits_note_out(waits, &who, (int)stat.cpu), trace);
}

void waits_begin(struct waits *waits, int64_t time)
{
    const struct plan *plan = waits->plan;
    const struct table *table = &waits->tracker->table;
    AUTO_FREE struct trace *trace = NEW(struct trace);
    waits->next_slice = time + SECOND;
    map_each(slot, &table->threads) {
        const struct thread *thread = slot->pointer;
        if (!thread->ended && thread->row.tid && plan_admits(plan, thread->row.comm) &&
            table_lists(table, thread->image) &&
            (plan->scope != SCOPE_THREADS || id_list_has(&plan->ids, thread->row.tid)))
            open_blocked(waits, thread, time, trace);
    }
}

/* A thread's last switch is followed by none. */
static bool is_dead(const struct waits *waits, const struct wait *wait, int64_t time)
{
    const struct thread *thread = table_thread(&waits->tracker->table, wait->tid);
    return !thread ||
           (thread->ended && thread->ended < time - SECOND / 10 && thread->ended <= wait->began) ||
           thread->started > wait->began + SECOND;
}

static void take_turn(struct waits *waits, const struct turn *turn)
{
    struct wait *wait = map_get_pointer(&waits->open, turn->tid, 0);
    if (wait && turn->kind == TURN_PREEMPTED) {
        wait->is_preempted = true;
        return;
    }
    /* If it goes out twice, its coming in was lost, and nobody knows how long it waited. */
    if (wait && turn->kind == TURN_IN && !is_dead(waits, wait, turn->time))
        store(waits, wait, wait->ended = turn->time);
    drop(wait);
    if (turn->kind == TURN_OUT)
        map_put_pointer(&waits->open, turn->tid, 0, turn->wait);
    else if (wait)
        map_remove(&waits->open, turn->tid, 0);
}

static bool goes_on(const struct waits *waits, const struct wait *wait)
{
    const struct table *table = &waits->tracker->table;
    const struct thread *thread = table_thread(table, wait->tid);
    struct proc_stat stat;
    if (!thread || (thread->ended && thread->ended <= wait->began))
        return false;
    return !waits->has_lost ||
           (procfs_stat(table->proc, wait->tid, &stat) == 0 && !stat.dead && stat.state != 'R');
}

static void slice(struct waits *waits, int64_t time, bool is_last)
{
    struct map kept = {0};
    map_each(slot, &waits->open) {
        struct wait *wait = slot->pointer;
        bool is_real = goes_on(waits, wait);
        wait->ended = is_real && is_last ? time : 0;
        if (is_real)
            store(waits, wait, time);
        if (is_real && !is_last)
            map_put_pointer(&kept, wait->tid, 0, wait);
        else
            drop(wait);
    }
    map_free(&waits->open);
    waits->open = kept;
    waits->has_lost = false;
    waits->next_slice = time + MAX(SECOND, (int64_t)kept.count * SECOND / SLICES_PER_SECOND);
}

static int compare_turns(const void *a, const void *b)
{
    const struct turn *first = a, *second = b;
    return COMPARE(first->time, second->time) ?: COMPARE(first->kind, second->kind);
}

void waits_advance(struct waits *waits, int64_t time, bool is_last)
{
    vec_sort(&waits->turns, compare_turns);
    size_t kept = 0;
    vec_each(turn, &waits->turns) {
        if (turn->time <= time)
            take_turn(waits, turn);
        else
            waits->turns.at[kept++] = *turn;
    }
    waits->turns.len = kept;
    if (is_last || (waits->next_slice && time >= waits->next_slice))
        slice(waits, time, is_last);
}

void waits_free(struct waits *waits)
{
    vec_each(turn, &waits->turns)
        drop(turn->wait);
    map_each(slot, &waits->open)
        drop(slot->pointer);
    vec_free(&waits->turns);
    map_free(&waits->open);
    module_unref(waits->sleeping);
    module_unref(waits->preempted);
}
