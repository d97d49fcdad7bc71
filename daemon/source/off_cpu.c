#include "source/off_cpu.h"

#include "base/clock.h"
#include "source/still_stacks.h"
#include "source/waits.h"
#include "source/wakers.h"

enum {
    SWITCH_ROOM = 128,    /* for a switch record, and the record of a loss before it */
    RECORDS_PER_WAIT = 3, /* a sample, the switch out, and the switch back in */
};

/* What the recording's other events have lost in one ring, by the kernel's count. */
struct other_losses {
    uint64_t total, counted;
    int64_t read_time;
};

struct off_cpu {
    struct source source;
    struct waits waits;
    struct still_stacks still;
    struct wakers wakers;
    struct map ring_full_marks; /* (CPU, position at which its ring was full) -> when it had room */
    struct other_losses others[]; /* in the order of the contexts' CPUs */
};

static struct waits *waits_of(struct source *source)
{
    return &((struct off_cpu *)source)->waits;
}

static void take_sample(struct source *source, const struct sample *sample)
{
    waits_take_sample(waits_of(source), sample);
}

static void take_switch(struct waits *waits, const struct ring_record *record)
{
    struct record_origin who;
    unsigned misc = record->header.misc;
    if (record_parse_origin(record, &who) && who.tid)
        waits_note_switch(waits, who.tid, who.time,
                          !(misc & PERF_RECORD_MISC_SWITCH_OUT)        ? SWITCH_IN
                          : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED
                                                                       : SWITCH_ASLEEP);
}

/* Releases the record, and marks the ring's head if there was no room for a switch until now. */
static void release_and_mark(struct map *marks, struct ring *ring)
{
    uint64_t end = ring->control->data_tail + ring->size, head = ring_head(ring);
    ring_release(ring);
    if (head + SWITCH_ROOM <= end) /* it may have filled just before the release */
        head = ring_head(ring);
    if (head + SWITCH_ROOM > end && head <= end)
        map_put(marks, ring->cpu, head, clock_monotonic());
}

static void finish_record(struct source *source, struct ring *ring,
                          const struct ring_record *record)
{
    struct off_cpu *off_cpu = (struct off_cpu *)source;
    struct map *marks = &off_cpu->ring_full_marks;
    if (record->header.type == PERF_RECORD_SWITCH ||
        record->header.type == PERF_RECORD_SWITCH_CPU_WIDE)
        take_switch(&off_cpu->waits, record);
    int64_t time = record_time(record); /* while the record is still ours */
    release_and_mark(marks, ring);
    /* If this was the last record before a mark, switches may be missing from its time on. */
    int64_t until = marks->count ? (int64_t)map_get(marks, ring->cpu, ring->tail) : 0;
    if (!until)
        return;
    map_remove(marks, ring->cpu, ring->tail);
    waits_note_gap(&off_cpu->waits, MIN(time, until), until);
}

static uint64_t count_lost_samples(struct source *source, size_t index, struct lost_records lost)
{
    const struct contexts *contexts = source->contexts;
    struct other_losses *others = &((struct off_cpu *)source)->others[index];
    if (!lost.ring_was_full) {
        others->counted += lost.count;
        return lost.count;
    }
    if (lost.until >= others->read_time) {
        others->read_time = clock_monotonic();
        others->total = contexts_lost_samples(contexts, contexts->cpus.at[index].samples.cpu,
                                              contexts->plan->off_cpu);
    }
    /* While the small records still fit, each gap holds the one sample before a switch. */
    uint64_t of_others = MIN(others->total - MIN(others->counted, others->total), lost.count - 1);
    others->counted += of_others;
    if (plan_gives_to_bpf(contexts->plan, contexts->plan->off_cpu)) /* the rest were switches */
        return of_others;
    return of_others + (lost.count - of_others + RECORDS_PER_WAIT - 1) / RECORDS_PER_WAIT;
}

