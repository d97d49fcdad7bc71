/*
 * What the tracing programs share. Unlike a perf event they run for every task on the machine, so
 * they keep their own list of the target's threads.
 */
#pragma once

#include "bpf/sample.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct traced_thread);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint32_t);
} cgroup SEC(".maps");

struct tracing {
    struct pid_namespace *space; /* the daemon's */
    unsigned level;
    struct traced_thread blank;
};
ARRAY(tracings, struct tracing, 0);

static __always_inline struct capture_settings *own_settings(void)
{
    return bpf_map_lookup_elem(&settings, &(uint32_t){0});
}

static __always_inline struct tracing *own_tracing(void)
{
    return bpf_map_lookup_elem(&tracings, &(uint32_t){0});
}

static __always_inline struct capture_cpu *own_cpu(void)
{
    return bpf_map_lookup_elem(&cpus, &(uint32_t){bpf_get_smp_processor_id()});
}

/* These two take a pointer whose type the verifier knows. */
static __always_inline uint32_t traced_tid(struct task_struct *task)
{
    const struct tracing *tracing = own_tracing();
    return !tracing         ? 0
           : tracing->level ? tid_in(task, tracing->space, tracing->level)
                            : (uint32_t)task->pid;
}

static __always_inline uint32_t traced_pid(struct task_struct *task)
{
    return traced_tid(task->group_leader);
}

static __always_inline struct traced_thread *thread_of(struct task_struct *task)
{
    return bpf_map_lookup_elem(&threads, &(uint32_t){traced_tid(task)});
}

static __always_inline struct traced_thread *thread_add(uint32_t tid)
{
    struct tracing *tracing = own_tracing();
    if (tracing && tid && bpf_map_update_elem(&threads, &tid, &tracing->blank, BPF_NOEXIST) == 0)
        return bpf_map_lookup_elem(&threads, &tid);
    struct traced_thread *thread = bpf_map_lookup_elem(&threads, &tid);
    struct capture_cpu *cpu = own_cpu();
    if (cpu && tid && !thread)
        cpu->untraced++;
    return thread;
}

/* NULL unless the current thread is one of the target's. */
static __always_inline struct traced_thread *thread_of_current(const struct capture_settings *set)
{
    struct task_struct *task = bpf_get_current_task_btf();
    uint32_t tid = traced_tid(task);
    struct traced_thread *thread = bpf_map_lookup_elem(&threads, &tid);
    if (set->covers == COVERS_LISTED)
        return thread;
    if (set->covers == COVERS_CGROUP && bpf_current_task_under_cgroup(&cgroup, 0) != 1) {
        if (thread)
            bpf_map_delete_elem(&threads, &tid);
        return NULL;
    }
    return thread || task->flags & PF_EXITING ? thread : thread_add(tid);
}

/*
 * Takes one in so many of a run of amounts, each with a chance in proportion to its size. Returns
 * its weight, or 0. The steps vary, so that no rhythm of the program can fall in with them.
 */
static __always_inline uint64_t take_by_weight(int64_t *credit, uint64_t amount, uint64_t step)
{
    if (amount >= step)
        return amount;
    if (!*credit)
        *credit = (int64_t)(1 + bpf_get_prandom_u32() % step);
    *credit -= (int64_t)amount;
    uint64_t weight = 0;
    for (int i = 0; i < 2 && *credit <= 0; i++, weight += step)
        *credit += (int64_t)(step - step / 2 + bpf_get_prandom_u32() % (step | 1));
    return weight;
}

/* Takes a free scratch, for a sample of the current thread. If there is none, that is counted. */
static __always_inline bool trace_begin(struct output *output, void *context,
                                        enum capture_kind kind)
{
    *output = (struct output){context, NULL, own_cpu()};
    uint32_t slot = bpf_get_smp_processor_id() * CAPTURE_LEVELS;
    for (int level = 1; level < CAPTURE_LEVELS && !output->scratch; level++) {
        struct scratch *scratch = bpf_map_lookup_elem(&scratches, &(uint32_t){++slot});
        if (output->cpu && scratch && !__sync_lock_test_and_set(&scratch->is_taken, 1))
            output->scratch = scratch;
    }
    if (!output->cpu)
        return false;
    if (!output->scratch) {
        output_count_lost(output->cpu, kind);
        return false;
    }
    sample_begin(output->scratch, slot, bpf_ktime_get_ns());
    output->scratch->piece.kind = kind;
    return true;
}

static __always_inline void trace_end(struct output *output)
{
    sample_end(output);
    __sync_lock_test_and_set(&output->scratch->is_taken, 0);
}

/* Between those two: copies the thread's user state, as it was when it entered the kernel. */
static __always_inline void trace_copy_stack(struct output *output)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct tracing *tracing = own_tracing();
    if (tracing)
        copy_user_state(output, task, tracing->space, (void *)bpf_task_pt_regs(task));
}

/* The daemon runs this itself, once, before any other. */
SEC("raw_tp")
int pmcd_learn(void *context)
{
    (void)context;
    struct tracing *tracing = own_tracing();
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (!tracing)
        return 0;
    tracing->level = BPF_CORE_READ(pid, level);
    struct upid *number = (void *)&pid->numbers + tracing->level * bpf_core_type_size(struct upid);
    tracing->space = BPF_CORE_READ(number, ns);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int pmcd_fork(struct task_struct **arguments)
{
    struct task_struct *parent = arguments[0], *child = arguments[1];
    const struct capture_settings *set = own_settings();
    uint32_t tid = traced_tid(child);
    /* The daemon may have added a thread of this id just after it had exited. */
    bpf_map_delete_elem(&threads, &tid);
    if (set && set->covers == COVERS_LISTED && thread_of(parent) &&
        (child->tgid == parent->tgid ? set->follows_threads : set->follows_processes))
        thread_add(tid);
    return 0;
}

/* A thread that is not its process's first takes over that one's id. */
SEC("tp_btf/sched_process_exec")
int pmcd_exec(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    uint32_t before = arguments[1];
    const struct tracing *tracing = own_tracing();
    if (tracing && !tracing->level && before != (uint32_t)task->pid &&
        bpf_map_delete_elem(&threads, &before) == 0)
        thread_add(task->pid);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int pmcd_exit(struct task_struct **arguments)
{
    bpf_map_delete_elem(&threads, &(uint32_t){traced_tid(arguments[0])});
    return 0;
}
