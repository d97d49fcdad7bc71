#include "source/waits.h"

#include "base/clock.h"
#include "source/wait_rows.h"

enum { MANY_WAITS = 500 };

struct wait {
    unsigned references;
    struct waits *owner;
    uint32_t pid, tid;
    int cpu;
    int64_t began, stored_until, ended; /* `ended` is 0 while it lasts */
    int64_t seen;                       /* when /proc showed it, if no record did */
    int64_t woken, throttled;           /* each 0 if it is not, as far as is known */
    struct proc_place place;            /* zero if unknown */
    bool has_reason, is_preempted;
    bool is_uncounted; /* it began with a sample, which is neither stored nor counted as lost */
    enum cut cut;
    bool expects_stack; /* a better one than it has */
    wait_frames frames; /* empty until unwound */
};

struct switch_event {
    int64_t time;
    uint32_t tid;
    enum switch_kind kind;
    union {
        struct wait *wait; /* of SWITCH_SAMPLED; a reference */
        int64_t until;     /* of SWITCH_GAP */
    };
};

struct switch_gap {
    int64_t since, until;
};

static void drop(struct wait *wait)
{
    if (!wait || --wait->references)
        return;
    wait_frames_free(&wait->frames);
    free(wait);
}

static void store(struct waits *waits, struct wait *wait, int64_t until)
{
    /* What /proc showed later may have been another wait. */
    if (!wait->frames.len || wait->expects_stack || until <= wait->stored_until ||
        until < wait->seen)
        return;
    wait_rows_add(waits->pipeline, waits->channel, wait->cpu,
                  &(struct capture_wait){wait->pid, wait->tid, wait->stored_until, until,
                                         wait->woken, wait->throttled,
                                         .is_preempted = wait->is_preempted},
                  &wait->frames, wait->cut);
    wait->stored_until = until;
}

static struct wait *new_wait(uint32_t pid, uint32_t tid, int cpu, int64_t time)
{
    struct wait *wait = NEW(struct wait);
    *wait =
        (struct wait){1, .pid = pid, .tid = tid, .cpu = cpu, .began = time, .stored_until = time};
    return wait;
}

static void set_stack(struct wait *wait, const struct code_address *frames, size_t count,
                      enum cut cut)
{
    wait->cut = cut;
    wait_frames_free(&wait->frames);
    wait_frames_add(&wait->frames, frames, count);
}

static void receive_stack(void *context, const struct trace *trace)
{
    struct wait *wait = context;
    wait->expects_stack = false;
    if (trace)
        set_stack(wait, trace->frames, trace->count, trace->cut);
    if (wait->ended)
        store(wait->owner, wait, wait->ended);
    drop(wait);
}

void waits_take_sample(struct waits *waits, const struct sample *sample)
{
    /* The idle task does not wait, and a task without ids will not come back. */
    if (!pipeline_admits(waits->pipeline, sample) || !sample->tid || sample->tid > INT32_MAX)
        return;
    struct wait *wait = new_wait(sample->pid, sample->tid, sample->cpu, sample->time);
    wait->references++; /* for the pipeline */
    wait->owner = waits;
    wait->is_uncounted = true;
    wait->place =
        (struct proc_place){sample->user.registers[ARCH_SP], sample->user.registers[ARCH_PC]};
    vec_add(&waits->events, {sample->time, sample->tid, SWITCH_SAMPLED, .wait = wait});
    pipeline_unwind(waits->pipeline, sample, (struct stack_receiver){receive_stack, wait});
}

void waits_note_switch(struct waits *waits, uint32_t tid, int64_t time, enum switch_kind kind)
{
    vec_add(&waits->events, {time, tid, kind});
}

void waits_note_gap(struct waits *waits, int64_t since, int64_t until)
{
    vec_add(&waits->events, {since, .kind = SWITCH_GAP, .until = until});
}

static const struct table *table_of(const struct waits *waits)
{
    return &waits->pipeline->tracker->table;
}

static int proc_of(const struct waits *waits)
{
    return waits->pipeline->tracker->context.proc;
}

/* Not one that is only waiting for a CPU: /proc does not tell that from running. */
static bool is_blocked(const struct waits *waits, uint32_t tid, struct proc_stat *stat)
{
    return procfs_stat(proc_of(waits), tid, stat) == 0 && !stat->dead && stat->state != 'R';
}

/*
 * A wait from `time` for a thread that is blocked now, or NULL. Only its last instruction can be
 * had without reading its memory, unless it is still where `before` began, which then goes on.
 */
