/*
 * What the scheduler knows of a wait: when it was woken and by whom, and whether a quota held it
 * up.
 *
 * With a least length, these programs also take the waits themselves. A wait's length is known only
 * when it ends, and by then the CPU is in another thread's memory. But the user stack of a thread
 * in a system call stays as it is until that returns, so it is copied then, and only for a wait
 * that was chosen. Outside a system call it must be copied beforehand. Newer kernels have a
 * tracepoint where a thread resumes, which serves for every wait and spares the system calls.
 */
#pragma once

#include "bpf/tracing.bpf.h"

struct cpu_waits {
    uint32_t interrupts; /* a bit for each waker_kind that is being served */
    uint32_t softirq;
    bool is_in_call;
    uint64_t owed_stack; /* the `stack` of a wait of the current thread's, or 0 */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct cpu_waits);
} cpu_waits SEC(".maps");

ARRAY(listed, struct listed_thread, 0);

/* Newer compilers would OR the two pointers, which the verifier refuses. */
static __always_inline bool is_either(const struct traced_thread *one,
                                      const struct traced_thread *other)
{
    if (one)
        return true;
    KEEP_BOUNDS(other);
    return other;
}

static __always_inline struct cpu_waits *own_waits(void)
{
    return bpf_map_lookup_elem(&cpu_waits, &(uint32_t){0});
}

/* Since Linux 6.18 a quota stops each task by itself, and before that its whole run queue. */
static __always_inline bool is_throttled(struct task_struct *task)
{
    if (bpf_core_field_exists(task->throttled))
        return task->throttled;
    return bpf_core_field_exists(struct cfs_rq, throttle_count) && task->se.cfs_rq->throttle_count;
}

static __always_inline void note_queue(struct traced_thread *thread, struct task_struct *task)
{
    if (bpf_core_field_exists(task->throttled) ||
        !bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time))
        return;
    thread->queue = (uintptr_t)BPF_CORE_READ(task, se.cfs_rq);
    thread->queue_throttled_ns = task->se.cfs_rq->throttled_clock_pelt_time;
}

/* A thread that was waiting its turn when its queue was throttled learns of that only afterwards.
 */
static __always_inline int64_t find_throttled(struct traced_thread *thread,
                                              struct task_struct *task, int64_t now)
{
    uint64_t queue = thread->queue, before = thread->queue_throttled_ns;
    if (thread->throttled || !queue)
        return thread->throttled;
    note_queue(thread, task);
    int64_t length = thread->queue == queue ? (int64_t)(thread->queue_throttled_ns - before) : 0;
    int64_t earliest = thread->woken ?: thread->began;
    return length <= 0 ? 0 : now - length > earliest ? now - length : earliest;
}

static __always_inline void tell_throttling(void *context, struct task_struct *task, int64_t time)
{
    struct output output;
    if (!trace_begin(&output, context, CAPTURE_THROTTLING))
        return;
    output.scratch->piece.detail.wait.tid = traced_tid(task);
    output.scratch->piece.detail.wait.throttled = time;
    trace_end(&output);
}

static __always_inline void begin_wait(struct traced_thread *thread, struct task_struct *task,
                                       bool is_preempted, int64_t now)
{
    unsigned state = task->__state;
    thread->is_known = true;
    thread->is_preempted = is_preempted || state == TASK_RUNNING;
    thread->woken = state == TASK_WAKING ? now : 0;
    thread->throttled = thread->is_preempted && is_throttled(task) ? now : 0;
    note_queue(thread, task);
    thread->cpu_time = task->se.sum_exec_runtime;
    thread->began = thread->since = now;
}

