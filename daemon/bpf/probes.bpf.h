/*
 * Uprobes. Each is an event of its own, on one process, and the kernel runs its program for all
 * that process's threads. They return 0, which keeps perf from writing a sample.
 */
#pragma once

#include "bpf/tracing.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, struct hit_key);
    __type(value, uint64_t);
} hits SEC(".maps");

/* NULL unless it is the target's. Between vfork and exec a child also hits its parent's probes. */
static __always_inline struct traced_thread *thread_of_probe(void *context)
{
    const struct capture_settings *set = own_settings();
    uint32_t pid = bpf_get_attach_cookie(context) >> 32;
    return set && (!pid || pid == traced_pid(bpf_get_current_task_btf())) ? thread_of_current(set)
                                                                          : NULL;
}

SEC("uprobe")
int pmcd_hit(void *context)
{
    const struct capture_settings *set = own_settings();
    struct traced_thread *thread = thread_of_probe(context);
    if (!set || !thread)
        return 0;
    uint64_t weight = take_by_weight(&thread->hit_credit, 1, set->probe_period);
    struct output output;
    if (!weight || !trace_begin(&output, context, CAPTURE_HIT))
        return 0;
    output.scratch->piece.detail.hit.channel = bpf_get_attach_cookie(context);
    output.scratch->piece.detail.hit.weight = weight;
    trace_copy_stack(&output);
    trace_end(&output);
    return 0;
}

SEC("uprobe")
int pmcd_count(void *context)
{
    const struct capture_settings *set = own_settings();
    struct capture_cpu *cpu = own_cpu();
    if (!set || !cpu || !thread_of_probe(context))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct hit_key key = {.cpu = bpf_get_smp_processor_id(),
                          .channel = bpf_get_attach_cookie(context)};
    if (set->counts_by_task) {
        key.pid = traced_pid(task);
        key.tid = traced_tid(task);
    }
    uint64_t *count = bpf_map_lookup_elem(&hits, &key);
    if (!count) {
        bpf_map_update_elem(&hits, &key, &(uint64_t){0}, BPF_NOEXIST);
        count = bpf_map_lookup_elem(&hits, &key);
    }
    if (count)
        __sync_fetch_and_add(count, 1);
    else
        cpu->untraced++;
    return 0;
}
