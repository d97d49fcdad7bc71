#include "collect/waits.h"

#include "base/clock.h"
#include "base/text.h"
#include "track/procfs.h"

enum {
    MANY_WAITS = 500,
    LARGEST_BATCH = 64 << 20,
    SWITCH_ROOM = 128, /* for a switch record, and the record of a loss before it */
};

struct wait {
    unsigned references;
    uint32_t pid, tid;
    int cpu;
    int64_t began, stored_until, ended; /* `ended` is 0 while it lasts */
    int64_t seen;                       /* when /proc showed it, if no record did */
    struct proc_place place;            /* zero if unknown */
    bool has_reason, is_preempted;
    bool is_uncounted; /* it began with a sample, which is neither stored nor counted as lost */
    enum cut cut;
    /* References, after a place for the reason; empty until unwound. */
    VEC(struct code_address) frames;
};

/* TURN_OUT is from a sample, and the next three are from switch records. A fork is a TURN_IN. */
struct turn {
    int64_t time;
    uint32_t tid;
    enum { TURN_OUT, TURN_ASLEEP, TURN_PREEMPTED, TURN_IN, TURN_BLACKOUT } kind;
    union {
        struct wait *wait; /* of TURN_OUT; a reference */
        int64_t until;     /* of TURN_BLACKOUT */
    };
};