/* For a recording that has all its waits from perf. */
SEC("tp_btf/sched_switch")
int pmcd_switch(uint64_t *context)
{
    struct task_struct *before = (void *)context[1], *next = (void *)context[2];
    const struct capture_settings *set = own_settings();
    struct cpu_waits *cpu = own_waits();
    if (!set || !cpu)
        return 0;
    cpu->interrupts = 0;
    struct traced_thread *leaving = thread_of_current(set), *coming = thread_of(next);
    if (!is_either(leaving, coming))
        return 0;
    int64_t now = (int64_t)bpf_ktime_get_ns();
    if (leaving) {
        begin_wait(leaving, before, context[0], now);
        if (leaving->throttled)
            tell_throttling(context, before, now);
    }
    if (!coming)
        return 0;
    int64_t throttled = coming->since && !coming->throttled ? find_throttled(coming, next, now) : 0;
    coming->since = 0;
    if (throttled)
        tell_throttling(context, next, throttled);
    return 0;
}

static __always_inline void tell_stack(void *context, int64_t stack)
{
    struct output output;
    if (!stack || !trace_begin(&output, context, CAPTURE_WAIT_STACK))
        return;
    output.scratch->piece.detail.wait.stack = stack;
    trace_copy_stack(&output);
    trace_end(&output);
}

/* Returns the `stack` that must be copied now, or 0. */
static __always_inline int64_t leave(struct traced_thread *thread, struct task_struct *task,
                                     bool is_in_call, int64_t least_wait)
{
    int64_t now = thread->began;
    thread->ran += now - thread->came_in;
    thread->is_in_call = is_in_call;
    if (!task->mm) {
        thread->stack = 0;
        return 0;
    }
    /* Preemption can be as frequent as interrupts are, so there one copy serves for a while. */
    if (!is_in_call && thread->is_preempted && thread->ran < least_wait &&
        thread->preempted_stack) {
        thread->stack = thread->preempted_stack;
        return 0;
    }
    thread->stack = now;
    if (!is_in_call && thread->is_preempted) {
        thread->preempted_stack = now;
        thread->ran = 0;
    }
    return is_in_call ? 0 : now;
}

static __always_inline void describe_wait(struct capture_wait *wait,
                                          const struct traced_thread *thread,
                                          struct task_struct *task, int64_t since, int64_t now)
{
    *wait =
        (struct capture_wait){traced_pid(task),    traced_tid(task),  since,       now,
                              thread->woken,       thread->throttled, now - since, thread->stack,
                              thread->is_preempted};
}

/* Returns whether it was chosen. */
static __always_inline bool end_wait(void *context, struct traced_thread *thread,
                                     struct task_struct *task, int64_t least_wait, int64_t now,
                                     bool has_run)
{
    int64_t since = __sync_lock_test_and_set(&thread->since, 0);
    thread->came_in = now;
    thread->is_known = true; /* or a listing could yet take it for waiting */
    if (!since || since >= now)
        return false;
    /* What is left of a long wait is as sure of its stack as the rest was. */
    uint64_t weight = since != thread->began
                          ? (uint64_t)(now - since)
                          : take_by_weight(&thread->wait_credit, now - since, least_wait);
    struct output output;
    if (!weight || !trace_begin(&output, context, CAPTURE_WAIT))
        return false;
    struct capture_piece *piece = &output.scratch->piece;
    thread->throttled = find_throttled(thread, task, now);
    describe_wait(&piece->detail.wait, thread, task, since, now);
    piece->detail.wait.weight = weight;
    long size = has_run ? 0 : bpf_get_task_stack(task, output.scratch->bytes, CAPTURE_CHAIN * 8, 0);
    piece->size = size > 0 ? size : 0;
    trace_end(&output);
    return true;
}

