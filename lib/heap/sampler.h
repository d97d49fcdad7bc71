/*
 * Chooses blocks by their bytes, without bias, inside the profiled program. It takes no lock, makes
 * no system call and allocates nothing, so it is safe wherever malloc is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The other models allocate at a thread's first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#pragma GCC visibility push(hidden)

enum { SAMPLER_BUCKET_BITS = 15 };

extern volatile uint16_t sampler_semaphore; /* the kernel raises it while a probe is set */
extern THREAD_LOCAL int64_t sampler_credit; /* bytes until the next block to consider */
extern uint8_t sampler_counts[1 << SAMPLER_BUCKET_BITS]; /* of the sampled blocks in each bucket */
extern THREAD_LOCAL unsigned sampler_considered;         /* how many have been */
extern bool sampler_has_blocks;

/* Whether a block of this size needs no more thought. */
static inline bool sampler_passes(size_t size)
{
    if (!sampler_semaphore)
        return true;
    if (size >= (size_t)sampler_credit)
        return false;
    sampler_credit -= (int64_t)size;
    return true;
}

/* For one that does not pass. It returns the block, which may be NULL. */
void *sampler_consider(void *block, size_t size);

static inline size_t sampler_bucket(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15U >> (64 - SAMPLER_BUCKET_BITS);
}

void sampler_forget(void *block);

/* Before the block is freed, so that its address cannot be sampled again first. */
static inline void sampler_note_free(void *block)
{
    if (__atomic_load_n(&sampler_has_blocks, __ATOMIC_RELAXED) &&
        __builtin_expect(__atomic_load_n(&sampler_counts[sampler_bucket(block)], __ATOMIC_RELAXED),
                         0))
        sampler_forget(block);
}

#pragma GCC visibility pop