static void take_waking(struct source *source, const union capture_detail *detail,
                        struct sample *sample)
{
    waits_note_switch(waits_of(source), detail->waking.tid, detail->waking.time, SWITCH_WOKEN);
    wakers_take(&((struct off_cpu *)source)->wakers, detail, sample);
}

static void take_throttling(struct source *source, const union capture_detail *detail,
                            struct sample *sample)
{
    (void)sample;
    waits_note_switch(waits_of(source), detail->wait.tid, detail->wait.throttled, SWITCH_THROTTLED);
}

static void ask_for_stacks(struct off_cpu *off_cpu, const thread_listing *threads, int64_t time)
{
    struct stack_receiver receiver;
    vec_each(thread, threads)
        if (!thread->is_on_cpu &&
            waits_expect_stack(&off_cpu->waits, thread->tid,
                               (struct proc_place){thread->registers.sp, thread->registers.pc},
                               &receiver))
            still_stacks_ask(&off_cpu->still, thread, time, receiver);
}

static void begin(struct source *source, int64_t time)
{
    const struct plan *plan = source->contexts->plan;
    waits_begin(waits_of(source), time);
    if (plan->scope == SCOPE_COMMAND) /* whose events come on only at its exec */
        return;
    CLEANUP(thread_listing_free) thread_listing threads = {0};
    if (plan->tracer)
        tracer_list(plan->tracer, true, false, &threads);
    waits_find_blocked(waits_of(source), time, plan->scope == SCOPE_THREADS ? &plan->ids : NULL);
    ask_for_stacks((struct off_cpu *)source, &threads, time);
}

static int64_t next_pass(const struct source *source)
{
    return still_stacks_next_pass(&((const struct off_cpu *)source)->still);
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    waits_advance(waits_of(source), until, is_last);
    late_stacks_sweep(&((struct off_cpu *)source)->wakers.firsts, until, is_last);
    still_stacks_advance(&((struct off_cpu *)source)->still, is_last);
}

/* So that the thread is known even if all its switches are lost. */
static void note_fork(struct source *source, const struct task_event *fork)
{
    const struct plan *plan = source->contexts->plan;
    if (fork->tid && (plan_is_per_cpu(plan) || plan->follow != FOLLOW_NONE))
        waits_note_switch(waits_of(source), fork->tid, fork->time, SWITCH_IN);
}

static void free_off_cpu(struct source *source)
{
    struct off_cpu *off_cpu = (struct off_cpu *)source;
    waits_release(&off_cpu->waits);
    late_stacks_release(&off_cpu->wakers.firsts);
    still_stacks_release(&off_cpu->still);
    map_free(&off_cpu->ring_full_marks);
    free(off_cpu);
}

struct source *off_cpu_new(struct source base, struct source *samples, struct source *bpf_samples)
{
    static const struct source_ops ops = {.begin = begin,
                                          .drain = drain,
                                          .next_pass = next_pass,
                                          .free = free_off_cpu,
                                          .note_fork = note_fork};
    const struct plan *plan = base.contexts->plan;
    struct off_cpu *off_cpu = source_new(
        sizeof(*off_cpu) + base.contexts->cpus.len * sizeof(*off_cpu->others), base, &ops);
    off_cpu->waits = (struct waits){base.pipeline, plan->off_cpu - plan->events.at};
    perf_samples_share(samples,
                       (struct ring_guest){&off_cpu->source, off_cpu->waits.channel, take_sample,
                                           finish_record, count_lost_samples});
    struct source *source = off_cpu->still.source = &off_cpu->source;
    wakers_open(&off_cpu->wakers, source);
    if (bpf_samples) {
        bpf_samples_route(bpf_samples, CAPTURE_WAKING, (struct traced_taker){source, take_waking});
        bpf_samples_route(bpf_samples, CAPTURE_THROTTLING,
                          (struct traced_taker){source, take_throttling});
    }
    return source;
}