/* For a recording with a least length. */
SEC("tp_btf/sched_switch")
int pmcd_choose(uint64_t *context)
{
    struct task_struct *before = (void *)context[1], *next = (void *)context[2];
    const struct capture_settings *set = own_settings();
    struct cpu_waits *cpu = own_waits();
    if (!set || !cpu)
        return 0;
    struct traced_thread *leaving = thread_of_current(set), *coming = thread_of(next);
    int64_t stack = (int64_t)cpu->owed_stack, now = 0;
    bool is_in_call = cpu->is_in_call || set->sees_resuming;
    *cpu = (struct cpu_waits){.is_in_call = coming && coming->is_in_call};
    if (is_either(leaving, coming))
        now = (int64_t)bpf_ktime_get_ns();
    if (leaving) {
        /* The kernel does not tell of every switch. Then CPU time shows when the thread came in. */
        if (leaving->since)
            end_wait(context, leaving, before, set->least_wait,
                     now - (int64_t)(before->se.sum_exec_runtime - leaving->cpu_time), true);
        begin_wait(leaving, before, context[0], now);
        int64_t own = leave(leaving, before, is_in_call, set->least_wait);
        /* With both, it is between the end of a call and the copy that is made there. */
        if (stack && own)
            leaving->stack = leaving->preempted_stack = stack;
        stack = stack ?: own;
    }
    tell_stack(context, stack);
    if (coming && end_wait(context, coming, next, set->least_wait, now, false) &&
        coming->is_in_call)
        cpu->owed_stack = coming->stack;
    return 0;
}

SEC("raw_tp/sys_enter")
int pmcd_enter(void *context)
{
    (void)context;
    struct cpu_waits *cpu = own_waits();
    if (cpu)
        cpu->is_in_call = true;
    return 0;
}

SEC("raw_tp")
int pmcd_leave(void *context)
{
    struct cpu_waits *cpu = own_waits();
    if (!cpu)
        return 0;
    cpu->is_in_call = false;
    if (cpu->owed_stack)
        tell_stack(context, (int64_t)__sync_lock_test_and_set(&cpu->owed_stack, 0));
    return 0;
}

static __always_inline enum waker_kind find_waker(const struct capture_settings *set,
                                                  const struct cpu_waits *cpu)
{
    for (int kind = WAKER_TIMER; kind >= WAKER_SOFTIRQ; kind--)
        if (cpu->interrupts & 1U << kind)
            return kind;
    struct task_struct *task = bpf_get_current_task_btf();
    if (!task->pid) /* the idle task wakes nobody */
        return WAKER_INTERRUPT;
    return task->mm && thread_of_current(set) ? WAKER_TARGET : WAKER_OUTSIDER;
}

/* For a thread that the current one wakes; see capture_detail. */
static __always_inline int64_t find_first_waking(struct traced_thread *thread,
                                                 struct task_struct *task, int64_t now)
{
    struct task_struct *current = bpf_get_current_task_btf();
    const struct traced_thread *waker = thread_of(current);
    struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
    if (!waker || current->tgid != task->tgid || now - thread->began < CAPTURE_LEAST_QUEUING_NS ||
        SYSTEM_CALL(registers) != FUTEX_CALL)
        return 0;
    bpf_probe_read_kernel(&thread->futex, sizeof(thread->futex),
                          &FIRST_ARGUMENT((struct registers *)registers));
    bool was_ahead = waker->futex == thread->futex && waker->first_waking > thread->began &&
                     now - waker->first_waking < CAPTURE_LONGEST_QUEUING_MS * 1000000LL;
    return thread->first_waking = was_ahead ? waker->first_waking : now;
}

SEC("tp_btf/sched_waking")
int pmcd_waking(struct task_struct **context)
{
    struct task_struct *task = context[0];
    const struct capture_settings *set = own_settings();
    const struct cpu_waits *cpu = own_waits();
    struct traced_thread *thread = thread_of(task);
    if (!set || !cpu || !thread || !thread->since || thread->is_preempted || thread->woken)
        return 0;
    int64_t now = thread->woken = (int64_t)bpf_ktime_get_ns();
    note_queue(thread, task);
    uint64_t weight = now - thread->began;
    if (set->least_wait && set->omits_wakers)
        return 0;
    if (set->least_wait)
        weight = take_by_weight(&thread->waking_credit, weight, set->least_wait);
    struct output output;
    if (!weight || !trace_begin(&output, context, CAPTURE_WAKING))
        return 0;
    union capture_detail *detail = &output.scratch->piece.detail;
    detail->waking.pid = traced_pid(task);
    detail->waking.tid = traced_tid(task);
    detail->waking.time = now;
    detail->waking.weight = weight;
    detail->waking.softirq = cpu->softirq;
    detail->waking.waker = set->omits_wakers ? WAKER_OUTSIDER : find_waker(set, cpu);
    if (detail->waking.waker == WAKER_TARGET) {
        detail->waking.first = find_first_waking(thread, task, now);
        trace_copy_stack(&output);
    } else if (detail->waking.waker == WAKER_OUTSIDER) {
        BPF_CORE_READ_INTO(&detail->waking.comm, bpf_get_current_task_btf(), group_leader, comm);
    }
    trace_end(&output);
    return 0;
}