static struct wait *find_blocked(const struct waits *waits, const struct thread *thread,
                                 int64_t time, struct wait *before, struct trace *trace)
{
    struct proc_stat stat;
    if (!is_blocked(waits, thread->tid, &stat))
        return NULL;
    struct proc_place place = procfs_blocked_at(proc_of(waits), thread->tid);
    bool is_same =
        before && place.pc && place.pc == before->place.pc && place.sp == before->place.sp;
    struct wait *wait =
        is_same ? before : new_wait(thread->image->pid, thread->tid, (int)stat.cpu, time);
    wait->place = place;
    wait->seen = clock_monotonic();
    wait->has_reason = true;
    if (is_same) {
        wait->references++;
        wait->is_uncounted = false;
        wait->began = wait->stored_until = time;
        wait->ended = wait->woken = wait->throttled = 0;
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
    waits->sliced_until = time;
}

void waits_find_blocked(struct waits *waits, int64_t time, const id_list *only_tids)
{
    const struct table *table = table_of(waits);
    AUTO_FREE struct trace *trace = NEW(struct trace);
    map_each(slot, &table->threads) {
        const struct thread *thread = slot->pointer;
        if (thread->ended || !thread->tid || !pipeline_passes(waits->pipeline, thread, INT64_MAX) ||
            !table_is_relevant(table, thread->image) ||
            (only_tids && !id_list_has(only_tids, thread->tid)))
            continue;
        struct wait *wait = find_blocked(waits, thread, time, NULL, trace);
        if (wait)
            map_put_pointer(&waits->open, wait->tid, 0, wait);
        else
            map_put(&waits->awake, thread->tid, 0, 1);
    }
}

bool waits_expect_stack(struct waits *waits, uint32_t tid, struct proc_place place,
                        struct stack_receiver *receiver)
{
    struct wait *wait = map_get_pointer(&waits->open, tid, 0);
    if (!wait || (wait->place.pc && (wait->place.pc != place.pc || wait->place.sp != place.sp)))
        return false;
    wait->owner = waits;
    wait->expects_stack = true;
    wait->references++;
    *receiver = (struct stack_receiver){receive_stack, wait};
    return true;
}

/* A thread's last switch is followed by none. */
static bool is_dead(const struct waits *waits, const struct wait *wait, int64_t time)
{
    const struct thread *thread = table_thread(table_of(waits), wait->tid);
    return !thread ||
           (thread->ended && thread->ended < time - SECOND / 10 && thread->ended <= wait->began) ||
           thread->started > wait->began + SECOND;
}

/* The time up to which the thread is known to have waited, if no record before `time` ends it. */
static int64_t known_until(const struct waits *waits, const struct wait *wait, int64_t time)
{
    size_t over = vec_count_while(&waits->gaps, each, each->until <= wait->stored_until);
    return over < waits->gaps.len ? MIN(MAX(waits->gaps.at[over].since, wait->began), time) : time;
}

/* For a wait that a gap cuts at `until`. If that leaves nothing, its sample is lost too. */
static void count_if_lost(struct waits *waits, const struct wait *wait, int64_t until)
{
    if (wait->is_uncounted && until <= wait->began)
        pipeline_count_lost(waits->pipeline, LOSS_RING_FULL, 1, wait->began, wait->began);
}

static void add_gap(struct waits *waits, int64_t since, int64_t until)
{
    if (waits->gaps.len && since <= vec_last(&waits->gaps)->until)
        vec_last(&waits->gaps)->until = MAX(vec_last(&waits->gaps)->until, until);
    else
        vec_add(&waits->gaps, {since, until});
}

/* The scheduler tells of a quota just before perf takes the sample with which that wait begins. */
static void change_state(struct waits *waits, const struct switch_event *event)
{
    struct wait *wait = map_get_pointer(&waits->open, event->tid, 0);
    if (wait && event->kind == SWITCH_WOKEN && event->time >= wait->began)
        wait->woken = wait->woken ?: event->time;
    else if (wait && event->kind == SWITCH_THROTTLED)
        wait->throttled = event->time;
    else if (event->kind == SWITCH_THROTTLED)
        map_put(&waits->throttled, event->tid, 0, event->time);
}

static void apply_event(struct waits *waits, const struct switch_event *event)
{
    if (event->kind == SWITCH_WOKEN || event->kind == SWITCH_THROTTLED) {
        change_state(waits, event);
        return;
    }
    int64_t throttled = (int64_t)map_get(&waits->throttled, event->tid, 0);
    if (throttled) {
        map_remove(&waits->throttled, event->tid, 0);
        if (event->kind == SWITCH_SAMPLED)
            event->wait->throttled = throttled;
    }
    if (event->kind == SWITCH_GAP) {
        add_gap(waits, event->time, event->until);
        waits->missed_some = true;
        return;
    }
    struct wait *wait = map_get_pointer(&waits->open, event->tid, 0);
    if (wait && event->kind != SWITCH_SAMPLED && event->time < wait->began)
        return;
    int64_t until = wait ? known_until(waits, wait, event->time) : 0;
    /* The record of a switch follows right after its sample. */
    if (wait && (event->kind == SWITCH_ASLEEP || event->kind == SWITCH_PREEMPTED) &&
        !wait->has_reason && (until == event->time || event->time - wait->began < MILLISECOND)) {
        wait->has_reason = true;
        wait->is_preempted = event->kind == SWITCH_PREEMPTED;
        return;
    }
    if (event->kind != SWITCH_SAMPLED)
        map_put(&waits->awake, event->tid, 0, 1);
    waits->missed_some |= event->kind == SWITCH_ASLEEP;
    /* If it goes out twice, its coming in was missed: only the time before a gap is sure. */
    if (wait && (event->kind == SWITCH_IN || until < event->time) &&
        !is_dead(waits, wait, event->time))
        store(waits, wait, wait->ended = until);
    if (wait && until < event->time)
        count_if_lost(waits, wait, until);
    drop(wait);
    if (event->kind == SWITCH_SAMPLED)
        map_put_pointer(&waits->open, event->tid, 0, event->wait);
    else if (wait)
        map_remove(&waits->open, event->tid, 0);
}

/* A thread that is moved out of the cgroup while it waits comes back unseen. */
static bool has_left(const struct waits *waits, uint32_t tid)
{
    const struct table *table = table_of(waits);
    if (!table->cgroup || strcmp(table->cgroup, "/") == 0)
        return false;
    AUTO_FREE char *cgroup = procfs_cgroup(proc_of(waits), tid);
    return cgroup && !table_covers_cgroup(table, cgroup);
}

/* With many waits, /proc is asked once for each process, and `answers` keeps what it said. */
static bool wait_has_left(const struct waits *waits, const struct wait *wait, struct map *answers)
{
    enum { STAYS = 1, LEFT };
    const struct table *table = table_of(waits);
    if (!table->cgroup || waits->open.count < MANY_WAITS)
        return has_left(waits, wait->tid);
    if (!map_get(answers, wait->pid, 0))
        map_put(answers, wait->pid, 0, has_left(waits, wait->pid) ? LEFT : STAYS);
    return map_get(answers, wait->pid, 0) == LEFT && has_left(waits, wait->tid);
}

/* Stores what is known of a wait, and returns the one that goes on in its place, or NULL. */
static struct wait *slice_wait(struct waits *waits, struct wait *wait, int64_t time, bool is_last,
                               struct trace *trace, struct map *answers)
{
    const struct table *table = table_of(waits);
    const struct thread *thread = table_thread(table, wait->tid);
    struct wait *next = NULL;
    if (thread && !(thread->ended && thread->ended <= wait->began) &&
        !wait_has_left(waits, wait, answers)) {
        int64_t until = known_until(waits, wait, time);
        store(waits, wait, until);
        if (until == time && !is_last)
            return wait;
        wait->ended = until;
        if (!is_last && !thread->ended)
            next = find_blocked(waits, thread, MAX(vec_last(&waits->gaps)->until, wait->began),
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
    const struct table *table = table_of(waits);
    struct map kept = {0};
    map_each(slot, &waits->awake) {
        const struct thread *thread = table_thread(table, slot->a);
        if (!thread || thread->ended || map_get(&waits->open, slot->a, 0))
            continue;
        bool is_doubtful = waits->missed_some &&
                           pipeline_passes(waits->pipeline, thread, INT64_MAX) &&
                           !has_left(waits, slot->a);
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
    AUTO_MAP answers = {0};
    int64_t own_time = time; /* the store is slow to move many rows of one time apart */
    map_each(slot, &waits->open) {
        struct wait *wait = slice_wait(waits, slot->pointer, own_time--, is_last, trace, &answers);
        if (wait)
            map_put_pointer(&kept, wait->tid, 0, wait);
    }
    map_free(&waits->open);
    waits->open = kept;
    bool goes_on = waits->gaps.len && vec_last(&waits->gaps)->until > time;
    if (goes_on)
        waits->gaps.at[0] = *vec_last(&waits->gaps);
    waits->gaps.len = goes_on;
    if (!is_last)
        check_awake(waits, goes_on ? waits->gaps.at[0].until : time, trace);
    waits->missed_some = goes_on;
    waits->sliced_until = time;
}

static int compare_events(const void *a, const void *b)
{
    const struct switch_event *first = a, *second = b;
    return COMPARE(first->time, second->time) ?: COMPARE(first->kind, second->kind);
}

static void apply_events(struct waits *waits, int64_t time)
{
    size_t kept = 0;
    vec_each(event, &waits->events) {
        if (event->time <= time)
            apply_event(waits, event);
        else
            waits->events.at[kept++] = *event;
    }
    waits->events.len = kept;
}

void waits_advance(struct waits *waits, int64_t time, bool is_last)
{
    vec_sort(&waits->events, compare_events);
    int64_t end_of_second = time - (time + table_of(waits)->wall_offset) % SECOND - 1;
    if (waits->sliced_until && end_of_second > waits->sliced_until) {
        apply_events(waits, end_of_second);
        slice(waits, end_of_second, false);
    }
    apply_events(waits, time);
    if (is_last)
        slice(waits, time, true);
}

void waits_release(struct waits *waits)
{
    vec_each(event, &waits->events)
        if (event->kind == SWITCH_SAMPLED)
            drop(event->wait);
    map_each(slot, &waits->open)
        drop(slot->pointer);
    vec_free(&waits->events);
    vec_free(&waits->gaps);
    map_free(&waits->open);
    map_free(&waits->awake);
    map_free(&waits->throttled);
}