struct blackout {
    int64_t since, until;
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

/* After a long stall: the time before the batch's last row, in more rows that share its frames. */
static void store_earlier_rows(struct batch *batch, int64_t length)
{
    struct sample_row row = *vec_last(&batch->samples);
    for (; length > 0; length -= SCHEMA_LONGEST_WAIT_NS) {
        row.time_ns -= SCHEMA_LONGEST_WAIT_NS;
        row.weight = MIN(length, SCHEMA_LONGEST_WAIT_NS);
        batch->taken++;
        if (batch_bytes(batch) < LARGEST_BATCH)
            vec_add(&batch->samples, row);
        else
            losses_add(&batch->losses, LOSS_STORE_BEHIND, 1, row.time_ns);
    }
}

static void store(struct waits *waits, struct wait *wait, int64_t until)
{
    /* What /proc showed later may have been another wait. */
    if (!wait->frames.len || until <= wait->stored_until || until < wait->seen)
        return;
    struct table *table = &waits->tracker->table;
    struct batch *batch = *waits->batch;
    struct thread *thread = tracker_find(waits->tracker, wait->pid, wait->tid, until - 1);
    struct sample_row row = {.time_ns = until + table->wall_offset,
                             .task_id = table_task_id(table, thread, until - 1, batch),
                             .weight = MIN(until - wait->stored_until, SCHEMA_LONGEST_WAIT_NS),
                             .cpu = wait->cpu,
                             .channel = waits->plan->off_cpu - waits->plan->events.at,
                             .cut = wait->cut};
    wait->frames.at[0].module = reason_of(waits, wait);
    batch->taken++;
    batch_add_sample(batch, row, wait->frames.at, wait->frames.len);
    waits->weight += until - wait->stored_until;
    if (until - wait->stored_until > SCHEMA_LONGEST_WAIT_NS)
        store_earlier_rows(batch, until - wait->stored_until - SCHEMA_LONGEST_WAIT_NS);
    wait->stored_until = until;
}

static struct wait *new_wait(uint32_t pid, uint32_t tid, int cpu, int64_t time)
{
    struct wait *wait = NEW(struct wait);
    *wait = (struct wait){1, pid, tid, cpu, time, time};
    return wait;
}

struct wait *waits_note_out(struct waits *waits, const struct sample *sample, int cpu)
{
    const struct record_origin *who = &sample->origin;
    struct wait *wait = new_wait(who->pid, who->tid, cpu, who->time);
    wait->references++;
    wait->is_uncounted = true;
    wait->place =
        (struct proc_place){sample->user.registers[ARCH_SP], sample->user.registers[ARCH_PC]};
    vec_add(&waits->turns, {who->time, who->tid, TURN_OUT, .wait = wait});
    return wait;
}

static void set_stack(struct wait *wait, const struct code_address *frames, size_t count,
                      enum cut cut)
{
    wait->cut = cut;
    vec_reserve(&wait->frames, count + 1);
    vec_add(&wait->frames, {0});
    for (size_t i = 0; i < count; i++)
        vec_add(&wait->frames, {module_ref(frames[i].module), frames[i].offset});
}

void waits_give_stack(struct waits *waits, struct wait *wait, const struct trace *trace)
{
    set_stack(wait, trace->frames, trace->count, trace->cut);
    if (wait->ended)
        store(waits, wait, wait->ended);
    drop(wait);
}

void waits_note_switch(struct waits *waits, const struct ring_record *record)
{
    struct record_origin who;
    if (!record_parse_origin(record, &who) || !who.tid)
        return;
    vec_add(&waits->turns,
            {who.time, who.tid,
             !(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT)        ? TURN_IN
             : record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? TURN_PREEMPTED
                                                                         : TURN_ASLEEP});
}

void waits_note_fork(struct waits *waits, uint32_t tid, int64_t time)
{
    const struct plan *plan = waits->plan;
    if (plan->off_cpu && tid && (plan_is_per_cpu(plan) || plan->follow != FOLLOW_NONE))
        vec_add(&waits->turns, {time, tid, TURN_IN});
}

void waits_release_record(struct waits *waits, struct ring *ring, const struct ring_record *record)
{
    uint64_t end = ring->control->data_tail + ring->size, head = ring_head(ring);
    ring_release(ring);
    if (head + SWITCH_ROOM <= end) /* it may have filled just before the release */
        head = ring_head(ring);
    if (head + SWITCH_ROOM > end && head <= end)
        map_put(&waits->brims, ring->cpu, head, clock_monotonic());
    int64_t until = waits->brims.count ? (int64_t)map_get(&waits->brims, ring->cpu, ring->tail) : 0;
    if (!until)
        return;
    map_remove(&waits->brims, ring->cpu, ring->tail);
    struct record_origin last;
    if (record->header.type == PERF_RECORD_SAMPLE)
        last.time = record_sample_time(record);
    else if (!record_parse_origin(record, &last))
        last.time = 0;
    vec_add(&waits->turns, {MIN(last.time, until), .kind = TURN_BLACKOUT, .until = until});
}

/* Not one that is only waiting for a CPU: /proc does not tell that from running. */
static bool is_blocked(const struct table *table, uint32_t tid, struct proc_stat *stat)
{
    return procfs_stat(table->proc, tid, stat) == 0 && !stat->dead && stat->state != 'R';
}

/*
 * A wait from `time` for a thread that is blocked now, or NULL. Only its last instruction can be
 * had without reading its memory, unless it is still where `before` began, which then goes on.
 */
static struct wait *find_blocked(const struct waits *waits, const struct thread *thread,
                                 int64_t time, struct wait *before, struct trace *trace)
{
    const struct table *table = &waits->tracker->table;
    struct proc_stat stat;
    if (!is_blocked(table, thread->row.tid, &stat))
        return NULL;
    struct proc_place place = procfs_blocked_at(table->proc, thread->row.tid);
    bool is_same =
        before && place.pc && place.pc == before->place.pc && place.sp == before->place.sp;
    struct wait *wait =
        is_same ? before : new_wait(thread->image->row.pid, thread->row.tid, (int)stat.cpu, time);
    wait->place = place;
    wait->seen = clock_monotonic();
    wait->has_reason = true;
    if (is_same) {
        wait->references++;
        wait->is_uncounted = false;
        wait->began = wait->stored_until = time;
        wait->ended = 0;
        return wait;
    }
    trace->count = 0;
    if (place.pc)
        unwind_chain(cursor_over(&place.pc, sizeof(place.pc)), &thread->image->space, time, trace);
    set_stack(wait, trace->frames, trace->count, CUT_BLOCKED);
    return wait;
}

void waits_begin(struct waits *waits, int64_t time)
{
    const struct plan *plan = waits->plan;
    const struct table *table = &waits->tracker->table;
    waits->sliced_until = time;
    if (plan->scope == SCOPE_COMMAND) /* its events come on at its exec */
        return;
    AUTO_FREE struct trace *trace = NEW(struct trace);
    map_each(slot, &table->threads) {
        const struct thread *thread = slot->pointer;
        if (thread->ended || !thread->row.tid || !plan_admits(plan, thread->row.comm) ||
            !table_lists(table, thread->image) ||
            (plan->scope == SCOPE_THREADS && !id_list_has(&plan->ids, thread->row.tid)))
            continue;
        struct wait *wait = find_blocked(waits, thread, time, NULL, trace);
        if (wait)
            map_put_pointer(&waits->open, wait->tid, 0, wait);
        else
            map_put(&waits->awake, thread->row.tid, 0, 1);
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

/* The time up to which the thread is known to have waited, if no record before `time` ends it. */
static int64_t known_until(const struct waits *waits, const struct wait *wait, int64_t time)
{
    size_t over = vec_count_while(&waits->blackouts, each, each->until <= wait->stored_until);
    return over < waits->blackouts.len
               ? MIN(MAX(waits->blackouts.at[over].since, wait->began), time)
               : time;
}

/* For a wait that a blackout cuts at `until`. If that leaves nothing, its sample is lost too. */
static void count_if_lost(struct waits *waits, const struct wait *wait, int64_t until)
{
    if (!wait->is_uncounted || until > wait->began)
        return;
    struct batch *batch = *waits->batch;
    batch->taken++;
    losses_add(&batch->losses, LOSS_RING_FULL, 1, wait->began + waits->tracker->table.wall_offset);
}

static void add_blackout(struct waits *waits, int64_t since, int64_t until)
{
    if (waits->blackouts.len && since <= vec_last(&waits->blackouts)->until)
        vec_last(&waits->blackouts)->until = MAX(vec_last(&waits->blackouts)->until, until);
    else
        vec_add(&waits->blackouts, {since, until});
}

static void take_turn(struct waits *waits, const struct turn *turn)
{
    if (turn->kind == TURN_BLACKOUT) {
        add_blackout(waits, turn->time, turn->until);
        waits->missed_some = true;
        return;
    }
    struct wait *wait = map_get_pointer(&waits->open, turn->tid, 0);
    if (wait && turn->kind != TURN_OUT && turn->time < wait->began)
        return;
    int64_t until = wait ? known_until(waits, wait, turn->time) : 0;
    /* The record of a switch follows right after its sample. */
    if (wait && (turn->kind == TURN_ASLEEP || turn->kind == TURN_PREEMPTED) && !wait->has_reason &&
        (until == turn->time || turn->time - wait->began < MILLISECOND)) {
        wait->has_reason = true;
        wait->is_preempted = turn->kind == TURN_PREEMPTED;
        return;
    }
    if (turn->kind != TURN_OUT)
        map_put(&waits->awake, turn->tid, 0, 1);
    waits->missed_some |= turn->kind == TURN_ASLEEP;
    /* If it goes out twice, its coming in was missed: only the time before a blackout is sure. */
    if (wait && (turn->kind == TURN_IN || until < turn->time) && !is_dead(waits, wait, turn->time))
        store(waits, wait, wait->ended = until);
    if (wait && until < turn->time)
        count_if_lost(waits, wait, until);
    drop(wait);
    if (turn->kind == TURN_OUT)
        map_put_pointer(&waits->open, turn->tid, 0, turn->wait);
    else if (wait)
        map_remove(&waits->open, turn->tid, 0);
}

/* A thread that is moved out of the cgroup while it waits comes back unseen. */
static bool has_left(const struct table *table, uint32_t tid)
{
    if (!table->cgroup || strcmp(table->cgroup, "/") == 0)
        return false;
    AUTO_FREE char *cgroup = procfs_cgroup(table->proc, tid);
    return cgroup && !table_covers_cgroup(table, cgroup);
}

/* With many waits, /proc is asked once for each process, and `answers` keeps what it said. */
static bool wait_has_left(const struct waits *waits, const struct wait *wait, struct map *answers)
{
    enum { STAYS = 1, LEFT };
    const struct table *table = &waits->tracker->table;
    if (!table->cgroup || waits->open.count < MANY_WAITS)
        return has_left(table, wait->tid);
    if (!map_get(answers, wait->pid, 0))
        map_put(answers, wait->pid, 0, has_left(table, wait->pid) ? LEFT : STAYS);
    return map_get(answers, wait->pid, 0) == LEFT && has_left(table, wait->tid);
}

/* Stores what is known of a wait, and returns the one that goes on in its place, or NULL. */
static struct wait *slice_wait(struct waits *waits, struct wait *wait, int64_t time, bool is_last,
                               struct trace *trace, struct map *leavers)
{
    const struct table *table = &waits->tracker->table;
    const struct thread *thread = table_thread(table, wait->tid);
    struct wait *next = NULL;
    if (thread && !(thread->ended && thread->ended <= wait->began) &&
        !wait_has_left(waits, wait, leavers)) {
        int64_t until = known_until(waits, wait, time);
        store(waits, wait, until);
        if (until == time && !is_last)
            return wait;
        wait->ended = until;
        if (!is_last && !thread->ended)
            next = find_blocked(waits, thread, MAX(vec_last(&waits->blackouts)->until, wait->began),
                                wait, trace);
        if (!next)
            map_put(&waits->awake, wait->tid, 0, 1);
        if (until < time)
            count_if_lost(waits, wait, until);
    }
    drop(wait);
    return next;
}

/* Opens the waits whose samples were lost, and forgets the threads that are not awake. */
static void check_awake(struct waits *waits, int64_t time, struct trace *trace)
{
    const struct table *table = &waits->tracker->table;
    struct map kept = {0};
    map_each(slot, &waits->awake) {
        const struct thread *thread = table_thread(table, slot->a);
        if (!thread || thread->ended || map_get(&waits->open, slot->a, 0))
            continue;
        bool is_doubtful = waits->missed_some && plan_admits(waits->plan, thread->row.comm) &&
                           !has_left(table, slot->a);
        struct wait *wait = is_doubtful ? find_blocked(waits, thread, time, NULL, trace) : NULL;
        if (wait)
            map_put_pointer(&waits->open, wait->tid, 0, wait);
        else
            map_put(&kept, slot->a, 0, 1);
    }
    map_free(&waits->awake);
    waits->awake = kept;
}

static void slice(struct waits *waits, int64_t time, bool is_last)
{
    AUTO_FREE struct trace *trace = NEW(struct trace);
    struct map kept = {0};
    AUTO_MAP leavers = {0};
    int64_t own_time = time; /* the store is slow to move many rows of one time apart */
    map_each(slot, &waits->open) {
        struct wait *wait = slice_wait(waits, slot->pointer, own_time--, is_last, trace, &leavers);
        if (wait)
            map_put_pointer(&kept, wait->tid, 0, wait);
    }
    map_free(&waits->open);
    waits->open = kept;
    bool goes_on = waits->blackouts.len && vec_last(&waits->blackouts)->until > time;
    if (goes_on)
        waits->blackouts.at[0] = *vec_last(&waits->blackouts);
    waits->blackouts.len = goes_on;
    if (!is_last)
        check_awake(waits, goes_on ? waits->blackouts.at[0].until : time, trace);
    waits->missed_some = goes_on;
    waits->sliced_until = time;
}

static int compare_turns(const void *a, const void *b)
{
    const struct turn *first = a, *second = b;
    return COMPARE(first->time, second->time) ?: COMPARE(first->kind, second->kind);
}

static void take_turns(struct waits *waits, int64_t time)
{
    size_t kept = 0;
    vec_each(turn, &waits->turns) {
        if (turn->time <= time)
            take_turn(waits, turn);
        else
            waits->turns.at[kept++] = *turn;
    }
    waits->turns.len = kept;
}

void waits_advance(struct waits *waits, int64_t time, bool is_last)
{
    vec_sort(&waits->turns, compare_turns);
    int64_t end_of_second = time - (time + waits->tracker->table.wall_offset) % SECOND - 1;
    if (waits->sliced_until && end_of_second > waits->sliced_until) {
        take_turns(waits, end_of_second);
        slice(waits, end_of_second, false);
    }
    take_turns(waits, time);
    if (is_last)
        slice(waits, time, true);
}

void waits_free(struct waits *waits)
{
    vec_each(turn, &waits->turns)
        if (turn->kind == TURN_OUT)
            drop(turn->wait);
    map_each(slot, &waits->open)
        drop(slot->pointer);
    vec_free(&waits->turns);
    vec_free(&waits->blackouts);
    map_free(&waits->open);
    map_free(&waits->awake);
    map_free(&waits->brims);
    module_unref(waits->sleeping);
    module_unref(waits->preempted);
}