/* The daemon attaches each pair to the tracepoints around that kind of work. */
#define MARKS_INTERRUPTS(name, kind)                                       \
    SEC("raw_tp") int pmcd_##name(struct bpf_raw_tracepoint_args *context) \
    {                                                                      \
        struct cpu_waits *cpu = own_waits();                               \
        if (cpu && (kind) == WAKER_SOFTIRQ)                                \
            cpu->softirq = context->args[0];                               \
        if (cpu)                                                           \
            cpu->interrupts |= 1U << (kind);                               \
        return 0;                                                          \
    }                                                                      \
    SEC("raw_tp") int pmcd_##name##_end(void *context)                     \
    {                                                                      \
        (void)context;                                                     \
        struct cpu_waits *cpu = own_waits();                               \
        if (cpu)                                                           \
            cpu->interrupts &= ~(1U << (kind));                            \
        return 0;                                                          \
    }

MARKS_INTERRUPTS(softirq, WAKER_SOFTIRQ)
MARKS_INTERRUPTS(irq, WAKER_INTERRUPT)
MARKS_INTERRUPTS(timer, WAKER_TIMER)

/* Takes the part of a long wait that has passed, so that it shows while it lasts. */
static __always_inline void claim_wait(struct listed_thread *found, struct traced_thread *thread,
                                       struct task_struct *task, int64_t now)
{
    int64_t since = thread->since;
    describe_wait(&found->claimed, thread, task, since, now);
    if (!since || since >= now || __sync_val_compare_and_swap(&thread->since, since, now) != since)
        found->claimed.since = 0;
}

/* Lists the target's threads. One that was off its CPU before tracing began waits from now on. */
SEC("iter/task")
int pmcd_list(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    const struct capture_settings *set = own_settings();
    struct listed_thread *found = bpf_map_lookup_elem(&listed, &(uint32_t){0});
    struct traced_thread *thread = task ? thread_of(task) : NULL;
    if (!set || !found || !thread)
        return 0;
    int64_t now = (int64_t)bpf_ktime_get_ns();
    struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
    found->pid = traced_pid(task);
    found->tid = traced_tid(task);
    found->switches = task->nvcsw + task->nivcsw;
    bpf_core_read(&found->is_on_cpu, 1, &task->on_cpu); /* whose size differs between versions */
    found->state = task->__state;
    found->has_memory = task->mm;
    found->is_throttled = is_throttled(task);
    found->chain_bytes = found->claimed.since = 0;
    if (!found->is_on_cpu && !thread->is_known) {
        thread->is_in_call =
            set->sees_resuming || (found->state != TASK_RUNNING && SYSTEM_CALL(registers) >= 0);
        thread->stack = found->has_memory ? now : 0;
        begin_wait(thread, task, false, now);
    }
    if (!found->is_on_cpu && set->claims_waits)
        claim_wait(found, thread, task, now);
    if (!found->is_on_cpu && set->lists_states) {
        bpf_probe_read_kernel(&found->registers, sizeof(found->registers), registers);
        found->thread_pointer = THREAD_POINTER(task);
        found->start_stack = BPF_CORE_READ(task, mm, start_stack);
        long size = bpf_get_task_stack(task, found->chain, sizeof(found->chain), 0);
        found->chain_bytes = size > 0 ? size : 0;
    }
    /* Without room, the kernel comes back to this thread at the next read. */
    if (bpf_seq_write(context->meta->seq, found, sizeof(*found)) < 0 && found->claimed.since)
        __sync_val_compare_and_swap(&thread->since, now, found->claimed.since);
    return 0;
}
