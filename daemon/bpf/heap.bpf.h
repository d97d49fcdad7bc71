/*
 * The heap. A process that has pmcd's library samples for itself, and calls two empty functions to
 * say so. In any other, the allocator's own functions are probed, and the sampling is done here.
 */
#pragma once

#include "bpf/probes.bpf.h"

enum { HEAP_STEP = 8192 };

struct block_key {
    uint64_t pid, address;
};

/* The sampled blocks of the second kind. One that is pushed out seems never to be freed. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct block_key);
    __type(value, uint8_t);
} blocks SEC(".maps");

static __always_inline void tell_allocation(void *context, uint64_t address, uint64_t weight,
                                            bool is_in_library)
{
    struct output output;
    if (!trace_begin(&output, context, CAPTURE_ALLOCATION))
        return;
    output.scratch->piece.detail.block.address = address;
    output.scratch->piece.detail.block.weight = weight;
    output.scratch->piece.detail.block.is_in_library = is_in_library;
    trace_copy_stack(&output);
    trace_end(&output);
}

static __always_inline void tell_freeing(void *context, uint64_t address)
{
    struct output output;
    if (!trace_begin(&output, context, CAPTURE_FREEING))
        return;
    output.scratch->piece.detail.block.address = address;
    trace_end(&output);
}

SEC("uprobe")
int pmcd_sampled(struct registers *context)
{
    if (thread_of_probe(context))
        tell_allocation(context, FIRST_ARGUMENT(context), SECOND_ARGUMENT(context), true);
    return 0;
}

/* Any thread of a probed process may free what one of the target's has allocated. */
SEC("uprobe")
int pmcd_freed(struct registers *context)
{
    if (bpf_get_attach_cookie(context) >> 32 || thread_of_probe(context))
        tell_freeing(context, FIRST_ARGUMENT(context));
    return 0;
}

static __always_inline void count_allocator_hit(void)
{
    struct capture_cpu *cpu = own_cpu();
    if (cpu)
        cpu->allocator_hits++;
}

static __always_inline void forget_block(void *context, uint64_t address)
{
    struct block_key key = {bpf_get_current_pid_tgid() >> 32, address};
    if (address && bpf_map_delete_elem(&blocks, &key) == 0)
        tell_freeing(context, address);
}

SEC("uprobe")
int pmcd_free(struct registers *context)
{
    count_allocator_hit();
    forget_block(context, FIRST_ARGUMENT(context));
    return 0;
}

SEC("uprobe")
int pmcd_allocate(struct registers *context)
{
    enum { LARGEST_FRAMES = 4096 };
    count_allocator_hit();
    struct traced_thread *thread = thread_of_probe(context);
    uint64_t first = FIRST_ARGUMENT(context), second = SECOND_ARGUMENT(context),
             third = THIRD_ARGUMENT(context), sp = context->sp;
    uint32_t call = bpf_get_attach_cookie(context);
    if (call == ALLOCATOR_REALLOC)
        forget_block(context, first);
    /* One of these functions may call another. */
    if (!thread || thread->heap.sp - sp < LARGEST_FRAMES)
        return 0;
    uint64_t size = call == ALLOCATOR_MALLOC           ? first
                    : call == ALLOCATOR_CALLOC         ? first * second
                    : call == ALLOCATOR_POSIX_MEMALIGN ? third
                                                       : second;
    thread->heap.sp = sp;
    thread->heap.weight = take_by_weight(&thread->heap.credit, size, HEAP_STEP);
    thread->heap.place = call == ALLOCATOR_POSIX_MEMALIGN ? first : 0;
    return 0;
}

SEC("uretprobe")
int pmcd_allocated(struct registers *context)
{
    count_allocator_hit();
    struct traced_thread *thread = thread_of_probe(context);
    if (!thread || !thread->heap.sp || context->sp < thread->heap.sp)
        return 0;
    thread->heap.sp = 0;
    struct block_key key = {bpf_get_current_pid_tgid() >> 32, RESULT(context)};
    if (thread->heap.place)
        key.address = (uint32_t)key.address ? 0 : memory_u64(NULL, thread->heap.place);
    if (thread->heap.weight && key.address &&
        bpf_map_update_elem(&blocks, &key, &(uint8_t){0}, BPF_ANY) == 0)
        tell_allocation(context, key.address, thread->heap.weight, false);
    return 0;
}
